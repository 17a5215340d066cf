// RUN: nkic opt %s -p verify-capacity --split-input-file --verify-diagnostics

nki.core {
  // expected-error @below {{`wide` needs 240000 bytes of each SBUF partition, and trn2 has 212984}}
  %wide = nki.alloc sbuf f32[128, 60000] name "wide"
  nki.memset(dst = %wide f32[p0 + 0 | 1:128, 1:8]) {value = 0}
}

// -----

nki.core {
  %a = nki.alloc sbuf f32[128, 30000]
  %b = nki.alloc sbuf f32[128, 30000]
  // expected-error @below {{need 240000 bytes}}
  nki.tensor_copy(dst = %a f32[p0 + 0 | 1:128, 1:30000], src = %b f32[p0 + 0 | 1:128, 1:30000])
}

// -----

nki.core {
  %a = nki.alloc psum f32[128, 2048]
  %b = nki.alloc psum f32[128, 2049]
  nki.memset(dst = %a f32[p0 + 0 | 1:128, 1:8]) {value = 0}
  nki.memset(dst = %b f32[p0 + 0 | 1:128, 1:8]) {value = 0}
  // Four banks and five, but never at once.
}

// -----

nki.core {
  %a = nki.alloc psum f32[128, 2048]
  // expected-error @below {{need 9 banks}}
  %b = nki.alloc psum f32[128, 2049]
  nki.memset(dst = %a f32[p0 + 0 | 1:128, 1:8]) {value = 0}
  nki.tensor_copy(dst = %b f32[p0 + 0 | 1:128, 1:8], src = %a f32[p0 + 0 | 1:128, 1:8])
}

// -----

nki.core {
  %a = nki.argument shared_hbm u8[16, 1073741824]
  // expected-error @below {{34359738368 bytes of HBM}}
  %b = nki.alloc shared_hbm u8[16, 1073741824]
}
