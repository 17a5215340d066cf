// RUN: nkic opt %s -p balance-engines | filecheck %s

nki.core {
  %p = nki.alloc psum f32[128, 512]
  %t = nki.alloc sbuf bf16[128, 512]
  %i = nki.alloc sbuf i32[128, 512]
  // These three stay on Vector: Scalar would flush the product, and GpSimd would add the integers without rounding.
  // CHECK: nki.tensor_scalar({{.*}} {op0 = multiply, operand0 = 0.5}
  // CHECK-NEXT: nki.tensor_tensor({{.*}} {op = add, engine = vector}
  // CHECK-NEXT: nki.reciprocal
  nki.tensor_scalar(dst = %t bf16[p0 + 0 | 1:128, 1:512], data = %p f32[p0 + 0 | 1:128, 1:512]) {op0 = multiply, operand0 = 0.5}
  nki.tensor_tensor(dst = %i i32[p0 + 0 | 1:128, 1:512], data1 = %i i32[p0 + 0 | 1:128, 1:512], data2 = %i i32[p0 + 0 | 1:128, 1:512]) {op = add, engine = vector}
  nki.reciprocal(dst = %t bf16[p0 + 0 | 1:128, 1:512], data = %t bf16[p0 + 0 | 1:128, 1:512])
  // CHECK-NEXT: nki.tensor_copy({{.*}} {engine = scalar}
  nki.tensor_copy(dst = %t bf16[p0 + 0 | 1:128, 1:512], src = %p f32[p0 + 0 | 1:128, 1:512])
  nki.return()
}
