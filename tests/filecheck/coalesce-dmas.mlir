// RUN: nkic opt %s -p coalesce-dmas | filecheck %s --check-prefixes CHECK,PLAIN
// RUN: nkic opt %s -p 'coalesce-dmas{pack=true}' | filecheck %s --check-prefixes CHECK,PACK

nki.core {
  %x = nki.argument shared_hbm f32[16, 4, 8]
  %count = nki.argument shared_hbm i32[1, 1]
  %n = nki.scalar_load(src = %count i32[0 | 1:1, 1:1]) : i32
  %zero = nki.constant 0 : i32
  %y = nki.argument shared_hbm f32[4, 32]
  %t = nki.alloc sbuf f32[4, 32]
  // CHECK: nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:20], src = %y f32[0 | 32:4, 1:20])
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %y f32[0 | 32:4, 1:8])
  nki.dma_copy(dst = %t f32[p0 + 32 | 1:4, 1:8], src = %y f32[32 | 32:4, 1:8])
  nki.dma_copy(dst = %t f32[p0 + 64 | 1:4, 1:4], src = %y f32[64 | 32:4, 1:4])
  // Stores merge at the last one, and rows merge as columns do.
  // CHECK-NEXT: nki.memset
  // CHECK-NEXT: nki.dma_copy(dst = %y f32[0 | 32:2, 1:20], src = %t f32[p0 + 0 | 1:2, 1:20])
  nki.dma_copy(dst = %y f32[0 | 32:1, 1:20], src = %t f32[p0 + 0 | 1:1, 1:20])
  nki.memset(dst = %t f32[p0 + 96 | 1:4, 1:8]) {value = 0.0}
  nki.dma_copy(dst = %y f32[128 | 32:1, 1:20], src = %t f32[p1 + 0 | 1:1, 1:20])
  // PLAIN: nki.dma_copy(dst = %a
  // PLAIN-NEXT: nki.dma_copy(dst = %b
  // PACK: nki.dma_copy(dst = %{{.*}} f32[p0 + 0 | 1:4, 8:2, 1:8], src = %x f32[0 | 8:4, 32:2, 1:8] + scalar %n * 128)
  // PACK-NEXT: nki.reciprocal
  %one = nki.constant 1 : i32
  %next = nki.add %n, %one : i32
  %a = nki.alloc sbuf f32[4, 8]
  %b = nki.alloc sbuf f32[4, 8]
  nki.dma_copy(dst = %a f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8] + scalar %n * 128)
  nki.dma_copy(dst = %b f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8] + scalar %next * 128)
  nki.reciprocal(dst = %t f32[p0 + 0 | 1:4, 1:8], data = %a f32[p0 + 0 | 1:4, 1:8])
  nki.reciprocal(dst = %t f32[p0 + 0 | 1:4, 1:8], data = %b f32[p0 + 0 | 1:4, 1:8])
  nki.return()
}
