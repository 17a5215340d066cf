// RUN: nkic opt %s -p select-engines,select-dge,allocate-memory,schedule | filecheck %s
// RUN: nkic opt %s -p 'select-engines,select-dge,allocate-memory{rotate=false},schedule' | filecheck %s --check-prefix ONE-BUFFER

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
