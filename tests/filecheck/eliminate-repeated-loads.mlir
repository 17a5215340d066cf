// RUN: nkic opt %s -p eliminate-repeated-loads | filecheck %s

nki.core {
  %w = nki.argument shared_hbm f32[4, 8]
  %a = nki.alloc sbuf f32[4, 8]
  %b = nki.alloc sbuf f32[4, 8]
  %c = nki.alloc sbuf f32[4, 8]
  %sum = nki.alloc sbuf f32[4, 8]
  // CHECK: nki.dma_copy(dst = %a
  nki.dma_copy(dst = %a f32[p0 + 0 | 1:4, 1:8], src = %w f32[0 | 8:4, 1:8])
  nki.dma_copy(dst = %b f32[p0 + 0 | 1:4, 1:8], src = %w f32[0 | 8:4, 1:8])
  // CHECK-NEXT: nki.tensor_tensor(dst = %sum {{.*}}, data1 = %a {{.*}}, data2 = %a
  nki.tensor_tensor(dst = %sum f32[p0 + 0 | 1:4, 1:8], data1 = %a f32[p0 + 0 | 1:4, 1:8], data2 = %b f32[p0 + 0 | 1:4, 1:8]) {op = add}
  // After this store the tensor holds other data, so the next load stays.
  // CHECK-NEXT: nki.dma_copy(dst = %w
  nki.dma_copy(dst = %w f32[0 | 8:4, 1:8], src = %sum f32[p0 + 0 | 1:4, 1:8])
  // CHECK-NEXT: nki.dma_copy(dst = %c
  nki.dma_copy(dst = %c f32[p0 + 0 | 1:4, 1:8], src = %w f32[0 | 8:4, 1:8])
  nki.dma_copy(dst = %w f32[0 | 8:4, 1:8], src = %c f32[p0 + 0 | 1:4, 1:8])
  nki.return()
}
