// RUN: nkic opt %s -p static-descriptors | filecheck %s

nki.core {
  %x = nki.argument shared_hbm f32[16, 4, 8]
  %count = nki.argument shared_hbm i32[1, 1]
  %n = nki.scalar_load(src = %count i32[0 | 1:1, 1:1]) : i32
  %t = nki.alloc sbuf f32[4, 8]
  // CHECK: nki.dma_copy({{.*}}) {dge_mode = none}
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8])
  // The descriptors of a run-time address cannot be made in advance.
  // CHECK-NEXT: nki.dma_copy({{.*}} * 128) at
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8] + scalar %n * 128)
  nki.return()
}
