// RUN: xdsl-opt %s -p dce | filecheck %s

// CHECK: nki.core
nki.core {
  // The caller passes arguments by position, so an unused one stays.
  // CHECK-NEXT: %ignored = nki.argument
  // CHECK-NEXT: %tile = nki.alloc
  // CHECK-NEXT: nki.memset
  %ignored = nki.argument shared_hbm i32[1, 1]
  %unused = nki.alloc sbuf f32[4, 8]
  %tile = nki.alloc sbuf i32[1, 1]
  nki.memset(dst = %tile i32[p0 + 0 | 1:1, 1:1]) {value = 1}

  // A load stays if a division by it may fault, or if an ordering edge names it.
  // CHECK-NEXT: %divisor = nki.scalar_load
  // CHECK-NEXT: %labelled = nki.scalar_load
  // CHECK-NEXT: nki.mod
  // CHECK-NEXT: nki.return
  %dead = nki.scalar_load(src = %tile i32[p0 + 0 | 1:1, 1:1]) : i32
  %divisor = nki.scalar_load(src = %tile i32[p0 + 0 | 1:1, 1:1]) : i32
  %labelled = nki.scalar_load(src = %tile i32[p0 + 0 | 1:1, 1:1]) : i32 label 1
  %square = nki.mul %dead, %dead : i32
  %remainder = nki.mod %divisor, %divisor : i32
  nki.for %i = %dead to %square step 1 {
    %next = nki.add %i, %i : i32
  }
  nki.return()
}
