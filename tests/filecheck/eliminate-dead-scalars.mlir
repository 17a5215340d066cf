// RUN: nkic opt %s -p eliminate-dead-scalars | filecheck %s

nki.core {
  // CHECK: nki.alloc
  // CHECK-NEXT: %a = nki.scalar_load
  // CHECK-NEXT: %named = nki.scalar_load
  // CHECK-NEXT: %may_fault = nki.floordiv
  // CHECK-NEXT: }
  %t = nki.alloc sbuf i32[1, 1]
  %a = nki.scalar_load(src = %t i32[p0 + 0 | 1:1, 1:1]) : i32
  %unused = nki.scalar_load(src = %t i32[p0 + 0 | 1:1, 1:1]) : i32
  %named = nki.scalar_load(src = %t i32[p0 + 0 | 1:1, 1:1]) : i32 name "first"
  %two = nki.constant 2 : i32
  %half = nki.floordiv %a, %two : i32
  %less = nki.compare lt %a, %half : i1
  %never_read = nki.register_alloc : !nki.register
  nki.register_move %never_read, %half
  %may_fault = nki.floordiv %a, %a : i32
}
