// RUN: nkic opt %s -p stack-short-tiles | filecheck %s

// CHECK:      %[[BOTH:.*]] = nki.alloc sbuf f32[128, 32768]
// CHECK-NEXT: nki.memset(dst = %[[BOTH]] f32[p0 + 0 |
// CHECK-NEXT: nki.tensor_copy(dst = %[[BOTH]] f32[p64 + 0 | 1:64, 1:32768], src = %[[BOTH]] f32[p0 + 0 |
nki.core {
  %a = nki.alloc sbuf f32[64, 32768]
  %b = nki.alloc sbuf f32[64, 32768]
  nki.memset(dst = %a f32[p0 + 0 | 1:64, 1:32768]) {value = 1.0}
  nki.tensor_copy(dst = %b f32[p0 + 0 | 1:64, 1:32768], src = %a f32[p0 + 0 | 1:64, 1:32768])
}
