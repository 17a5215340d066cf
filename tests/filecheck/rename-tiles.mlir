// RUN: nkic opt %s -p rename-tiles | filecheck %s

nki.core {
  %x = nki.argument shared_hbm f32[8, 8]
  %t = nki.alloc sbuf f32[4, 8]
  %pinned = nki.alloc sbuf f32[4, 8] pinned [0, 64]
  // CHECK: nki.dma_copy(dst = %t f32
  // CHECK-NEXT: nki.dma_copy({{.*}} src = %t f32
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8])
  nki.dma_copy(dst = %x f32[0 | 8:4, 1:8], src = %t f32[p0 + 0 | 1:4, 1:8])
  // CHECK-NEXT: %t_1 = nki.alloc sbuf f32[4, 8]
  // CHECK-NEXT: nki.dma_copy(dst = %t_1
  // CHECK-NEXT: nki.dma_copy({{.*}} src = %t_1
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %x f32[128 | 8:4, 1:8])
  nki.dma_copy(dst = %x f32[0 | 8:4, 1:8], src = %t f32[p0 + 0 | 1:4, 1:8])
  // A tile with an address stays where it is.
  // CHECK-NEXT: nki.memset(dst = %pinned
  // CHECK-NEXT: nki.memset(dst = %pinned
  nki.memset(dst = %pinned f32[p0 + 0 | 1:4, 1:8]) {value = 0.0}
  nki.memset(dst = %pinned f32[p0 + 0 | 1:4, 1:8]) {value = 1.0}
  nki.dma_copy(dst = %x f32[0 | 8:4, 1:8], src = %pinned f32[p0 + 0 | 1:4, 1:8])
  nki.return()
}
