// RUN: nkic opt %s -p fold-offsets | filecheck %s

nki.core {
  %x = nki.argument shared_hbm f32[16, 4, 8]
  %count = nki.argument shared_hbm i32[1, 1]
  %n = nki.scalar_load(src = %count i32[0 | 1:1, 1:1]) : i32
  %zero = nki.constant 0 : i32
  %two = nki.constant 2 : i32
  %t = nki.alloc sbuf f32[4, 8]
  // CHECK: src = %x f32[256 | 8:4, 1:8])
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8] + scalar %two * 128)
  nki.for %i = %zero to %n step 1 {
    // CHECK: src = %x f32[256 | 8:4, 1:8] + scalar %i * 128)
    %next = nki.add %i, %two : i32
    nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8] + scalar %next * 128)
    // The vendor's compiler refuses a negative static offset.
    // CHECK: src = %x f32[0 | 8:4, 1:8] + scalar %previous * 128)
    %previous = nki.sub %i, %two : i32
    nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8] + scalar %previous * 128)
  }
  nki.return()
}
