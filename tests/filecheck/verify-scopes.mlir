// RUN: nkic opt %s --verify-diagnostics --split-input-file -p verify-scopes

nki.core {
  %t = nki.alloc sbuf f32[4, 8]
  %n = nki.constant 3 : i32
  nki.memset(dst = %t f32[p0 + 0 | 1:4, 1:8]) {value = 0} label 1
  nki.for %i = %n to %n step 1 {
    nki.memset(dst = %t f32[p0 + 0 | 1:4, 1:8]) {value = 1} label 2 after [1]
  }
  nki.memset(dst = %t f32[p0 + 0 | 1:4, 1:8]) {value = 2} follows [2]
  // expected-error@+1 {{inside the device loop}}
  nki.memset(dst = %t f32[p0 + 0 | 1:4, 1:8]) {value = 3} after [2]
  // expected-error@+1 {{has the label 9}}
  nki.memset(dst = %t f32[p0 + 0 | 1:4, 1:8]) {value = 4} after [9]
}
