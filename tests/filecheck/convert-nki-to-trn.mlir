// RUN: nkic opt %s -p convert-nki-to-trn | filecheck %s

// CHECK: t0 = argument "x" shared_hbm f32[4, 8] 4096
// CHECK-NEXT: t1 = allocated "" sbuf i32[1, 2] p0 + 0
// CHECK-NEXT: t2 = pinned "" sbuf f32[1, 8] p32 + 64
// CHECK-NEXT: t3 = allocated "" sbuf f32[1, 1] p0 + 128 in_loop 0
nki.core {
  %x = nki.argument shared_hbm f32[4, 8] name "x" address 4096
  %t = nki.alloc sbuf i32[1, 2] address 0
  %row = nki.alloc sbuf f32[1, 8] pinned [32, 64] address 64

  // Only GpSimd needs this scalar, and its address is formed once, before the loop.
  // CHECK: trn.tensor_load v0 = (src = t1 sbuf i32[p0 + 4 | 1:1, 1:1]) {engine = gpsimd}
  // CHECK-NEXT: trn.widen [[FIXED:v\d+_v\d+]] = (v0) {engine = gpsimd}
  // CHECK-NEXT: trn.alu [[FIXED]] = ([[FIXED]]) {op = multiply, immediate = 32, engine = gpsimd}
  %n = nki.scalar_load(src = %t i32[p0 + 4 | 1:1, 1:1]) : i32
  %zero = nki.constant 0 : i32
  %four = nki.constant 4 : i32

  // CHECK-NEXT: trn.move v0 = () {immediate = 0, engine = tensor}
  // CHECK: trn.barrier() {number = 0, engine = tensor}
  // CHECK: trn.compare_branch(v0) {condition = ge, immediate = 4, target = end0, engine = tensor}
  // CHECK: trn.label() {target = loop0, engine = sync}
  nki.for %i = %zero to %four step 1 {
    %local = nki.alloc sbuf f32[1, 1] address 128
    // CHECK-NEXT: trn.dma_copy({{.*}}, src = t0 shared_hbm f32[4096 | 8:1, 1:8] + scalar [[FIXED]] * 32)
    nki.dma_copy(dst = %row f32[p32 + 0 | 1:1, 1:8], src = %x f32[0 | 8:1, 1:8] + scalar %n * 32)
        {dge_mode = swdge, engine = gpsimd}
    // CHECK-NEXT: trn.alu v1 = (v0) {op = multiply, immediate = 4, engine = vector}
    // CHECK-NEXT: trn.memset(dst = t2 sbuf f32[p32 + 64 | 1:1, 1:1] + scalar v1 * 4)
    nki.memset(dst = %row f32[p32 + 0 | 1:1, 1:1] + scalar %i * 4) {value = 0, engine = vector}
  }
  // CHECK-NEXT: trn.alu v0 = (v0) {op = add, immediate = 1, engine = tensor}
  // CHECK: trn.barrier() {number = 1, engine = tensor}
  // CHECK: trn.compare_branch(v0) {condition = lt, immediate = 4, target = loop0, engine = tensor}
  // CHECK: trn.label() {target = end0, engine = sync}
  // CHECK-NEXT: trn.return() {engine = sync}
  nki.return()
}
