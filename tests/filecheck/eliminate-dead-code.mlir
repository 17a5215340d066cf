// RUN: nkic opt %s -p eliminate-dead-code | filecheck %s

nki.core {
  %x = nki.argument shared_hbm f32[4, 8]
  %out = nki.alloc shared_hbm f32[4, 8]
  // CHECK: %t = nki.alloc
  %t = nki.alloc sbuf f32[4, 8]
  %unused = nki.alloc sbuf f32[4, 8]
  // The load overwrites the first fill, nothing reads the activation, and the second store overwrites the first.
  // CHECK-NEXT: nki.dma_copy(dst = %t
  nki.memset(dst = %t f32[p0 + 0 | 1:4, 1:8]) {value = 0.0}
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8])
  nki.activation(dst = %unused f32[p0 + 0 | 1:4, 1:8], data = %t f32[p0 + 0 | 1:4, 1:8]) {op = exp}
  nki.dma_copy(dst = %out f32[0 | 8:4, 1:8], src = %t f32[p0 + 0 | 1:4, 1:8])
  // A fill of half the tile leaves the load alive.
  // CHECK-NEXT: nki.memset(dst = %t f32[p0 + 0 | 1:4, 1:4])
  nki.memset(dst = %t f32[p0 + 0 | 1:4, 1:4]) {value = 1.0}
  // CHECK-NEXT: nki.dma_copy(dst = %out
  nki.dma_copy(dst = %out f32[0 | 8:4, 1:8], src = %t f32[p0 + 0 | 1:4, 1:8])
  // An ordering edge keeps an instruction.
  // CHECK-NEXT: nki.memset({{.*}} label 1
  nki.memset(dst = %t f32[p0 + 0 | 1:4, 1:8]) {value = 2.0} label 1
  // CHECK-NEXT: nki.return
  nki.return(result = %out f32[0 | 8:4, 1:8])
}
