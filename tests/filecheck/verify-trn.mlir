// RUN: nkic opt %s -p verify-trn --verify-diagnostics

trn.core tensors {
  t0 = allocated "a" sbuf f32[8, 64] p0 + 0 at "k.py":1:1
  t1 = allocated "b" sbuf f32[8, 64] p0 + 256 at "k.py":2:1
} {
  trn.stream tensor {
    // expected-error @below {{reads r1, which may not have been written}}
    trn.move r0 = (r1) {engine = tensor}
  }
  trn.stream vector {
    trn.memset(dst = t0 sbuf f32[p0 + 0 | 1:8, 1:32]) {value = 0, engine = vector} update S6
    trn.memset(dst = t0 sbuf f32[p0 + 128 | 1:8, 1:32]) {value = 1, engine = vector} update S6
  }
  trn.stream scalar {
  }
  trn.stream gpsimd {
    trn.tensor_copy(dst = t1 sbuf f32[p0 + 256 | 1:8, 1:32], src = t0 sbuf f32[p0 + 0 | 1:8, 1:32]) {engine = gpsimd} wait S6 >= 1
    // expected-error @below {{no wait orders that with memset on vector}}
    trn.tensor_copy(dst = t1 sbuf f32[p0 + 256 | 1:8, 1:64], src = t0 sbuf f32[p0 + 0 | 1:8, 1:64]) {engine = gpsimd}
  }
  trn.stream sync {
    trn.return() {engine = sync}
  }
}
