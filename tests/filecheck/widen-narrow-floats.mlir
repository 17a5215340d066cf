// RUN: nkic opt %s -p widen-narrow-floats | filecheck %s

// CHECK:      nki.argument shared_hbm f32[4, 8] address
// CHECK-NEXT: nki.alloc sbuf f32[36, 8] at
// CHECK:      nki.dma_copy(dst = %{{.*}} f32[p32 + 16 | 1:1, 1:4], src = %{{.*}} f32[8 | 1:4] + scalar %{{.*}} * 32)
nki.core {
  %x = nki.argument shared_hbm f8e5m2[4, 8]
  %t = nki.alloc sbuf bf16[4, 8] pinned [32, 64]
  %i = nki.constant 1 : i32
  nki.dma_copy(dst = %t bf16[p32 + 8 | 1:1, 1:4], src = %x f8e5m2[2 | 1:4] + scalar %i * 8)
}
