// RUN: nkic opt %s -p select-dge | filecheck %s

nki.core {
  %x = nki.argument shared_hbm f32[512, 1024]
  %t = nki.alloc sbuf f32[128, 1024]
  %i = nki.alloc sbuf i32[128, 1]
  %n = nki.register_load(src = %i i32[p0 + 0 | 1:1, 1:1]) : i32

  // CHECK: nki.dma_copy({{.*}}) {dge_mode = swdge, engine = gpsimd}
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:128, 1:1024], src = %x f32[0 | 1024:128, 1:1024])
  // CHECK-NEXT: {dge_mode = hwdge, engine = sync}
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:128, 1:8], src = %x f32[0 | 1024:128, 1:8]) {dge_mode = hwdge}
  // CHECK-NEXT: {dge_mode = hwdge, engine = scalar}
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:128, 1:8], src = %x f32[0 | 1024:128, 1:8]) {dge_mode = hwdge, engine = scalar}

  // Three pairs and a run: static descriptors keep it one DMA.
  // CHECK-NEXT: {dge_mode = none, engine = sync}
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:128, 1:1024], src = %x f32[0 | 1024:128, 131072:2, 512:2, 1:256])

  // The host cannot make descriptors for a run-time address.
  // CHECK-NEXT: {dge_mode = swdge, engine = gpsimd}
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:1, 1:8], src = %x f32[0 | 1024:1, 1:8] + checked %n * 4096) {dge_mode = none}

  // CHECK-NEXT: nki.dma_compute({{.*}}dge_mode = none, engine = sync}
  nki.dma_compute(dst = %t f32[p0 + 0 | 1:1, 1:8], srcs = %x f32[0 | 1:8], srcs = %x f32[32 | 1:8]) {reduce_op = add}
  // CHECK-NEXT: nki.dma_transpose({{.*}}) {dge_mode = none, engine = sync}
  nki.dma_transpose(dst = %t f32[p0 + 0 | 1:8, 1:4], src = %x f32[0 | 1024:4, 1:8])
}
