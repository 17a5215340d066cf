// RUN: nkic opt %s --verify-diagnostics --split-input-file -p verify-accumulation

builtin.module attributes {nki.target = "trn2"} {
  nki.core {
    %x = nki.alloc sbuf f32[8, 8]
    %sum = nki.alloc psum f32[8, 8]
    nki.memset(dst = %sum f32[p0 + 0 | 1:8, 1:8]) {value = 0}
    // expected-warning@+1 {{undefined on trn2}}
    nki.nc_matmul(dst = %sum f32[p0 + 0 | 1:8, 1:8], stationary = %x f32[p0 + 0 | 1:8, 1:8], moving = %x f32[p0 + 0 | 1:8, 1:8]) {accumulate = true}
  }
}
