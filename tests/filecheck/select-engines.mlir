// RUN: nkic opt %s -p select-engines | filecheck %s

builtin.module attributes {nki.target = "trn2"} {
  nki.core {
    %f = nki.alloc sbuf f32[8, 8]
    %i = nki.alloc sbuf i32[8, 8]
    %p = nki.alloc psum i32[8, 8]
    // CHECK: nki.memset{{.*}}engine = vector
    nki.memset(dst = %f f32[p0 + 0 | 1:8, 1:8]) {value = 0}
    // CHECK-NEXT: nki.memset{{.*}}engine = gpsimd
    nki.memset(dst = %f f32[p0 + 0 | 1:8, 1:8]) {value = 0, engine = gpsimd}
    // CHECK-NEXT: op = power, engine = gpsimd
    nki.tensor_tensor(dst = %f f32[p0 + 0 | 1:8, 1:8], data1 = %f f32[p0 + 0 | 1:8, 1:8], data2 = %f f32[p0 + 0 | 1:8, 1:8]) {op = power}
    // CHECK-NEXT: op = add, engine = gpsimd
    nki.tensor_tensor(dst = %i i32[p0 + 0 | 1:8, 1:8], data1 = %i i32[p0 + 0 | 1:8, 1:8], data2 = %i i32[p0 + 0 | 1:8, 1:8]) {op = add}
    // CHECK-NEXT: op = add, engine = vector
    nki.tensor_tensor(dst = %p i32[p0 + 0 | 1:8, 1:8], data1 = %i i32[p0 + 0 | 1:8, 1:8], data2 = %i i32[p0 + 0 | 1:8, 1:8]) {op = add}
    // CHECK-NEXT: nki.nc_transpose{{.*}}engine = tensor
    nki.nc_transpose(dst = %p i32[p0 + 0 | 1:8, 1:8], data = %i i32[p0 + 0 | 1:8, 1:8])
    // CHECK-NEXT: nki.nc_transpose{{.*}}engine = vector
    nki.nc_transpose(dst = %i i32[p0 + 0 | 1:8, 1:8], data = %i i32[p0 + 0 | 1:8, 1:8])
  }
}
