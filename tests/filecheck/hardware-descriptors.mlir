// RUN: nkic opt %s -p static-descriptors,hardware-descriptors | filecheck %s

nki.core {
  %x = nki.argument shared_hbm f32[16, 4, 8]
  %count = nki.argument shared_hbm i32[1, 1]
  %n = nki.scalar_load(src = %count i32[0 | 1:1, 1:1]) : i32
  %zero = nki.constant 0 : i32
  %t = nki.alloc sbuf f32[4, 8]
  %half = nki.alloc sbuf f16[4, 8]
  // CHECK: nki.dma_copy({{.*}}) {dge_mode = none}
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8])
  // CHECK-NEXT: nki.dma_copy({{.*}}) {dge_mode = hwdge, engine = scalar}
  // CHECK-NEXT: nki.dma_copy({{.*}}) {dge_mode = hwdge, engine = sync}
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8] + scalar %n * 128)
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8] + scalar %n * 128)
  // The hardware cannot convert, and an ordering edge keeps a DMA in its queue.
  // CHECK-NEXT: nki.dma_copy({{.*}} * 128) at
  // CHECK-NEXT: nki.dma_copy({{.*}}]) label 1
  nki.dma_copy(dst = %half f16[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8] + scalar %n * 128)
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8]) label 1
  nki.return()
}
