// RUN: nkic opt %s -p split-streams | filecheck %s

// CHECK:      trn.stream tensor
// CHECK-NEXT: }
// CHECK-NEXT: trn.stream vector
// CHECK-NEXT:   trn.move r0 = () {immediate = 1, engine = vector}
// CHECK-NEXT:   trn.move r0 = () {immediate = 3, engine = vector}
// CHECK-NEXT: }
// CHECK:      trn.stream sync
// CHECK-NEXT:   trn.move r0 = () {immediate = 2, engine = sync}
trn.core tensors {} {
  trn.move r0 = () {immediate = 1, engine = vector}
  trn.move r0 = () {immediate = 2, engine = sync}
  trn.move r0 = () {immediate = 3, engine = vector}
}
