// RUN: nkic opt %s --verify-diagnostics --split-input-file -p verify-bounds

nki.core {
  %t = nki.alloc sbuf f32[4, 8]
  nki.memset(dst = %t f32[p0 + 16 | 1:4, 1:4]) {value = 0}
  // expected-error@+1 {{covers elements 4:12}}
  nki.memset(dst = %t f32[p0 + 16 | 1:4, 1:8]) {value = 0}
  // expected-error@+1 {{covers partitions 0:5}}
  nki.memset(dst = %t f32[p0 + 0 | 1:5, 1:8]) {value = 0}
  // expected-error@+1 {{a first step of 2 elements}}
  nki.memset(dst = %t f32[p0 + 0 | 0:4, 1:2] skew 2) {value = 0}
  // expected-error@+1 {{between two float32 elements}}
  nki.memset(dst = %t f32[p0 + 2 | 1:4, 1:2]) {value = 0}
}
