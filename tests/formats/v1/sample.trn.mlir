builtin.module attributes {nki.kernel = "sample", nki.target = "trn2", nki.version = 1 : i32} {
  trn.core tensors {
    t0 = argument "x" shared_hbm f32[4, 8] 268435456 at "kernel.py":10:1 to 10:11
    t1 = argument "order" shared_hbm u32[4, 1] 268435584 at "kernel.py":10:1 to 10:11
    t2 = argument "count" shared_hbm i32[1, 1] 268435648 at "kernel.py":10:1 to 10:11
    t3 = allocated "out" shared_hbm f32[2, 8, 8] 268435712 at "kernel.py":13:11 to 13:84
    t4 = pinned "" sbuf f32[4, 8] p0 + 4096 at "kernel.py":14:12 to 14:83
    t5 = constant "" shared_hbm f32[4, 8] 268436224 contents "0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f" at "kernel.py":16:20 to 16:67
    t6 = allocated "" sbuf u32[4, 1] p0 + 212976 at "kernel.py":15:53 to 15:67
    t7 = allocated "" sbuf f32[4, 8] p0 + 212944 at "kernel.py":16:12 to 16:68
    t8 = allocated "" sbuf i32[1, 1] p0 + 212936 at "kernel.py":23:38 to 23:52
    t9 = allocated "" sbuf f32[4, 8] p0 + 212904 in_loop 0 at "kernel.py":21:40 to 21:57 from "kernel.py":23:5 to 23:63
    t10 = allocated "" sbuf f32[4, 8] p0 + 212872 at "kernel.py":25:52 to 25:62
    t11 = allocated "" psum f32[8, 8] p0 + 0 at "kernel.py":25:36 to 25:81
    t12 = allocated "" sbuf f32[8, 8] p0 + 212840 at "kernel.py":24:21 to 24:73 from "kernel.py":24:5 to 24:17
    t13 = allocated "" sbuf f32[8, 8] p0 + 212808 at "kernel.py":24:21 to 24:73 from "kernel.py":24:5 to 24:17
  } at "kernel.py":10:1 to 10:11 {
    trn.stream tensor at "kernel.py":10:1 to 10:11 {
      trn.tensor_load r0 = (src = t8 sbuf i32[p0 + 212936 | 1:1, 1:1]) {engine = tensor} order 5 wait S18 >= 16 at "kernel.py":23:21 to 23:53
      trn.move r1 = () {immediate = 0, engine = tensor} order 10 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 0, engine = tensor} order 15 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = ge, target = end0, engine = tensor} order 20 at "kernel.py":23:5 to 23:63
      trn.label() {target = loop0, engine = tensor} order 25 at "kernel.py":23:5 to 23:63
      trn.alu r1 = (r1) {op = add, immediate = 1, engine = tensor} order 34 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 1, engine = tensor} order 39 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = lt, target = loop0, engine = tensor} order 44 at "kernel.py":23:5 to 23:63
      trn.label() {target = end0, engine = tensor} order 49 at "kernel.py":23:5 to 23:63
      trn.nc_matmul(dst = t11 psum f32[p0 + 0 | 1:8, 1:8], stationary = t4 sbuf f32[p0 + 4096 | 1:4, 1:8], moving = t10 sbuf f32[p0 + 212872 | 1:4, 1:8]) {accumulate = false, engine = tensor} order 55 wait S16 >= 16 update S5 at "kernel.py":25:36 to 25:81
    }
    trn.stream vector at "kernel.py":10:1 to 10:11 {
      trn.tensor_tensor(dst = t4 sbuf f32[p0 + 4096 | 1:4, 1:8], data1 = t4 sbuf f32[p0 + 4096 | 1:4, 1:8], data2 = t7 sbuf f32[p0 + 212944 | 1:4, 1:8]) {op = add, engine = vector} after [1] order 4 wait S19 >= 16 at "kernel.py":17:5 to 17:49
      trn.tensor_load r0 = (src = t8 sbuf i32[p0 + 212936 | 1:1, 1:1]) {engine = vector} order 6 at "kernel.py":23:21 to 23:53
      trn.move r1 = () {immediate = 0, engine = vector} order 11 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 0, engine = vector} order 16 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = ge, target = end0, engine = vector} order 21 at "kernel.py":23:5 to 23:63
      trn.label() {target = loop0, engine = vector} order 26 at "kernel.py":23:5 to 23:63
      trn.tensor_tensor(dst = t4 sbuf f32[p0 + 4096 | 1:4, 1:8], data1 = t4 sbuf f32[p0 + 4096 | 1:4, 1:8], data2 = t9 sbuf f32[p0 + 212904 | 1:4, 1:8]) {op = add, engine = vector} order 33 wait S16 >= 16 at "kernel.py":21:9 to 21:66 from "kernel.py":23:5 to 23:63
      trn.alu r1 = (r1) {op = add, immediate = 1, engine = vector} order 35 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 1, engine = vector} order 40 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = lt, target = loop0, engine = vector} order 45 at "kernel.py":23:5 to 23:63
      trn.label() {target = end0, engine = vector} order 50 at "kernel.py":23:5 to 23:63
    }
    trn.stream scalar at "kernel.py":10:1 to 10:11 {
      trn.tensor_load r0 = (src = t8 sbuf i32[p0 + 212936 | 1:1, 1:1]) {engine = scalar} order 7 wait S18 >= 16 at "kernel.py":23:21 to 23:53
      trn.move r1 = () {immediate = 0, engine = scalar} order 12 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 0, engine = scalar} order 17 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = ge, target = end0, engine = scalar} order 22 at "kernel.py":23:5 to 23:63
      trn.label() {target = loop0, engine = scalar} order 27 at "kernel.py":23:5 to 23:63
      trn.alu r1 = (r1) {op = add, immediate = 1, engine = scalar} order 36 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 1, engine = scalar} order 41 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = lt, target = loop0, engine = scalar} order 46 at "kernel.py":23:5 to 23:63
      trn.label() {target = end0, engine = scalar} order 51 at "kernel.py":23:5 to 23:63
      trn.act_table_load() {table = exp, engine = scalar} order 56 at "kernel.py":25:5 to 25:98
      trn.activation(dst = t12 sbuf f32[p0 + 212840 | 1:8, 1:8], data = t11 psum f32[p0 + 0 | 1:8, 1:8]) {op = copy} order 57 wait S5 >= 1 update S4 at "kernel.py":25:5 to 25:98
    }
    trn.stream gpsimd at "kernel.py":10:1 to 10:11 {
      trn.dma_copy(dst = t6 sbuf u32[p0 + 212976 | 1:4, 1:1], src = t1 shared_hbm u32[268435584 | 1:4, 1:1]) {dge_mode = swdge, engine = gpsimd} order 0 update S16 at "kernel.py":15:53 to 15:67
      trn.dma_copy(dst = t7 sbuf f32[p0 + 212944 | 1:4, 1:8], src = t5 shared_hbm f32[268436224 | 8:4, 1:8]) {dge_mode = swdge, engine = gpsimd} order 1 update S17 at "kernel.py":16:12 to 16:68
      trn.dma_copy(dst = t8 sbuf i32[p0 + 212936 | 1:1, 1:1], src = t2 shared_hbm i32[268435648 | 1:1, 1:1]) {dge_mode = swdge, engine = gpsimd} order 2 update S18 at "kernel.py":23:38 to 23:52
      trn.dma_copy(dst = t4 sbuf f32[p0 + 4096 | 1:4, 1:8], src = t0 shared_hbm f32[268435456 | 8:4, 1:8] + vector * 32, src.index = t6 sbuf u32[p0 + 212976 | 1:4, 1:1]) {dge_mode = swdge, engine = gpsimd} name "gather" label 1 order 3 wait S16 >= 16 update S19 at "kernel.py":15:14 to 15:84
      trn.tensor_load r0 = (src = t8 sbuf i32[p0 + 212936 | 1:1, 1:1]) {engine = gpsimd} order 8 wait S18 >= 16 at "kernel.py":23:21 to 23:53
      trn.move r1 = () {immediate = 0, engine = gpsimd} order 13 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 0, engine = gpsimd} order 18 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = ge, target = end0, engine = gpsimd} order 23 at "kernel.py":23:5 to 23:63
      trn.label() {target = loop0, engine = gpsimd} order 28 at "kernel.py":23:5 to 23:63
      trn.widen r2_r3 = (r1) {engine = gpsimd} order 30 at "kernel.py":21:40 to 21:57 from "kernel.py":23:5 to 23:63
      trn.alu r2_r3 = (r2_r3) {op = multiply, immediate = 32, engine = gpsimd} order 31 update S3 at "kernel.py":21:40 to 21:57 from "kernel.py":23:5 to 23:63
      trn.dma_copy(dst = t9 sbuf f32[p0 + 212904 | 1:4, 1:8], src = t0 shared_hbm f32[268435456 | 0:4, 1:8] + scalar r2_r3 * 32) {dge_mode = swdge, engine = gpsimd} order 32 wait S3 >= 1 update S16 at "kernel.py":21:40 to 21:57 from "kernel.py":23:5 to 23:63
      trn.alu r1 = (r1) {op = add, immediate = 1, engine = gpsimd} order 37 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 1, engine = gpsimd} order 42 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = lt, target = loop0, engine = gpsimd} order 47 at "kernel.py":23:5 to 23:63
      trn.label() {target = end0, engine = gpsimd} order 52 at "kernel.py":23:5 to 23:63
      trn.dma_copy(dst = t10 sbuf f32[p0 + 212872 | 1:4, 1:8], src = t0 shared_hbm f32[268435456 | 8:4, 1:8]) {dge_mode = swdge, engine = gpsimd} order 54 update S16 at "kernel.py":25:52 to 25:62
      trn.sendrecv(dst = t13 sbuf f32[p0 + 212808 | 1:8, 1:8], src = t12 sbuf f32[p0 + 212840 | 1:8, 1:8]) {send_to_rank = 1, recv_from_rank = 1, pipe_id = 0, engine = gpsimd} order 58 wait S4 >= 1 update S80 at "kernel.py":26:5 to 26:51
      trn.dma_copy(dst = t3 shared_hbm f32[268435712 | 8:8, 1:8], src = t13 sbuf f32[p0 + 212808 | 1:8, 1:8]) {dge_mode = swdge, engine = gpsimd} order 59 wait S80 >= 16 update S17 at "kernel.py":27:5 to 27:30
    }
    trn.stream sync at "kernel.py":10:1 to 10:11 {
      trn.tensor_load r0 = (src = t8 sbuf i32[p0 + 212936 | 1:1, 1:1]) {engine = sync} order 9 wait S18 >= 16 at "kernel.py":23:21 to 23:53
      trn.move r1 = () {immediate = 0, engine = sync} order 14 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 0, engine = sync} order 19 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = ge, target = end0, engine = sync} order 24 at "kernel.py":23:5 to 23:63
      trn.label() {target = loop0, engine = sync} order 29 at "kernel.py":23:5 to 23:63
      trn.alu r1 = (r1) {op = add, immediate = 1, engine = sync} order 38 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 1, engine = sync} order 43 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = lt, target = loop0, engine = sync} order 48 at "kernel.py":23:5 to 23:63
      trn.label() {target = end0, engine = sync} order 53 at "kernel.py":23:5 to 23:63
      trn.return(result = t3 shared_hbm f32[268435712 | 64:2, 8:8, 1:8]) {engine = sync} order 60 wait S17 >= 16 at "kernel.py":28:5 to 28:15
    }
  }
  trn.core tensors {
    t0 = argument "x" shared_hbm f32[4, 8] 268435456 at "kernel.py":10:1 to 10:11
    t1 = argument "order" shared_hbm u32[4, 1] 268435584 at "kernel.py":10:1 to 10:11
    t2 = argument "count" shared_hbm i32[1, 1] 268435648 at "kernel.py":10:1 to 10:11
    t3 = allocated "out" shared_hbm f32[2, 8, 8] 268435712 at "kernel.py":13:11 to 13:84
    t4 = pinned "" sbuf f32[4, 8] p0 + 4096 at "kernel.py":14:12 to 14:83
    t5 = constant "" shared_hbm f32[4, 8] 268436224 contents "0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f0000803f" at "kernel.py":16:20 to 16:67
    t6 = allocated "" sbuf u32[4, 1] p0 + 212976 at "kernel.py":15:53 to 15:67
    t7 = allocated "" sbuf f32[4, 8] p0 + 212944 at "kernel.py":16:12 to 16:68
    t8 = allocated "" sbuf i32[1, 1] p0 + 212936 at "kernel.py":23:38 to 23:52
    t9 = allocated "" sbuf f32[4, 8] p0 + 212904 in_loop 0 at "kernel.py":21:40 to 21:57 from "kernel.py":23:5 to 23:63
    t10 = allocated "" sbuf f32[4, 8] p0 + 212872 at "kernel.py":25:52 to 25:62
    t11 = allocated "" psum f32[8, 8] p0 + 0 at "kernel.py":25:36 to 25:81
    t12 = allocated "" sbuf f32[8, 8] p0 + 212840 at "kernel.py":24:21 to 24:73 from "kernel.py":24:5 to 24:17
    t13 = allocated "" sbuf f32[8, 8] p0 + 212808 at "kernel.py":24:21 to 24:73 from "kernel.py":24:5 to 24:17
  } at "kernel.py":10:1 to 10:11 {
    trn.stream tensor at "kernel.py":10:1 to 10:11 {
      trn.tensor_load r0 = (src = t8 sbuf i32[p0 + 212936 | 1:1, 1:1]) {engine = tensor} order 5 wait S18 >= 16 at "kernel.py":23:21 to 23:53
      trn.move r1 = () {immediate = 0, engine = tensor} order 10 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 0, engine = tensor} order 15 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = ge, target = end0, engine = tensor} order 20 at "kernel.py":23:5 to 23:63
      trn.label() {target = loop0, engine = tensor} order 25 at "kernel.py":23:5 to 23:63
      trn.alu r1 = (r1) {op = add, immediate = 1, engine = tensor} order 34 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 1, engine = tensor} order 39 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = lt, target = loop0, engine = tensor} order 44 at "kernel.py":23:5 to 23:63
      trn.label() {target = end0, engine = tensor} order 49 at "kernel.py":23:5 to 23:63
      trn.nc_matmul(dst = t11 psum f32[p0 + 0 | 1:8, 1:8], stationary = t4 sbuf f32[p0 + 4096 | 1:4, 1:8], moving = t10 sbuf f32[p0 + 212872 | 1:4, 1:8]) {accumulate = false, engine = tensor} order 55 wait S16 >= 16 update S5 at "kernel.py":25:36 to 25:81
    }
    trn.stream vector at "kernel.py":10:1 to 10:11 {
      trn.tensor_tensor(dst = t4 sbuf f32[p0 + 4096 | 1:4, 1:8], data1 = t4 sbuf f32[p0 + 4096 | 1:4, 1:8], data2 = t7 sbuf f32[p0 + 212944 | 1:4, 1:8]) {op = add, engine = vector} after [1] order 4 wait S19 >= 16 at "kernel.py":17:5 to 17:49
      trn.tensor_load r0 = (src = t8 sbuf i32[p0 + 212936 | 1:1, 1:1]) {engine = vector} order 6 at "kernel.py":23:21 to 23:53
      trn.move r1 = () {immediate = 0, engine = vector} order 11 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 0, engine = vector} order 16 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = ge, target = end0, engine = vector} order 21 at "kernel.py":23:5 to 23:63
      trn.label() {target = loop0, engine = vector} order 26 at "kernel.py":23:5 to 23:63
      trn.tensor_tensor(dst = t4 sbuf f32[p0 + 4096 | 1:4, 1:8], data1 = t4 sbuf f32[p0 + 4096 | 1:4, 1:8], data2 = t9 sbuf f32[p0 + 212904 | 1:4, 1:8]) {op = add, engine = vector} order 33 wait S16 >= 16 at "kernel.py":21:9 to 21:66 from "kernel.py":23:5 to 23:63
      trn.alu r1 = (r1) {op = add, immediate = 1, engine = vector} order 35 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 1, engine = vector} order 40 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = lt, target = loop0, engine = vector} order 45 at "kernel.py":23:5 to 23:63
      trn.label() {target = end0, engine = vector} order 50 at "kernel.py":23:5 to 23:63
    }
    trn.stream scalar at "kernel.py":10:1 to 10:11 {
      trn.tensor_load r0 = (src = t8 sbuf i32[p0 + 212936 | 1:1, 1:1]) {engine = scalar} order 7 wait S18 >= 16 at "kernel.py":23:21 to 23:53
      trn.move r1 = () {immediate = 0, engine = scalar} order 12 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 0, engine = scalar} order 17 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = ge, target = end0, engine = scalar} order 22 at "kernel.py":23:5 to 23:63
      trn.label() {target = loop0, engine = scalar} order 27 at "kernel.py":23:5 to 23:63
      trn.alu r1 = (r1) {op = add, immediate = 1, engine = scalar} order 36 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 1, engine = scalar} order 41 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = lt, target = loop0, engine = scalar} order 46 at "kernel.py":23:5 to 23:63
      trn.label() {target = end0, engine = scalar} order 51 at "kernel.py":23:5 to 23:63
      trn.act_table_load() {table = exp, engine = scalar} order 56 at "kernel.py":25:5 to 25:98
      trn.activation(dst = t12 sbuf f32[p0 + 212840 | 1:8, 1:8], data = t11 psum f32[p0 + 0 | 1:8, 1:8]) {op = copy, scale = 2.0} order 57 wait S5 >= 1 update S4 at "kernel.py":25:5 to 25:98
    }
    trn.stream gpsimd at "kernel.py":10:1 to 10:11 {
      trn.dma_copy(dst = t6 sbuf u32[p0 + 212976 | 1:4, 1:1], src = t1 shared_hbm u32[268435584 | 1:4, 1:1]) {dge_mode = swdge, engine = gpsimd} order 0 update S16 at "kernel.py":15:53 to 15:67
      trn.dma_copy(dst = t7 sbuf f32[p0 + 212944 | 1:4, 1:8], src = t5 shared_hbm f32[268436224 | 8:4, 1:8]) {dge_mode = swdge, engine = gpsimd} order 1 update S17 at "kernel.py":16:12 to 16:68
      trn.dma_copy(dst = t8 sbuf i32[p0 + 212936 | 1:1, 1:1], src = t2 shared_hbm i32[268435648 | 1:1, 1:1]) {dge_mode = swdge, engine = gpsimd} order 2 update S18 at "kernel.py":23:38 to 23:52
      trn.dma_copy(dst = t4 sbuf f32[p0 + 4096 | 1:4, 1:8], src = t0 shared_hbm f32[268435456 | 8:4, 1:8] + vector * 32, src.index = t6 sbuf u32[p0 + 212976 | 1:4, 1:1]) {dge_mode = swdge, engine = gpsimd} name "gather" label 1 order 3 wait S16 >= 16 update S19 at "kernel.py":15:14 to 15:84
      trn.tensor_load r0 = (src = t8 sbuf i32[p0 + 212936 | 1:1, 1:1]) {engine = gpsimd} order 8 wait S18 >= 16 at "kernel.py":23:21 to 23:53
      trn.move r1 = () {immediate = 0, engine = gpsimd} order 13 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 0, engine = gpsimd} order 18 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = ge, target = end0, engine = gpsimd} order 23 at "kernel.py":23:5 to 23:63
      trn.label() {target = loop0, engine = gpsimd} order 28 at "kernel.py":23:5 to 23:63
      trn.widen r2_r3 = (r1) {engine = gpsimd} order 30 at "kernel.py":21:40 to 21:57 from "kernel.py":23:5 to 23:63
      trn.alu r2_r3 = (r2_r3) {op = multiply, immediate = 32, engine = gpsimd} order 31 update S3 at "kernel.py":21:40 to 21:57 from "kernel.py":23:5 to 23:63
      trn.dma_copy(dst = t9 sbuf f32[p0 + 212904 | 1:4, 1:8], src = t0 shared_hbm f32[268435456 | 0:4, 1:8] + scalar r2_r3 * 32) {dge_mode = swdge, engine = gpsimd} order 32 wait S3 >= 1 update S16 at "kernel.py":21:40 to 21:57 from "kernel.py":23:5 to 23:63
      trn.alu r1 = (r1) {op = add, immediate = 1, engine = gpsimd} order 37 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 1, engine = gpsimd} order 42 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = lt, target = loop0, engine = gpsimd} order 47 at "kernel.py":23:5 to 23:63
      trn.label() {target = end0, engine = gpsimd} order 52 at "kernel.py":23:5 to 23:63
      trn.dma_copy(dst = t10 sbuf f32[p0 + 212872 | 1:4, 1:8], src = t0 shared_hbm f32[268435456 | 8:4, 1:8]) {dge_mode = swdge, engine = gpsimd} order 54 update S16 at "kernel.py":25:52 to 25:62
      trn.sendrecv(dst = t13 sbuf f32[p0 + 212808 | 1:8, 1:8], src = t12 sbuf f32[p0 + 212840 | 1:8, 1:8]) {send_to_rank = 0, recv_from_rank = 0, pipe_id = 0, engine = gpsimd} order 58 wait S4 >= 1 update S80 at "kernel.py":26:5 to 26:51
      trn.dma_copy(dst = t3 shared_hbm f32[268435968 | 8:8, 1:8], src = t13 sbuf f32[p0 + 212808 | 1:8, 1:8]) {dge_mode = swdge, engine = gpsimd} order 59 wait S80 >= 16 update S17 at "kernel.py":27:5 to 27:30
    }
    trn.stream sync at "kernel.py":10:1 to 10:11 {
      trn.tensor_load r0 = (src = t8 sbuf i32[p0 + 212936 | 1:1, 1:1]) {engine = sync} order 9 wait S18 >= 16 at "kernel.py":23:21 to 23:53
      trn.move r1 = () {immediate = 0, engine = sync} order 14 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 0, engine = sync} order 19 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = ge, target = end0, engine = sync} order 24 at "kernel.py":23:5 to 23:63
      trn.label() {target = loop0, engine = sync} order 29 at "kernel.py":23:5 to 23:63
      trn.alu r1 = (r1) {op = add, immediate = 1, engine = sync} order 38 at "kernel.py":23:5 to 23:63
      trn.barrier() {number = 1, engine = sync} order 43 at "kernel.py":23:5 to 23:63
      trn.compare_branch(r1, r0) {condition = lt, target = loop0, engine = sync} order 48 at "kernel.py":23:5 to 23:63
      trn.label() {target = end0, engine = sync} order 53 at "kernel.py":23:5 to 23:63
      trn.return(result = t3 shared_hbm f32[268435712 | 64:2, 8:8, 1:8]) {engine = sync} order 60 wait S17 >= 16 at "kernel.py":28:5 to 28:15
    }
  }
}
