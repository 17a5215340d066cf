// RUN: nkic opt %s -p narrow-tiles | filecheck %s

nki.core {
  %x = nki.argument shared_hbm f16[4, 8]
  %in = nki.alloc sbuf f32[4, 8]
  %out = nki.alloc sbuf f32[4, 8]
  // CHECK: nki.dma_copy(dst = %[[IN:.*]] f16[p0
  nki.dma_copy(dst = %in f32[p0 + 0 | 1:4, 1:8], src = %x f16[0 | 8:4, 1:8])
  // CHECK: nki.activation(dst = %[[OUT:.*]] f16[{{.*}}, data = %[[IN]] f16
  nki.activation(dst = %out f32[p0 + 0 | 1:4, 1:8], data = %in f32[p0 + 0 | 1:4, 1:8]) {op = sigmoid}
  // CHECK-NEXT: nki.dma_copy({{.*}} src = %[[OUT]] f16
  nki.dma_copy(dst = %x f16[0 | 8:4, 1:8], src = %out f32[p0 + 0 | 1:4, 1:8])
  // A reader of the bits needs float32.
  // CHECK-NEXT: nki.dma_copy(dst = %{{.*}} f32[p0
  nki.dma_copy(dst = %in f32[p0 + 0 | 1:4, 1:8], src = %x f16[0 | 8:4, 1:8])
  nki.tensor_scalar(dst = %in u32[p0 + 0 | 1:4, 1:8], data = %in u32[p0 + 0 | 1:4, 1:8]) {op0 = bitwise_and, operand0 = 1}
  nki.return()
}
