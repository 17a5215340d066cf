// RUN: nkic opt %s -p insert-semaphores | filecheck %s

trn.core tensors {
  t0 = argument "x" shared_hbm f32[1, 8] 4096 at "k.py":1:1
  t1 = allocated "a" sbuf f32[1, 8] p0 + 0 at "k.py":2:1
  t2 = allocated "b" sbuf f32[1, 8] p0 + 32 at "k.py":3:1
} {
  // CHECK: trn.dma_copy({{.*}} order 0 update S16 at
  trn.dma_copy(dst = t1 sbuf f32[p0 + 0 | 1:1, 1:8], src = t0 shared_hbm f32[4096 | 1:8]) {dge_mode = swdge, engine = gpsimd}
  // CHECK-NEXT: order 1 update S3 at
  trn.memset(dst = t2 sbuf f32[p0 + 32 | 1:1, 1:8]) {value = 1, engine = gpsimd}
  // It needs two waits, so one goes on an event_semaphore before it.
  // CHECK-NEXT: trn.event_semaphore() {engine = vector} order 2 wait S16 >= 16 at
  // CHECK-NEXT: order 3 wait S3 >= 1 update S6 at
  trn.tensor_tensor(dst = t2 sbuf f32[p0 + 32 | 1:1, 1:8], data1 = t1 sbuf f32[p0 + 0 | 1:1, 1:8], data2 = t2 sbuf f32[p0 + 32 | 1:1, 1:8]) {op = add, engine = vector}
  // A read of the engine's own result needs a wait too.
  // CHECK-NEXT: order 4 wait S6 >= 1 at
  trn.reciprocal(dst = t2 sbuf f32[p0 + 32 | 1:1, 1:8], data = t2 sbuf f32[p0 + 32 | 1:1, 1:8]) {engine = vector}
  // An engine's writes take effect in order, so this needs no wait.
  // CHECK-NEXT: order 5 update S6 at
  trn.memset(dst = t2 sbuf f32[p0 + 32 | 1:1, 1:8]) {value = 2, engine = vector}
  // This wait implies that the load of x is complete.
  // CHECK-NEXT: order 6 wait S6 >= 2 update S17 at
  trn.dma_copy(dst = t0 shared_hbm f32[4096 | 1:8], src = t2 sbuf f32[p0 + 32 | 1:1, 1:8]) {dge_mode = swdge, engine = gpsimd}
  // CHECK-NEXT: trn.return() {engine = sync} order 7 wait S17 >= 16 at
  trn.return() {engine = sync}
}
