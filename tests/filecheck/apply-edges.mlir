// RUN: nkic opt %s -p apply-edges | filecheck %s

// The second memset of %a depends on the first, so it moves too.
// CHECK:      nki.memset({{.*}}) {value = 3} label 1
// CHECK-NEXT: nki.memset({{.*}}) {value = 1} after [1]
// CHECK-NEXT: nki.memset({{.*}}) {value = 2}
nki.core {
  %a = nki.alloc sbuf f32[1, 8]
  %b = nki.alloc sbuf f32[1, 8]
  nki.memset(dst = %a f32[p0 + 0 | 1:1, 1:8]) {value = 1} after [1]
  nki.memset(dst = %a f32[p0 + 0 | 1:1, 1:8]) {value = 2}
  nki.memset(dst = %b f32[p0 + 0 | 1:1, 1:8]) {value = 3} label 1
}
