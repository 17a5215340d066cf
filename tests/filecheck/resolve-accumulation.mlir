// RUN: nkic opt %s -p select-engines,resolve-accumulation | filecheck %s

nki.core {
  %x = nki.alloc sbuf f32[8, 8]
  %sum = nki.alloc psum f32[8, 16]
  // CHECK: nki.nc_matmul({{.*}}) {accumulate = false, engine = tensor}
  nki.nc_matmul(dst = %sum f32[p0 + 0 | 1:8, 1:8], stationary = %x f32[p0 + 0 | 1:8, 1:8], moving = %x f32[p0 + 0 | 1:8, 1:8])
  // CHECK-NEXT: {accumulate = true, engine = tensor}
  nki.nc_matmul(dst = %sum f32[p0 + 0 | 1:8, 1:8], stationary = %x f32[p0 + 0 | 1:8, 1:8], moving = %x f32[p0 + 0 | 1:8, 1:8])
  // Columns 6 to 14 of the tile: the first two were written, the other six were not.
  // CHECK-NEXT: {accumulate = true, overwrite = {{\[\[}}0, 8, 2, 8]], engine = tensor}
  nki.nc_matmul(dst = %sum f32[p0 + 24 | 1:8, 1:8], stationary = %x f32[p0 + 0 | 1:8, 1:8], moving = %x f32[p0 + 0 | 1:8, 1:8])
  // CHECK-NEXT: {accumulate = false, engine = tensor}
  nki.nc_matmul(dst = %sum f32[p0 + 56 | 1:8, 1:2], stationary = %x f32[p0 + 0 | 1:8, 1:8], moving = %x f32[p0 + 0 | 1:8, 1:2])
}
