// RUN: nkic opt %s -p 'unroll-loops{factor=2}' | filecheck %s

nki.core {
  %x = nki.argument shared_hbm f32[16, 4, 8]
  %count = nki.argument shared_hbm i32[1, 1]
  %n = nki.scalar_load(src = %count i32[0 | 1:1, 1:1]) : i32
  %zero = nki.constant 0 : i32
  %two = nki.constant 2 : i32
  %t = nki.alloc sbuf f32[4, 8]
  // CHECK: nki.floordiv %n
  // CHECK: nki.for %[[I:.*]] = %{{.*}} to %[[SPLIT:.*]] step 2
  // CHECK-NEXT: nki.dma_copy({{.*}} + scalar %[[I]] * 128)
  // CHECK-NEXT: %[[ONE:.*]] = nki.constant 1
  // CHECK-NEXT: %[[NEXT:.*]] = nki.add %[[I]], %[[ONE]]
  // CHECK-NEXT: nki.dma_copy({{.*}} + scalar %[[NEXT]] * 128)
  // CHECK-NEXT: }
  // CHECK-NEXT: nki.for %{{.*}} = %[[SPLIT]] to %n step 1
  // CHECK-NEXT: nki.dma_copy
  // CHECK-NEXT: }
  nki.for %i = %zero to %n step 1 {
    nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8] + scalar %i * 128)
  }
  // A short loop with constant bounds goes.
  // CHECK-NEXT: nki.memset({{.*}} {value = 1.0}
  // CHECK-NEXT: nki.memset({{.*}} {value = 1.0}
  nki.for %j = %zero to %two step 1 {
    nki.memset(dst = %t f32[p0 + 0 | 1:4, 1:8]) {value = 1.0}
  }
  // A loop with an ordering edge stays.
  // CHECK-NEXT: nki.for %k = %zero to %two step 1
  nki.for %k = %zero to %two step 1 {
    nki.memset(dst = %t f32[p0 + 0 | 1:4, 1:8]) {value = 2.0} label 1
  }
  nki.return()
}
