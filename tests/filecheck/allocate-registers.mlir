// RUN: nkic opt %s -p allocate-registers | filecheck %s

trn.core tensors {
} {
  // CHECK: trn.move r0 = ()
  // CHECK-NEXT: trn.move r1 = ()
  trn.move v7 = () {immediate = 3, engine = sync}
  trn.move v9 = () {immediate = 0, engine = sync}
  trn.label() {target = head, engine = sync}
  // CHECK: trn.widen r2_r3 = (r0)
  // CHECK-NEXT: trn.alu r2_r3 = (r2_r3)
  trn.widen v10_v11 = (v7) {engine = sync}
  trn.alu v12_v13 = (v10_v11) {op = multiply, immediate = 8, engine = sync}
  // The next trip reads r0 again, so it is not free here.
  // CHECK-NEXT: trn.alu r2 = (r1)
  // CHECK-NEXT: trn.move r1 = (r2)
  trn.alu v14 = (v9) {op = add, immediate = 1, engine = sync}
  trn.move v9 = (v14) {engine = sync}
  trn.compare_branch(v9) {condition = lt, immediate = 4, target = head, engine = sync}
  // CHECK: trn.move r0 = () {immediate = 1, engine = sync}
  trn.move v15 = () {immediate = 1, engine = sync}
  // Both sides of this move get r0, so it goes.
  // CHECK-NEXT: trn.alu r0 = (r0)
  trn.move v16 = (v15) {engine = sync}
  trn.alu v17 = (v16) {op = add, immediate = 1, engine = sync}
}
