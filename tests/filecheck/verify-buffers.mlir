// RUN: nkic opt %s --verify-diagnostics --split-input-file -p verify-buffers

nki.core {
  // expected-error@+1 {{the argument `alpha` has no dimensions}}
  %alpha = nki.argument shared_hbm f32[] name "alpha"
  // expected-error@+1 {{at least 2 dims}}
  %row = nki.alloc sbuf f32[512]
  %bank = nki.alloc psum f32[128, 8] pinned [0, 2048]
  // expected-error@+1 {{starts on a bank}}
  %off = nki.alloc psum f32[128, 8] pinned [0, 64]
}
