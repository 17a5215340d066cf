// RUN: xdsl-opt %s -p canonicalize | filecheck %s

nki.core {
  %t = nki.argument shared_hbm i32[1, 1]
  // CHECK: %x = nki.scalar_load
  %x = nki.scalar_load(src = %t i32[0 | 1:1, 1:1]) : i32
  %zero = nki.constant 0 : i32
  %three = nki.constant 3 : i32
  %large = nki.constant 65537 : i32

  // 65537 * 65537 is 2^32 + 131073.
  // CHECK: %square = nki.constant 131073 : i32
  // CHECK-NEXT: value = %square
  %square = nki.mul %large, %large : i32
  nki.scalar_store(dst = %t i32[0 | 1:1, 1:1], value = %square)

  // CHECK-NEXT: [[SIX:%\w+]] = nki.constant 6 : i32
  // CHECK-NEXT: [[SUM:%\w+]] = nki.add %x, [[SIX]]
  // CHECK-NEXT: value = [[SUM]]
  %once = nki.add %three, %x : i32
  %twice = nki.add %once, %three : i32
  nki.scalar_store(dst = %t i32[0 | 1:1, 1:1], value = %twice)

  // CHECK-NEXT: value = %x
  %nothing = nki.sub %twice, %twice : i32
  %same = nki.add %x, %nothing : i32
  nki.scalar_store(dst = %t i32[0 | 1:1, 1:1], value = %same)

  // A division by zero keeps its fault, and an op that mixes widths is left for the verifier.
  // CHECK-NEXT: nki.floordiv %three, %zero
  // CHECK-NEXT: %wide = nki.constant 0 : i64
  // CHECK-NEXT: %mixed = nki.add %x, %wide
  %faults = nki.floordiv %three, %zero : i32
  %wide = nki.constant 0 : i64
  %mixed = nki.add %x, %wide : i32
  nki.scalar_store(dst = %t i32[0 | 1:1, 1:1], value = %mixed)
  nki.return()
}
