// RUN: nkic opt %s --verify-diagnostics --split-input-file -p verify-scalars

nki.core {
  %t = nki.alloc sbuf i64[1, 1]
  %wide = nki.scalar_load(src = %t i64[p0 + 0 | 1:1, 1:1]) : i64
  %two = nki.constant 2 : i32
  // expected-error@+1 {{cannot add an int64 scalar to an int32 scalar}}
  %mixed = nki.add %two, %wide : i32
  %follows = nki.mul %mixed, %wide : i32
  %small = nki.compare lt %two, %two : i1
  // expected-error@+1 {{cannot be stored}}
  nki.scalar_store(dst = %t i64[p0 + 0 | 1:1, 1:1], value = %small)
  // expected-error@+1 {{cannot be a bound}}
  nki.for %i = %two to %wide step 1 {
  }
}
