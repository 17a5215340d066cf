builtin.module attributes {nki.kernel = "sample", nki.target = "trn2", nki.version = 1 : i32} {
  nki.core at "kernel.py":10:1 to 10:11 {
    %0 = nki.argument shared_hbm f32[4, 8] name "x" at "kernel.py":10:1 to 10:11
    %1 = nki.argument shared_hbm u32[4, 1] name "order" at "kernel.py":10:1 to 10:11
    %2 = nki.argument shared_hbm i32[1, 1] name "count" at "kernel.py":10:1 to 10:11
    %3 = nki.alloc shared_hbm f32[2, 8, 8] name "out" at "kernel.py":13:11 to 13:84
    %4 = nki.alloc sbuf f32[4, 8] pinned [0, 4096] at "kernel.py":14:12 to 14:83
    %5 = nki.alloc sbuf u32[4, 1] at "kernel.py":15:53 to 15:67
    nki.dma_copy(dst = %5 u32[p0 + 0 | 1:4, 1:1], src = %1 u32[0 | 1:4, 1:1]) at "kernel.py":15:53 to 15:67
    nki.dma_copy(dst = %4 f32[p0 + 0 | 1:4, 1:8], src = %0 f32[0 | 8:4, 1:8] + vector * 32, src.index = %5 u32[p0 + 0 | 1:4, 1:1]) name "gather" label 1 at "kernel.py":15:14 to 15:84
    %6 = nki.alloc shared_hbm f32[4, 8] contents "0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f" at "kernel.py":16:20 to 16:67
    %7 = nki.alloc sbuf f32[4, 8] at "kernel.py":16:12 to 16:68
    nki.dma_copy(dst = %7 f32[p0 + 0 | 1:4, 1:8], src = %6 f32[0 | 8:4, 1:8]) at "kernel.py":16:12 to 16:68
    nki.tensor_tensor(dst = %4 f32[p0 + 0 | 1:4, 1:8], data1 = %4 f32[p0 + 0 | 1:4, 1:8], data2 = %7 f32[p0 + 0 | 1:4, 1:8]) {op = add} after [1] at "kernel.py":17:5 to 17:49
    %8 = nki.alloc sbuf i32[1, 1] at "kernel.py":23:38 to 23:52
    nki.dma_copy(dst = %8 i32[p0 + 0 | 1:1, 1:1], src = %2 i32[0 | 1:1, 1:1]) at "kernel.py":23:38 to 23:52
    %9 = nki.scalar_load(src = %8 i32[p0 + 0 | 1:1, 1:1]) : i32 at "kernel.py":23:21 to 23:53
    %10 = nki.constant 0 : i32 at "kernel.py":23:5 to 23:63
    nki.for %11 = %10 to %9 step 1 at "kernel.py":23:5 to 23:63 {
      %12 = nki.alloc sbuf f32[4, 8] at "kernel.py":21:40 to 21:57 from "kernel.py":23:5 to 23:63
      nki.dma_copy(dst = %12 f32[p0 + 0 | 1:4, 1:8], src = %0 f32[0 | 0:4, 1:8] + scalar %11 * 32) at "kernel.py":21:40 to 21:57 from "kernel.py":23:5 to 23:63
      nki.tensor_tensor(dst = %4 f32[p0 + 0 | 1:4, 1:8], data1 = %4 f32[p0 + 0 | 1:4, 1:8], data2 = %12 f32[p0 + 0 | 1:4, 1:8]) {op = add} at "kernel.py":21:9 to 21:66 from "kernel.py":23:5 to 23:63
    }
    %13 = nki.alloc sbuf f32[8, 8] at "kernel.py":24:21 to 24:73 from "kernel.py":24:5 to 24:17
    %14 = nki.alloc sbuf f32[8, 8] at "kernel.py":24:21 to 24:73 from "kernel.py":24:5 to 24:17
    %15 = nki.alloc sbuf f32[4, 8] at "kernel.py":25:52 to 25:62
    nki.dma_copy(dst = %15 f32[p0 + 0 | 1:4, 1:8], src = %0 f32[0 | 8:4, 1:8]) at "kernel.py":25:52 to 25:62
    %16 = nki.alloc psum f32[8, 8] at "kernel.py":25:36 to 25:81
    nki.nc_matmul(dst = %16 f32[p0 + 0 | 1:8, 1:8], stationary = %4 f32[p0 + 0 | 1:4, 1:8], moving = %15 f32[p0 + 0 | 1:4, 1:8]) at "kernel.py":25:36 to 25:81
    nki.activation(dst = %13 f32[p0 + 0 | 1:8, 1:8], data = %16 f32[p0 + 0 | 1:8, 1:8]) {op = copy} at "kernel.py":25:5 to 25:98
    nki.sendrecv(dst = %14 f32[p0 + 0 | 1:8, 1:8], src = %13 f32[p0 + 0 | 1:8, 1:8]) {send_to_rank = 1, recv_from_rank = 1, pipe_id = 0} at "kernel.py":26:5 to 26:51
    nki.dma_copy(dst = %3 f32[0 | 8:8, 1:8], src = %14 f32[p0 + 0 | 1:8, 1:8]) at "kernel.py":27:5 to 27:30
    nki.return(result = %3 f32[0 | 64:2, 8:8, 1:8]) at "kernel.py":28:5 to 28:15
  }
  nki.core at "kernel.py":10:1 to 10:11 {
    %0 = nki.argument shared_hbm f32[4, 8] name "x" at "kernel.py":10:1 to 10:11
    %1 = nki.argument shared_hbm u32[4, 1] name "order" at "kernel.py":10:1 to 10:11
    %2 = nki.argument shared_hbm i32[1, 1] name "count" at "kernel.py":10:1 to 10:11
    %3 = nki.alloc shared_hbm f32[2, 8, 8] name "out" at "kernel.py":13:11 to 13:84
    %4 = nki.alloc sbuf f32[4, 8] pinned [0, 4096] at "kernel.py":14:12 to 14:83
    %5 = nki.alloc sbuf u32[4, 1] at "kernel.py":15:53 to 15:67
    nki.dma_copy(dst = %5 u32[p0 + 0 | 1:4, 1:1], src = %1 u32[0 | 1:4, 1:1]) at "kernel.py":15:53 to 15:67
    nki.dma_copy(dst = %4 f32[p0 + 0 | 1:4, 1:8], src = %0 f32[0 | 8:4, 1:8] + vector * 32, src.index = %5 u32[p0 + 0 | 1:4, 1:1]) name "gather" label 1 at "kernel.py":15:14 to 15:84
    %6 = nki.alloc shared_hbm f32[4, 8] contents "0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f" at "kernel.py":16:20 to 16:67
    %7 = nki.alloc sbuf f32[4, 8] at "kernel.py":16:12 to 16:68
    nki.dma_copy(dst = %7 f32[p0 + 0 | 1:4, 1:8], src = %6 f32[0 | 8:4, 1:8]) at "kernel.py":16:12 to 16:68
    nki.tensor_tensor(dst = %4 f32[p0 + 0 | 1:4, 1:8], data1 = %4 f32[p0 + 0 | 1:4, 1:8], data2 = %7 f32[p0 + 0 | 1:4, 1:8]) {op = add} after [1] at "kernel.py":17:5 to 17:49
    %8 = nki.alloc sbuf i32[1, 1] at "kernel.py":23:38 to 23:52
    nki.dma_copy(dst = %8 i32[p0 + 0 | 1:1, 1:1], src = %2 i32[0 | 1:1, 1:1]) at "kernel.py":23:38 to 23:52
    %9 = nki.scalar_load(src = %8 i32[p0 + 0 | 1:1, 1:1]) : i32 at "kernel.py":23:21 to 23:53
    %10 = nki.constant 0 : i32 at "kernel.py":23:5 to 23:63
    nki.for %11 = %10 to %9 step 1 at "kernel.py":23:5 to 23:63 {
      %12 = nki.alloc sbuf f32[4, 8] at "kernel.py":21:40 to 21:57 from "kernel.py":23:5 to 23:63
      nki.dma_copy(dst = %12 f32[p0 + 0 | 1:4, 1:8], src = %0 f32[0 | 0:4, 1:8] + scalar %11 * 32) at "kernel.py":21:40 to 21:57 from "kernel.py":23:5 to 23:63
      nki.tensor_tensor(dst = %4 f32[p0 + 0 | 1:4, 1:8], data1 = %4 f32[p0 + 0 | 1:4, 1:8], data2 = %12 f32[p0 + 0 | 1:4, 1:8]) {op = add} at "kernel.py":21:9 to 21:66 from "kernel.py":23:5 to 23:63
    }
    %13 = nki.alloc sbuf f32[8, 8] at "kernel.py":24:21 to 24:73 from "kernel.py":24:5 to 24:17
    %14 = nki.alloc sbuf f32[8, 8] at "kernel.py":24:21 to 24:73 from "kernel.py":24:5 to 24:17
    %15 = nki.alloc sbuf f32[4, 8] at "kernel.py":25:52 to 25:62
    nki.dma_copy(dst = %15 f32[p0 + 0 | 1:4, 1:8], src = %0 f32[0 | 8:4, 1:8]) at "kernel.py":25:52 to 25:62
    %16 = nki.alloc psum f32[8, 8] at "kernel.py":25:36 to 25:81
    nki.nc_matmul(dst = %16 f32[p0 + 0 | 1:8, 1:8], stationary = %4 f32[p0 + 0 | 1:4, 1:8], moving = %15 f32[p0 + 0 | 1:4, 1:8]) at "kernel.py":25:36 to 25:81
    nki.activation(dst = %13 f32[p0 + 0 | 1:8, 1:8], data = %16 f32[p0 + 0 | 1:8, 1:8]) {op = copy, scale = 2.0} at "kernel.py":25:5 to 25:98
    nki.sendrecv(dst = %14 f32[p0 + 0 | 1:8, 1:8], src = %13 f32[p0 + 0 | 1:8, 1:8]) {send_to_rank = 0, recv_from_rank = 0, pipe_id = 0} at "kernel.py":26:5 to 26:51
    nki.dma_copy(dst = %3 f32[256 | 8:8, 1:8], src = %14 f32[p0 + 0 | 1:8, 1:8]) at "kernel.py":27:5 to 27:30
    nki.return(result = %3 f32[0 | 64:2, 8:8, 1:8]) at "kernel.py":28:5 to 28:15
  }
}
