// RUN: nkic opt %s -p fold-scalars | filecheck %s

nki.core {
  %t = nki.alloc sbuf i32[1, 1]
  %zero = nki.constant 0 : i32
  %four = nki.constant 4 : i32
  %large = nki.constant 100000 : i32
  %r = nki.register_alloc : !nki.register
  // CHECK: nki.register_move %r, %four
  nki.register_move %r, %four

  // CHECK-NEXT: [[SQUARE:%\w+]] = nki.constant 16 : i32
  // CHECK-NEXT: nki.scalar_store({{.*}}, value = [[SQUARE]])
  %held = nki.register_read %r : i32
  %square = nki.mul %held, %four : i32
  nki.scalar_store(dst = %t i32[p0 + 0 | 1:1, 1:1], value = %square)

  // CHECK-NEXT: nki.mul %large, %large
  // CHECK-NEXT: nki.floordiv %four, %zero
  %wraps = nki.mul %large, %large : i32
  %faults = nki.floordiv %four, %zero : i32

  // The register is not known in a loop that writes it, nor after one.
  // CHECK-NEXT: nki.for
  // CHECK-NEXT: %before = nki.register_read %r
  // CHECK-NEXT: nki.register_move %r, %i
  nki.for %i = %zero to %wraps step 1 {
    %before = nki.register_read %r : i32
    %same = nki.add %zero, %i : i32
    nki.register_move %r, %same
  }
  // CHECK: %after = nki.register_read %r
  %after = nki.register_read %r : i32
}
