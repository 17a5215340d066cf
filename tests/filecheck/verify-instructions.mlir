// RUN: nkic opt %s --verify-diagnostics --split-input-file -p verify-instructions

builtin.module attributes {nki.target = "trn1"} {
  nki.core {
    %t = nki.alloc sbuf f32[128, 8] name "tile"
    // expected-error@+1 {{no engine has `nl.divide`}}
    nki.tensor_scalar(dst = %t f32[p0 + 0 | 1:4, 1:8], data = %t f32[p0 + 0 | 1:4, 1:8]) {op0 = divide, operand0 = 2}
    // expected-error@+1 {{dst `tile` starts at partition 8}}
    nki.memset(dst = %t f32[p8 + 0 | 1:16, 1:8]) {value = 0}
    // expected-error@+1 {{trn1 does not support}}
    nki.tensor_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %t f32[p32 + 0 | 1:4, 1:8]) {engine = scalar}
  }
}

// -----

builtin.module attributes {nki.target = "trn2"} {
  nki.core {
    %t = nki.alloc sbuf f32[128, 8]
    nki.tensor_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %t f32[p32 + 0 | 1:4, 1:8]) {engine = scalar}
  }
}
