// RUN: nkic opt %s --verify-diagnostics --split-input-file -p verify-ranges

nki.core {
  %x = nki.argument shared_hbm f32[4, 8] name "x"
  %t = nki.alloc sbuf f32[1, 8]
  %zero = nki.constant 0 : i32
  %five = nki.constant 5 : i32
  %large = nki.constant 1073741824 : i32
  nki.for %i = %zero to %five step 1 {
    %none = nki.sub %i, %i : i32
    nki.dma_copy(dst = %t f32[p0 + 0 | 1:1, 1:8], src = %x f32[0 | 1:8] + scalar %none * 32)
    // expected-warning@+1 {{the offset of src is 4, but only 0 to 3 stay inside `x`}}
    nki.dma_copy(dst = %t f32[p0 + 0 | 1:1, 1:8], src = %x f32[0 | 1:8] + scalar %i * 32)
    // expected-warning@+1 {{wraps to -2147483648}}
    %wraps = nki.mul %i, %large : i32
  }
}
