// RUN: nkic opt %s --verify-diagnostics --split-input-file -p verify-reductions

builtin.module attributes {nki.target = "trn2"} {
  nki.core {
    %x = nki.alloc sbuf f32[8, 8]
    // expected-warning@+1 {{no earlier instruction has set}}
    nki.activation(dst = %x f32[p0 + 0 | 1:8, 1:8], data = %x f32[p0 + 0 | 1:8, 1:8]) {op = "exp", reduce_op = "add", reduce_cmd = "reduce"}
    nki.activation(dst = %x f32[p0 + 0 | 1:8, 1:8], data = %x f32[p0 + 0 | 1:8, 1:8]) {op = "exp", reduce_op = "add", reduce_cmd = "reset_reduce"}
    nki.activation(dst = %x f32[p0 + 0 | 1:8, 1:8], data = %x f32[p0 + 0 | 1:8, 1:8]) {op = "exp", reduce_op = "add", reduce_cmd = "reduce"}
  }
}
