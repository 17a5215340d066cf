// RUN: nkic opt %s -p fuse-reductions | filecheck %s

nki.core {
  %a = nki.alloc sbuf f32[4, 8]
  %half = nki.alloc sbuf f16[4, 8]
  %most = nki.alloc sbuf f32[4, 1]
  %sum = nki.alloc sbuf f32[4, 1]
  // CHECK: nki.memset
  nki.memset(dst = %a f32[p0 + 0 | 1:4, 1:8]) {value = 1.0}
  // CHECK-NEXT: nki.tensor_scalar_reduce({{.*}} reduce_res = %most {{.*}} reduce_op = maximum, reduce_res_negate = true}
  nki.tensor_scalar(dst = %a f32[p0 + 0 | 1:4, 1:8], data = %a f32[p0 + 0 | 1:4, 1:8]) {op0 = multiply, operand0 = 0.5}
  nki.tensor_reduce(dst = %most f32[p0 + 0 | 1:4, 1:1], data = %a f32[p0 + 0 | 1:4, 1:8]) {op = maximum, axis = [1], negate = true}
  // CHECK-NEXT: nki.activation({{.*}} reduce_res = %sum {{.*}} {op = exp, reduce_op = add, reduce_cmd = reset_reduce}
  nki.activation(dst = %a f32[p0 + 0 | 1:4, 1:8], data = %a f32[p0 + 0 | 1:4, 1:8], bias = %most f32[p0 + 0 | 1:4, 1:1]) {op = exp}
  nki.tensor_reduce(dst = %sum f32[p0 + 0 | 1:4, 1:1], data = %a f32[p0 + 0 | 1:4, 1:8]) {op = add, axis = [1]}
  // This sum is of rounded values, which an accumulator does not see.
  // CHECK-NEXT: nki.activation(dst = %half
  // CHECK-NEXT: nki.tensor_reduce
  nki.activation(dst = %half f16[p0 + 0 | 1:4, 1:8], data = %a f32[p0 + 0 | 1:4, 1:8]) {op = exp}
  nki.tensor_reduce(dst = %sum f32[p0 + 0 | 1:4, 1:1], data = %half f16[p0 + 0 | 1:4, 1:8]) {op = add, axis = [1]}
  nki.return()
}
