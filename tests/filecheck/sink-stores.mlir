// RUN: nkic opt %s -p sink-stores | filecheck %s

nki.core {
  %x = nki.argument shared_hbm f32[16, 4, 8]
  %count = nki.argument shared_hbm i32[1, 1]
  %n = nki.scalar_load(src = %count i32[0 | 1:1, 1:1]) : i32
  %zero = nki.constant 0 : i32
  %one = nki.constant 1 : i32
  %next = nki.add %n, %one : i32
  %a = nki.alloc sbuf f32[4, 8]
  %b = nki.alloc sbuf f32[4, 8]
  %c = nki.alloc sbuf f32[4, 8]
  // The store passes the load of the next row, and not that of its own.
  // CHECK: nki.dma_copy(dst = %b
  // CHECK-NEXT: nki.dma_copy(dst = %x
  // CHECK-NEXT: nki.dma_copy(dst = %c
  nki.dma_copy(dst = %x f32[0 | 8:4, 1:8] + scalar %n * 128, src = %a f32[p0 + 0 | 1:4, 1:8])
  nki.dma_copy(dst = %b f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8] + scalar %next * 128)
  nki.dma_copy(dst = %c f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 8:4, 1:8] + scalar %n * 128)
  nki.return()
}
