// RUN: xdsl-opt %s -p cse | filecheck %s

nki.core {
  %t = nki.argument shared_hbm i32[1, 1]
  // CHECK: %x = nki.scalar_load
  // CHECK-NEXT: %a = nki.mul %x, %x
  // CHECK-NEXT: %sum = nki.add %a, %a
  %x = nki.scalar_load(src = %t i32[0 | 1:1, 1:1]) : i32
  %y = nki.scalar_load(src = %t i32[0 | 1:1, 1:1]) : i32
  %a = nki.mul %x, %x : i32 at "kernel.py":3:5
  %b = nki.mul %y, %y : i32 at "kernel.py":4:5
  %sum = nki.add %a, %b : i32

  // A load after a write is a new value.
  // CHECK-NEXT: nki.scalar_store
  // CHECK-NEXT: %z = nki.scalar_load
  nki.scalar_store(dst = %t i32[0 | 1:1, 1:1], value = %sum)
  %z = nki.scalar_load(src = %t i32[0 | 1:1, 1:1]) : i32
  nki.scalar_store(dst = %t i32[0 | 1:1, 1:1], value = %z)
  nki.return()
}
