// RUN: nkic opt %s -p legalize-dma | filecheck %s

nki.core {
  %x = nki.argument shared_hbm f32[128, 1024]
  %t = nki.alloc sbuf f32[128, 48]
  %i = nki.alloc sbuf i32[2, 1]

  // The shortest dim is unrolled, and both chunks keep the name and the label.
  // CHECK: (dst = %t f32[p0 + 0 | 1:128, 1:24], src = %x f32[0 | 1024:128, 256:1, 32:3, 1:8]){{.*}} name "n" label 3
  // CHECK-NEXT: (dst = %t f32[p0 + 96 | 1:128, 1:24], src = %x f32[1024 | 1024:128, 256:1, 32:3, 1:8]){{.*}} name "n" label 3
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:128, 1:48], src = %x f32[0 | 1024:128, 256:2, 32:3, 1:8])
      {dge_mode = hwdge, engine = sync} name "n" label 3

  // Static descriptors take any pattern.
  // CHECK-NEXT: src = %x f32[0 | 1024:128, 256:2, 32:3, 1:8]) {dge_mode = none
  nki.dma_copy(dst = %t f32[p0 + 0 | 1:128, 1:48], src = %x f32[0 | 1024:128, 256:2, 32:3, 1:8])
      {dge_mode = none, engine = sync}

  // A scatter whose indices may repeat becomes one DMA for each index.
  // CHECK-NEXT: [[A:%\d+]] = nki.register_load(src = %i i32[p0 + 0 | 1:1, 1:1])
  // CHECK-NEXT: (dst = %x f32[0 | 1024:1, 1:48] + checked [[A]] * 4096, src = %t f32[p0 + 0 | 1:1, 1:48]) {dst_rmw_op = add, dge_mode = swdge
  // CHECK-NEXT: [[B:%\d+]] = nki.register_load(src = %i i32[p1 + 0 | 1:1, 1:1])
  // CHECK-NEXT: (dst = %x f32[0 | 1024:1, 1:48] + checked [[B]] * 4096, src = %t f32[p1 + 0 | 1:1, 1:48])
  // CHECK-NEXT: }
  nki.dma_copy(dst = %x f32[0 | 1024:2, 1:48] + vector * 4096, dst.index = %i i32[p0 + 0 | 1:2, 1:1],
      src = %t f32[p0 + 0 | 1:2, 1:48]) {dst_rmw_op = add, dge_mode = none, engine = sync}
}
