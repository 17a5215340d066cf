// RUN: nkic opt %s --verify-diagnostics -p verify-collectives

builtin.module attributes {nki.target = "trn2", nki.ranks = 4 : i32} {
  nki.core {
    %a = nki.alloc private_hbm f32[4, 8]
    %b = nki.alloc private_hbm f32[4, 8]
    nki.all_reduce(dsts = %b f32[0 | 8:4, 1:8], srcs = %a f32[0 | 8:4, 1:8]) {replica_group = [[0, 1, 2, 3]], op = add}
    // expected-error@+1 {{rank 3}}
    nki.all_reduce(dsts = %b f32[0 | 8:4, 1:8], srcs = %a f32[0 | 8:4, 1:8]) {replica_group = [[0, 1, 2]], op = add}
    nki.return()
  }
}
