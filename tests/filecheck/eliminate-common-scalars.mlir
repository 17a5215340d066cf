// RUN: nkic opt %s -p eliminate-common-scalars | filecheck %s

nki.core {
  %t = nki.alloc sbuf i32[1, 2]
  // CHECK: %x = nki.scalar_load
  // CHECK-NEXT: %y = nki.scalar_load
  // CHECK-NEXT: %xy = nki.mul %x, %y
  // CHECK-NEXT: %difference = nki.sub %xy, %xy
  %x = nki.scalar_load(src = %t i32[p0 + 0 | 1:1, 1:1]) : i32
  %y = nki.scalar_load(src = %t i32[p0 + 4 | 1:1, 1:1]) : i32
  %again = nki.scalar_load(src = %t i32[p0 + 0 | 1:1, 1:1]) : i32
  %xy = nki.mul %x, %y : i32
  %yx = nki.mul %y, %again : i32
  %difference = nki.sub %xy, %yx : i32

  // The trip before may have written the tile.
  // CHECK-NEXT: nki.for
  // CHECK-NEXT: %carried = nki.scalar_load
  // CHECK-NEXT: %inside = nki.add %x, %y
  nki.for %i = %x to %y step 1 {
    %carried = nki.scalar_load(src = %t i32[p0 + 0 | 1:1, 1:1]) : i32
    %inside = nki.add %x, %y : i32
    nki.scalar_store(dst = %t i32[p0 + 0 | 1:1, 1:1], value = %i)
  }
  // CHECK: %outside = nki.add %x, %y
  %outside = nki.add %x, %y : i32
}
