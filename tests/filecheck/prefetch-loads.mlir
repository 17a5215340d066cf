// RUN: nkic opt %s -p prefetch-loads | filecheck %s

nki.core {
  %x = nki.argument shared_hbm f32[16, 4, 8]
  %count = nki.argument shared_hbm i32[1, 1]
  %n = nki.scalar_load(src = %count i32[0 | 1:1, 1:1]) : i32
  %zero = nki.constant 0 : i32
  %one = nki.constant 1 : i32
  // CHECK: nki.dma_copy(dst = %[[AHEAD:[^ ]*]] {{.*}} src = %x f32[0 | 8:4, 1:8])
  // CHECK-NEXT: nki.for %i
  nki.for %i = %zero to %n step 1 {
    // CHECK: nki.tensor_copy({{.*}} src = %[[AHEAD]]
    // CHECK: %[[NEXT:.*]] = nki.add %i
    // CHECK-NEXT: %[[ROWS:.*]] = nki.constant 16
    // CHECK-NEXT: %[[INSIDE:.*]] = nki.mod %[[NEXT]], %[[ROWS]]
    // CHECK-NEXT: nki.dma_copy(dst = %[[AHEAD]] {{.*}} + scalar %[[INSIDE]] * 128)
    %t = nki.alloc sbuf f32[4, 8]
    nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8] + scalar %i * 128)
    nki.dma_copy(dst = %x f32[0 | 8:4, 1:8] + scalar %i * 128, src = %t f32[p0 + 0 | 1:4, 1:8])
  }
  // Each trip writes what the next one loads.
  // CHECK: nki.for %j
  // CHECK-NOT: nki.tensor_copy
  nki.for %j = %zero to %n step 1 {
    %u = nki.alloc sbuf f32[4, 8]
    %next = nki.add %j, %one : i32
    nki.dma_copy(dst = %u f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8] + scalar %j * 128)
    nki.dma_copy(dst = %x f32[0 | 8:4, 1:8] + scalar %next * 128, src = %u f32[p0 + 0 | 1:4, 1:8])
  }
  nki.return()
}
