// RUN: nkic opt %s --split-input-file -p select-engines,select-dge,allocate-memory,schedule | filecheck %s
// RUN: nkic opt %s --split-input-file -p 'select-engines,select-dge,allocate-memory{rotate=false},schedule' | filecheck %s --check-prefix ONE-BUFFER

// With a buffer of its own, the second load does not wait behind the first store.
// CHECK:      name "load a"
// CHECK:      name "load b"
// CHECK:      name "store a"
// CHECK:      name "store b"
// ONE-BUFFER: name "load a"
// ONE-BUFFER: name "store a"
// ONE-BUFFER: name "load b"
nki.core {
  %x = nki.argument shared_hbm f32[128, 1024]
  %a = nki.alloc sbuf f32[128, 512]
  nki.dma_copy(dst = %a f32[p0 + 0 | 1:128, 1:512], src = %x f32[0 | 1024:128, 1:512]) name "load a"
  nki.reciprocal(dst = %a f32[p0 + 0 | 1:128, 1:512], data = %a f32[p0 + 0 | 1:128, 1:512])
  nki.dma_copy(dst = %x f32[0 | 1024:128, 1:512], src = %a f32[p0 + 0 | 1:128, 1:512]) name "store a"
  %b = nki.alloc sbuf f32[128, 512]
  nki.dma_copy(dst = %b f32[p0 + 0 | 1:128, 1:512], src = %x f32[2048 | 1024:128, 1:512]) name "load b"
  nki.reciprocal(dst = %b f32[p0 + 0 | 1:128, 1:512], data = %b f32[p0 + 0 | 1:128, 1:512])
  nki.dma_copy(dst = %x f32[2048 | 1024:128, 1:512], src = %b f32[p0 + 0 | 1:128, 1:512]) name "store b"
}

// -----

// Loads go in the order in which their tiles are needed.
// CHECK: name "first left"
// CHECK: name "right"
// CHECK: name "second left"
nki.core {
  %x = nki.argument shared_hbm f32[128, 24]
  %a = nki.alloc sbuf f32[128, 16]
  %b = nki.alloc sbuf f32[128, 8]
  nki.dma_copy(dst = %a f32[p0 + 0 | 1:128, 1:8], src = %x f32[0 | 24:128, 1:8]) name "first left"
  nki.dma_copy(dst = %a f32[p0 + 32 | 1:128, 1:8], src = %x f32[32 | 24:128, 1:8]) name "second left"
  nki.dma_copy(dst = %b f32[p0 + 0 | 1:128, 1:8], src = %x f32[64 | 24:128, 1:8]) name "right"
  nki.tensor_tensor(dst = %b f32[p0 + 0 | 1:128, 1:8], data1 = %a f32[p0 + 0 | 1:128, 1:8], data2 = %b f32[p0 + 0 | 1:128, 1:8]) {op = add}
  nki.tensor_tensor(dst = %b f32[p0 + 0 | 1:128, 1:8], data1 = %a f32[p0 + 32 | 1:128, 1:8], data2 = %b f32[p0 + 0 | 1:128, 1:8]) {op = add}
  nki.dma_copy(dst = %x f32[0 | 24:128, 1:8], src = %b f32[p0 + 0 | 1:128, 1:8])
}
