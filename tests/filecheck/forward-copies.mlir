// RUN: nkic opt %s -p forward-copies | filecheck %s

nki.core {
  %x = nki.argument shared_hbm f16[4, 8]
  %in = nki.alloc sbuf f16[4, 8]
  %wide = nki.alloc sbuf f32[4, 8]
  %result = nki.alloc sbuf f32[4, 8]
  %rounded = nki.alloc sbuf f16[4, 8]
  // CHECK: nki.dma_copy(dst = %in
  nki.dma_copy(dst = %in f16[p0 + 0 | 1:4, 1:8], src = %x f16[0 | 8:4, 1:8])
  // CHECK-NEXT: nki.activation(dst = %rounded f16{{.*}}, data = %in f16
  nki.tensor_copy(dst = %wide f32[p0 + 0 | 1:4, 1:8], src = %in f16[p0 + 0 | 1:4, 1:8])
  nki.activation(dst = %result f32[p0 + 0 | 1:4, 1:8], data = %wide f32[p0 + 0 | 1:4, 1:8]) {op = exp}
  nki.tensor_copy(dst = %rounded f16[p0 + 0 | 1:4, 1:8], src = %result f32[p0 + 0 | 1:4, 1:8])
  // A copy that rounds stays if its source has another reader.
  // CHECK-NEXT: nki.reciprocal(dst = %result f32{{.*}}, data = %rounded f16
  nki.reciprocal(dst = %result f32[p0 + 0 | 1:4, 1:8], data = %rounded f16[p0 + 0 | 1:4, 1:8])
  // CHECK-NEXT: nki.tensor_copy(dst = %in f16
  nki.tensor_copy(dst = %in f16[p0 + 0 | 1:4, 1:8], src = %result f32[p0 + 0 | 1:4, 1:8])
  nki.tensor_tensor(dst = %in f16[p0 + 0 | 1:4, 1:8], data1 = %in f16[p0 + 0 | 1:4, 1:8], data2 = %result f32[p0 + 0 | 1:4, 1:8]) {op = subtract}
  nki.dma_copy(dst = %x f16[0 | 8:4, 1:8], src = %in f16[p0 + 0 | 1:4, 1:8])
  nki.return()
}
