// RUN: nkic opt %s -p trim-tall-tiles | filecheck %s

// CHECK:      nki.alloc sbuf f32[128, 8]
// CHECK-NEXT: nki.alloc shared_hbm f32[256, 8]
nki.core {
  %tile = nki.alloc sbuf f32[256, 8]
  %tensor = nki.alloc shared_hbm f32[256, 8]
}
