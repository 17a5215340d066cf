// RUN: nkic opt %s -p hoist-loads | filecheck %s

nki.core {
  %weights = nki.argument shared_hbm f32[4, 8]
  %x = nki.argument shared_hbm f32[16, 4, 8]
  %count = nki.argument shared_hbm i32[1, 1]
  %n = nki.scalar_load(src = %count i32[0 | 1:1, 1:1]) : i32
  %zero = nki.constant 0 : i32
  // CHECK: %w = nki.alloc
  // CHECK-NEXT: nki.dma_copy(dst = %w
  // CHECK-NEXT: nki.for
  nki.for %i = %zero to %n step 1 {
    %w = nki.alloc sbuf f32[4, 8]
    nki.dma_copy(dst = %w f32[p0 + 0 | 1:4, 1:8], src = %weights f32[0 | 8:4, 1:8])
    // The loop may have no trips, and then this offset may be out of range.
    // CHECK: nki.dma_copy(dst = %row
    %row = nki.alloc sbuf f32[4, 8]
    nki.dma_copy(dst = %row f32[p0 + 0 | 1:4, 1:8], src = %weights f32[0 | 8:4, 1:8] + scalar %n * 128)
    // The loop writes this tensor.
    // CHECK: nki.dma_copy(dst = %first
    %first = nki.alloc sbuf f32[4, 8]
    nki.dma_copy(dst = %first f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8])
    nki.dma_copy(dst = %x f32[0 | 8:4, 1:8] + scalar %i * 128, src = %w f32[p0 + 0 | 1:4, 1:8])
  }
  nki.return()
}
