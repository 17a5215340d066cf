// RUN: nkic opt %s --verify-diagnostics --split-input-file -p verify-cores

builtin.module attributes {nki.target = "trn2"} {
  // expected-error@+1 {{returns no tensor}}
  nki.core {
    %n = nki.constant 3 : i32
    // expected-error@+1 {{only core 0 runs this loop}}
    nki.for %i = %n to %n step 1 {
    }
    nki.return()
  }
  nki.core {
    nki.return()
  }
}

// -----

// An interrupted trace has no nki.return. Its missing output and second core are not reported.
builtin.module attributes {nki.target = "trn2"} {
  nki.core {
    %x = nki.argument shared_hbm f32[4]
    nki.core_barrier(data = %x f32[0 | 1:4]) {cores = [0, 1]}
  }
}
