// RUN: nkic opt %s --verify-diagnostics --split-input-file -p verify-hbm-tensors

builtin.module attributes {nki.target = "trn2"} {
  nki.core {
    // expected-warning@+1 {{never stores to it}}
    %out = nki.alloc shared_hbm f32[4, 8]
    nki.return(result = %out f32[0 | 8:4, 1:8])
  }
}
