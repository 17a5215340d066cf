// RUN: nkic opt %s -p place-hbm | filecheck %s

// Tensors start at 0x10000000 = 268435456, on multiples of 64. Only the private one differs between the cores.
// CHECK:      nki.argument shared_hbm f32[4, 8] address 268435456
// CHECK-NEXT: nki.alloc private_hbm f32[1, 1] address 268435584
// CHECK-NEXT: nki.alloc shared_hbm f32[1, 1] address 268435648
nki.core {
  %x = nki.argument shared_hbm f32[4, 8]
  %scratch = nki.alloc private_hbm f32[1, 1]
  %out = nki.alloc shared_hbm f32[1, 1]
}
// CHECK:      nki.argument shared_hbm f32[4, 8] address 268435456
// CHECK-NEXT: nki.alloc shared_hbm f32[1, 1] address 268435648
// CHECK-NEXT: nki.alloc private_hbm f32[1, 1] address 268435712
nki.core {
  %x = nki.argument shared_hbm f32[4, 8]
  %out = nki.alloc shared_hbm f32[1, 1]
  %scratch = nki.alloc private_hbm f32[1, 1]
}
