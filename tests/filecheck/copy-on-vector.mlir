// RUN: nkic opt %s -p copy-on-vector | filecheck %s

nki.core {
  %x = nki.argument shared_hbm f32[4, 24]
  %a = nki.alloc sbuf f32[4, 8]
  %b = nki.alloc sbuf f32[8, 8]
  // CHECK: nki.dma_copy(dst = %[[ROWS:.*]] f32[p0 + 0 | 1:4, 1:22], src = %x f32[8 | 24:4, 1:22])
  // CHECK-NEXT: nki.tensor_copy(dst = %{{.*}}, src = %[[ROWS]] f32[p0 + 0 | 1:4, 3:8])
  nki.dma_copy(dst = %a f32[p0 + 0 | 1:4, 1:8], src = %x f32[8 | 24:4, 3:8])
  // CHECK-NEXT: nki.tensor_copy(dst = %b
  nki.dma_copy(dst = %b f32[p0 + 0 | 1:4, 1:8], src = %a f32[p0 + 0 | 1:4, 1:8])
  // Only a DMA can move data to these partitions.
  // CHECK-NEXT: nki.dma_copy(dst = %b
  nki.dma_copy(dst = %b f32[p4 + 0 | 1:4, 1:8], src = %a f32[p0 + 0 | 1:4, 1:8])
  nki.return()
}
