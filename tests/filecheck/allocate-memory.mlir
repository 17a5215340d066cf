// RUN: nkic opt %s -p allocate-memory --split-input-file | filecheck %s
// RUN: nkic opt %s -p 'allocate-memory{rotate=false}' --split-input-file | filecheck %s --check-prefix AT-ONCE

// CHECK:        nki.alloc sbuf f32[128, 512] name "a" address 0
// CHECK-NEXT:   nki.memset
// CHECK-NEXT:   nki.alloc sbuf f32[128, 512] name "b" address 2048
// CHECK-NOT:    "unused"
// AT-ONCE:      name "a" address 0
// AT-ONCE:      name "b" address 0
nki.core {
  %a = nki.alloc sbuf f32[128, 512] name "a"
  %b = nki.alloc sbuf f32[128, 512] name "b"
  %unused = nki.alloc sbuf f32[128, 512] name "unused"
  nki.memset(dst = %a f32[p0 + 0 | 1:128, 1:512]) {value = 0}
  nki.memset(dst = %b f32[p0 + 0 | 1:128, 1:512]) {value = 0}
}

// -----

// Two tiles of 120,000 bytes are live at once, so one is spilled to HBM.
// CHECK:      %[[HOME:.*]] = nki.alloc private_hbm f32[128, 30000] name "spill of a" address
// CHECK:      {value = 1}
// CHECK-NEXT: nki.dma_copy(dst = %[[HOME]]
// CHECK-NEXT: name "b" address 0
// CHECK-NEXT: {value = 2}
// CHECK-NEXT: %[[BACK:.*]] = nki.alloc sbuf f32[128, 30000] name "a" address 0
// CHECK-NEXT: nki.dma_copy(dst = %[[BACK]] {{.*}}, src = %[[HOME]]
// CHECK-NEXT: nki.reciprocal(dst = %[[BACK]]
nki.core {
  %a = nki.alloc sbuf f32[128, 30000] name "a"
  %b = nki.alloc sbuf f32[128, 30000] name "b"
  nki.memset(dst = %a f32[p0 + 0 | 1:128, 1:30000]) {value = 1}
  nki.memset(dst = %b f32[p0 + 0 | 1:128, 1:30000]) {value = 2}
  nki.reciprocal(dst = %a f32[p0 + 0 | 1:128, 1:8], data = %a f32[p0 + 0 | 1:128, 1:8])
}
