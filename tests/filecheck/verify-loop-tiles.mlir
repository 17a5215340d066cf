// RUN: nkic opt %s --verify-diagnostics --split-input-file -p verify-loop-tiles

builtin.module attributes {nki.target = "trn2"} {
  nki.core {
    %x = nki.alloc sbuf f32[8, 8]
    %sum = nki.alloc psum f32[8, 8]
    %n = nki.constant 3 : i32
    nki.for %i = %n to %n step 1 {
      %half = nki.alloc sbuf f32[8, 8]
      nki.memset(dst = %half f32[p0 + 0 | 1:8, 1:4]) {value = 0}
      // expected-warning@+1 {{partly written}}
      nki.tensor_copy(dst = %x f32[p0 + 0 | 1:8, 1:8], src = %half f32[p0 + 0 | 1:8, 1:8])
      // expected-error@+1 {{live across the start of the device loop}}
      nki.nc_matmul(dst = %sum f32[p0 + 0 | 1:8, 1:8], stationary = %x f32[p0 + 0 | 1:8, 1:8], moving = %x f32[p0 + 0 | 1:8, 1:8])
    }
  }
}
