// RUN: nkic opt %s -p fuse-elementwise | filecheck %s

nki.core {
  %x = nki.argument shared_hbm f32[4, 8]
  %a = nki.alloc sbuf f32[4, 8]
  %b = nki.alloc sbuf f32[4, 8]
  %half = nki.alloc sbuf f16[4, 8]
  // CHECK: nki.dma_copy
  nki.dma_copy(dst = %a f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8])
  // CHECK-NEXT: nki.tensor_scalar({{.*}} {op0 = multiply, operand0 = 0.5, op1 = add, operand1 = 1.0, engine = vector}
  nki.tensor_scalar(dst = %b f32[p0 + 0 | 1:4, 1:8], data = %a f32[p0 + 0 | 1:4, 1:8]) {op0 = multiply, operand0 = 0.5}
  nki.tensor_scalar(dst = %a f32[p0 + 0 | 1:4, 1:8], data = %b f32[p0 + 0 | 1:4, 1:8]) {op0 = add, operand0 = 1.0}
  // CHECK-NEXT: nki.scalar_tensor_tensor({{.*}} {op0 = maximum, operand0 = 0.0, op1 = subtract, reverse1 = true}
  nki.tensor_scalar(dst = %b f32[p0 + 0 | 1:4, 1:8], data = %a f32[p0 + 0 | 1:4, 1:8]) {op0 = maximum, operand0 = 0.0}
  nki.tensor_tensor(dst = %a f32[p0 + 0 | 1:4, 1:8], data1 = %a f32[p0 + 0 | 1:4, 1:8], data2 = %b f32[p0 + 0 | 1:4, 1:8]) {op = subtract}
  // CHECK-NEXT: nki.activation({{.*}} {op = exp, scale = 3.0}
  nki.tensor_scalar(dst = %b f32[p0 + 0 | 1:4, 1:8], data = %a f32[p0 + 0 | 1:4, 1:8]) {op0 = multiply, operand0 = 3.0}
  nki.activation(dst = %a f32[p0 + 0 | 1:4, 1:8], data = %b f32[p0 + 0 | 1:4, 1:8]) {op = exp}
  // Scalar would flush a subnormal product, which tanh passes on.
  // CHECK-NEXT: nki.tensor_scalar
  // CHECK-NEXT: nki.activation({{.*}} {op = tanh}
  nki.tensor_scalar(dst = %b f32[p0 + 0 | 1:4, 1:8], data = %a f32[p0 + 0 | 1:4, 1:8]) {op0 = multiply, operand0 = 0.25}
  nki.activation(dst = %a f32[p0 + 0 | 1:4, 1:8], data = %b f32[p0 + 0 | 1:4, 1:8]) {op = tanh}
  // The rounding to float16 must stay.
  // CHECK-NEXT: nki.tensor_scalar(dst = %half
  // CHECK-NEXT: nki.tensor_scalar(dst = %a
  nki.tensor_scalar(dst = %half f16[p0 + 0 | 1:4, 1:8], data = %a f32[p0 + 0 | 1:4, 1:8]) {op0 = multiply, operand0 = 0.1}
  nki.tensor_scalar(dst = %a f32[p0 + 0 | 1:4, 1:8], data = %half f16[p0 + 0 | 1:4, 1:8]) {op0 = add, operand0 = 1.0}
  nki.dma_copy(dst = %x f32[0 | 8:4, 1:8], src = %a f32[p0 + 0 | 1:4, 1:8])
  nki.return()
}
