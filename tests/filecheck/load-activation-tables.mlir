// RUN: nkic opt %s -p convert-nki-to-trn,load-activation-tables | filecheck %s

nki.core {
  %t = nki.alloc sbuf f32[1, 1] address 0
  %r = nki.register_alloc : !nki.register

  // One set serves all three.
  // CHECK: trn.act_table_load() {table = log_exp
  // CHECK-NEXT: {op = relu
  // CHECK-NEXT: {op = exp
  // CHECK-NEXT: {op = log
  nki.activation(dst = %t f32[p0 + 0 | 1:1, 1:1], data = %t f32[p0 + 0 | 1:1, 1:1]) {op = relu}
  nki.activation(dst = %t f32[p0 + 0 | 1:1, 1:1], data = %t f32[p0 + 0 | 1:1, 1:1]) {op = exp}
  nki.activation(dst = %t f32[p0 + 0 | 1:1, 1:1], data = %t f32[p0 + 0 | 1:1, 1:1]) {op = log}

  // CHECK-NEXT: trn.act_table_load() {table = silu
  // CHECK-NEXT: trn.barrier() {number = 0, engine = tensor}
  // CHECK: {op = silu
  nki.while %r {
    nki.activation(dst = %t f32[p0 + 0 | 1:1, 1:1], data = %t f32[p0 + 0 | 1:1, 1:1]) {op = silu}
  }

  // CHECK: trn.label() {target = loop1, engine = sync}
  // CHECK-NEXT: trn.act_table_load() {table = sqrt
  // CHECK-NEXT: {op = sqrt
  // CHECK-NEXT: trn.act_table_load() {table = exp
  nki.while %r {
    nki.activation(dst = %t f32[p0 + 0 | 1:1, 1:1], data = %t f32[p0 + 0 | 1:1, 1:1]) {op = sqrt}
    nki.activation(dst = %t f32[p0 + 0 | 1:1, 1:1], data = %t f32[p0 + 0 | 1:1, 1:1]) {op = exp}
  }

  // After no trips the engine still holds silu.
  // CHECK: trn.act_table_load() {table = exp
  nki.activation(dst = %t f32[p0 + 0 | 1:1, 1:1], data = %t f32[p0 + 0 | 1:1, 1:1]) {op = exp}
}
