// RUN: nkic opt %s --verify-diagnostics --split-input-file -p verify-structure

nki.core {
  // expected-error@+1 {{a scalar has 32 or 64 bits}}
  %short = nki.constant 3 : i16
  %n = nki.constant 3 : i32
  // expected-error@+1 {{must give an i32 here, not an i64}}
  %sum = nki.add %n, %n : i64
  nki.for %i = %n to %n step 1 {
    // expected-error@+1 {{outside every loop}}
    %x = nki.argument shared_hbm f32[4]
    // expected-error@+1 {{must be the last op of its core}}
    nki.return()
  }
  nki.return()
}
