// RUN: nkic opt %s -p legalize-compute | filecheck %s

nki.core {
  %t = nki.alloc sbuf f32[128, 40008]
  %s = nki.alloc sbuf f32[128, 1]

  // CHECK: nki.memset(dst = %t f32[p0 + 0 | 1:128, 1:8])
  // CHECK-NEXT: nki.memset(dst = %t f32[p0 + 160000 | 1:128, 1:8])
  nki.memset(dst = %t f32[p0 + 0 | 1:128, 40000:2, 1:8]) {value = 0, engine = vector}

  // The first chunk writes what the second reads.
  // CHECK-NEXT: [[COPY:%\d+]] = nki.alloc sbuf f32[128, 16]
  // CHECK-NEXT: nki.tensor_copy(dst = [[COPY]] f32[p0 + 0 | 1:128, 1:16], src = %t f32[p0 + 0 | 1:128, 1:16])
  // CHECK-NEXT: nki.reciprocal(dst = %t f32[p0 + 0 | 1:128, 1:8], data = [[COPY]] f32[p0 + 0 | 1:128, 1:8])
  // CHECK-NEXT: nki.reciprocal(dst = %t f32[p0 + 160000 | 1:128, 1:8], data = [[COPY]] f32[p0 + 32 | 1:128, 1:8])
  nki.reciprocal(dst = %t f32[p0 + 0 | 1:128, 40000:2, 1:8], data = %t f32[p0 + 0 | 1:128, 1:16]) {engine = vector}

  // A split reduction would round differently.
  // CHECK-NEXT: [[DENSE:%\d+]] = nki.alloc sbuf f32[128, 2, 8]
  // CHECK-NEXT: nki.tensor_copy(dst = [[DENSE]] f32[p0 + 0 | 1:128, 1:8], src = %t f32[p0 + 0 | 1:128, 1:8])
  // CHECK-NEXT: nki.tensor_copy(dst = [[DENSE]] f32[p0 + 32 | 1:128, 1:8], src = %t f32[p0 + 160000 | 1:128, 1:8])
  // CHECK-NEXT: nki.tensor_reduce({{.*}}, data = [[DENSE]] f32[p0 + 0 | 1:128, 8:2, 1:8])
  nki.tensor_reduce(dst = %s f32[p0 + 0 | 1:128, 1:1], data = %t f32[p0 + 0 | 1:128, 40000:2, 1:8])
      {op = add, axis = [1, 2], engine = vector}
}
