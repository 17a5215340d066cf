// RUN: nkic opt %s -p hoist-scalars | filecheck %s

nki.core {
  %kept = nki.alloc sbuf i32[1, 1]
  %changed = nki.alloc sbuf i32[1, 1]
  // CHECK: %n = nki.scalar_load
  %n = nki.scalar_load(src = %kept i32[p0 + 0 | 1:1, 1:1]) : i32
  // CHECK-NEXT: %a = nki.scalar_load
  // CHECK-NEXT: %square = nki.mul
  // CHECK-NEXT: nki.for %i
  // CHECK-NEXT: %row = nki.add
  // CHECK-NEXT: nki.for %j
  // CHECK-NEXT: %b = nki.scalar_load
  // CHECK-NEXT: %ratio = nki.floordiv
  // CHECK-NEXT: nki.scalar_store
  nki.for %i = %n to %n step 1 {
    nki.for %j = %n to %n step 1 {
      %a = nki.scalar_load(src = %kept i32[p0 + 0 | 1:1, 1:1]) : i32
      %b = nki.scalar_load(src = %changed i32[p0 + 0 | 1:1, 1:1]) : i32
      %square = nki.mul %a, %a : i32
      %ratio = nki.floordiv %square, %n : i32
      %row = nki.add %square, %i : i32
      nki.scalar_store(dst = %changed i32[p0 + 0 | 1:1, 1:1], value = %row)
    }
  }
}
