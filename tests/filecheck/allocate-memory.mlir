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

// Two tiles of 120,000 bytes are live at once, so one is spilled to HBM. A tile that a DMA fills goes to the top.
// CHECK:      %[[HOME:.*]] = nki.alloc private_hbm f32[128, 30000] name "spill of a" address
// CHECK:      {value = 1}
// CHECK-NEXT: nki.dma_copy(dst = %[[HOME]]
// CHECK-NEXT: name "b" address 0
// CHECK-NEXT: {value = 2}
// CHECK-NEXT: %[[BACK:.*]] = nki.alloc sbuf f32[128, 30000] name "a" address 92984
// CHECK-NEXT: nki.dma_copy(dst = %[[BACK]] {{.*}}, src = %[[HOME]]
// CHECK-NEXT: nki.reciprocal(dst = %[[BACK]]
nki.core {
  %a = nki.alloc sbuf f32[128, 30000] name "a"
  %b = nki.alloc sbuf f32[128, 30000] name "b"
  nki.memset(dst = %a f32[p0 + 0 | 1:128, 1:30000]) {value = 1}
  nki.memset(dst = %b f32[p0 + 0 | 1:128, 1:30000]) {value = 2}
  nki.reciprocal(dst = %a f32[p0 + 0 | 1:128, 1:8], data = %a f32[p0 + 0 | 1:128, 1:8])
}

// -----

// Two products of five banks each: the first moves to SBUF when it is finished, and is read there.
// CHECK:      %[[FIRST:.*]] = nki.alloc psum f32[128, 2560] name "first" address 0
// CHECK-NEXT: nki.nc_matmul(dst = %[[FIRST]]
// CHECK-NEXT: %[[COPY:.*]] = nki.alloc sbuf f32[128, 2560] name "first"
// CHECK-NEXT: nki.tensor_copy(dst = %[[COPY]] f32[p0 + 0 | 1:128, 1:2560], src = %[[FIRST]]
// CHECK-NEXT: %[[SECOND:.*]] = nki.alloc psum f32[128, 2560] name "second" address 0
// CHECK-NEXT: nki.nc_matmul(dst = %[[SECOND]]
// CHECK-NEXT: nki.tensor_copy({{.*}}, src = %[[COPY]]
nki.core {
  %x = nki.alloc sbuf f32[128, 128]
  %first = nki.alloc psum f32[128, 2560] name "first"
  %second = nki.alloc psum f32[128, 2560] name "second"
  nki.nc_matmul(dst = %first f32[p0 + 0 | 1:128, 1:128], stationary = %x f32[p0 + 0 | 1:128, 1:128], moving = %x f32[p0 + 0 | 1:128, 1:128]) {accumulate = false}
  nki.nc_matmul(dst = %second f32[p0 + 0 | 1:128, 1:128], stationary = %x f32[p0 + 0 | 1:128, 1:128], moving = %x f32[p0 + 0 | 1:128, 1:128]) {accumulate = false}
  nki.tensor_copy(dst = %x f32[p0 + 0 | 1:128, 1:128], src = %first f32[p0 + 0 | 1:128, 1:128])
}

// -----

// Two accumulations of five banks and 64 rows are open at once, so one takes the upper partitions.
// CHECK:      name "one" address 0 partition 64
// CHECK-NEXT: nki.nc_matmul(dst = {{.*}} f32[p64 + 0 | 1:64, 1:64]{{.*}}tile_position = [0, 64]
// CHECK-NEXT: name "other" address 0 at
nki.core {
  %x = nki.alloc sbuf f32[128, 64]
  %one = nki.alloc psum f32[64, 2560] name "one"
  %other = nki.alloc psum f32[64, 2560] name "other"
  nki.nc_matmul(dst = %one f32[p0 + 0 | 1:64, 1:64], stationary = %x f32[p0 + 0 | 1:128, 1:64], moving = %x f32[p0 + 0 | 1:128, 1:64]) {accumulate = false}
  nki.nc_matmul(dst = %other f32[p0 + 0 | 1:64, 1:64], stationary = %x f32[p0 + 0 | 1:128, 1:64], moving = %x f32[p0 + 0 | 1:128, 1:64]) {accumulate = false}
  nki.nc_matmul(dst = %one f32[p0 + 0 | 1:64, 1:64], stationary = %x f32[p0 + 0 | 1:128, 1:64], moving = %x f32[p0 + 0 | 1:128, 1:64]) {accumulate = true}
  nki.nc_matmul(dst = %other f32[p0 + 0 | 1:64, 1:64], stationary = %x f32[p0 + 0 | 1:128, 1:64], moving = %x f32[p0 + 0 | 1:128, 1:64]) {accumulate = true}
}
