"""One call of each instruction, beside what NumPy makes of it, and the means to run such a call."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
from ml_dtypes import bfloat16, float8_e4m3, float8_e4m3fn, float8_e5m2

import nki_compiler
from nki_compiler.dialects import trn

f32, i32, u32, u16, u8 = np.float32, np.int32, np.uint32, np.uint16, np.uint8
VECTOR, SCALAR, GPSIMD = nisa.engine.vector, nisa.engine.scalar, nisa.engine.gpsimd
RESET_REDUCE, LOAD_REDUCE = nisa.reduce_cmd.reset_reduce, nisa.reduce_cmd.load_reduce
FP32_MIN = np.finfo(f32).min
OLD = 7
"""What an output in SBUF holds before the instruction."""


@dataclass
class Call:
    """`arguments` that are arrays become tiles. Each of `expected` becomes an output tile of its shape and dtype."""

    kind: str
    arguments: dict
    expected: dict
    tolerance: float = 0
    target: str = "trn2"
    dtypes: dict = field(default_factory=dict)
    """The tiles whose type NumPy lacks."""

    @cached_property
    def tiles(self):
        tiles = {name: value for name, value in self.arguments.items() if isinstance(value, np.ndarray)}
        return tiles | {name: np.full_like(value, OLD, order="C") for name, value in self.expected.items()}

    @cached_property
    def program(self):
        in_psum = self.kind.startswith("nc_matmul") or self.arguments.get("engine") is nisa.engine.tensor

        def kernel(*tensors):
            tiles = {name: nl.load(tensor) for name, tensor in zip(self.tiles, tensors)}
            operands = tiles | {name: tiles[name].view(dtype) for name, dtype in self.dtypes.items()}
            if in_psum:
                operands["dst"] = nl.ndarray(tiles["dst"].shape, tiles["dst"].dtype, nl.psum)
            if self.kind == "dma_compute":
                operands["srcs"] = [operands.pop(name) for name in tiles if name != "dst"]
            constants = {name: value for name, value in self.arguments.items() if name not in tiles}
            getattr(nisa, self.kind)(**operands, **constants, name="subject")
            if in_psum:
                nisa.tensor_copy(tiles["dst"], operands["dst"], engine=VECTOR)
            results = [nl.ndarray(tiles[name].shape, tiles[name].dtype, nl.shared_hbm) for name in self.expected]
            for name, result in zip(self.expected, results):
                nisa.dma_copy(result, tiles[name])
            return results

        return nki_compiler.compile(nki.jit(kernel), *self.tiles.values(), target=self.target)

    @cached_property
    def form(self):
        streams = trn.cores_of(self.program.module)[0].streams().values()
        return next(op.form for stream in streams for op in stream if op.get("name") == "subject")

    def operands(self):
        """A fresh array for each operand of `form`."""
        sources = iter(value for name, value in self.tiles.items() if name != "dst")
        tiles = [next(sources) if role == "srcs" else self.tiles[role] for role in self.form.roles]
        pairs = zip(tiles, self.form.accesses)
        return [np.array(tile, order="C").view(access.dtype.numpy).reshape(access.shape) for tile, access in pairs]

    def check(self):
        for result, expected in zip(run_everywhere(self.program, *self.tiles.values()), self.expected.values()):
            assert result.dtype == expected.dtype
            actual, wanted = result.astype(float), expected.astype(float)
            np.testing.assert_allclose(actual, wanted, self.tolerance, self.tolerance)


def run_everywhere(program, *arrays):
    """The results, which must be the same bits from the reference, the fast path and a sanitized run."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", nki_compiler.KernelWarning)
        runs = [program.run(*arrays, **way) for way in ({"backend": "reference"}, {}, {"sanitize": True, "seed": 1})]
    bits = [[array.tobytes() for array in (run if isinstance(run, list | tuple) else [run])] for run in runs]
    assert bits[0] == bits[1] == bits[2]
    return runs[0]


def call(kind, dst=None, /, *, also=None, tolerance=0, target="trn2", dtypes=None, **arguments):
    expected = ({} if dst is None else {"dst": dst}) | (also or {})
    return Call(kind, arguments, expected, tolerance, target, dtypes or {})


_random = np.random.default_rng(0)


def normal(*shape, dtype=f32):
    return _random.standard_normal(shape).astype(dtype)


def integers(low, high, *shape, dtype=i32):
    return _random.integers(low, high, shape).astype(dtype)


def _sums(x):
    return x.sum(1, keepdims=True, dtype=float).astype(f32)


def _elementwise():
    x, y, v, w, n = normal(4, 21), normal(4, 21), normal(4, 1), normal(4, 1), integers(-99, 99, 4, 21)
    half, position = x.astype(bfloat16), np.arange(21)
    yield call("tensor_copy", x, src=x)
    yield call("tensor_copy", half.reshape(4, 3, 7), src=x)
    yield call("memset", np.full((4, 5), 1.5, bfloat16), value=1.5)
    yield call("tensor_tensor", x * y, data1=x, data2=y, op=nl.multiply)
    yield call("tensor_tensor", (f32(half) - y).astype(np.float16), data1=half, data2=y, op=nl.subtract)
    yield call("tensor_tensor", n * 2**27, data1=n, data2=np.full_like(n, 2**27), op=nl.multiply)
    yield call("tensor_scalar", 3 - x, data=x, op0=nl.subtract, operand0=3, reverse0=True)
    yield call(
        "tensor_scalar", w - x * v, data=x, op0=nl.multiply, operand0=v, op1=nl.subtract, operand1=w, reverse1=True
    )
    shifted = (n.view(u32) >> 4 ^ 5).view(i32)
    yield call("tensor_scalar", shifted, data=n, op0=nl.right_shift, operand0=4, op1=nl.bitwise_xor, operand1=5)
    both = {"data": x, "op0": nl.multiply, "operand0": v, "op1": nl.add, "operand1": y}
    yield call("scalar_tensor_tensor", x * v + y, also={"reduce_res": _sums(x * v + y)}, tolerance=1e-5, **both)
    yield call("reciprocal", 1 / x, data=x)
    ramp = 5 + 100 * np.arange(4)[:, None] + (position // 7 * -10 + position % 7 * 2)
    yield call("iota", i32(ramp), pattern=[[-10, 3], [2, 7]], offset=5, channel_multiplier=100)
    e = np.exp(x * v + w)
    affine = {"op": nl.exp, "data": x, "scale": v, "bias": w, "reduce_op": nl.add, "tolerance": 1e-5}
    yield call("activation", e, also={"reduce_res": _sums(e)}, reduce_cmd=RESET_REDUCE, **affine)
    yield call("activation_reduce", e, also={"reduce_res": _sums(e)}, **affine)
    z = np.where(x * v - w < 0, 0.25 * (x * v - w), x * v - w)
    stages = {"op": nl.prelu, "data": x, "imm0": v, "imm1": w, "op0": nl.multiply, "op1": nl.subtract}
    largest = {"also": {"reduce_res": z.max(1, keepdims=True)}, "reduce_op": nl.maximum, "reduce_cmd": RESET_REDUCE}
    yield call("activate2", z, relu_param=0.25, tolerance=1e-6, target="trn3", **stages, **largest)
    e = np.exp(x - v)
    loaded = {"also": {"reduce_res": 2 + _sums(e)}, "reduce_cmd": LOAD_REDUCE, "reduce_init": 2.0}
    yield call("exponential", e, src=x, max_value=v, tolerance=1e-5, target="trn3", **loaded)


def _selections():
    x, v, keep, position = normal(4, 9), normal(4, 1), integers(0, 2, 4, 9, dtype=u8), np.arange(9)
    lower = np.where(np.tri(4, 9, 1, bool), x, -2)
    triangle = {"pattern": [[-1, 9]], "channel_multiplier": 1, "offset": 1, "cmp_op": nl.greater_equal}
    yield call("affine_select", lower, on_true_tile=x, on_false_value=-2.0, **triangle)
    low, high = f32([[10], [11], [12], [30]]), f32([[12], [19], [15], [40]])
    kept = np.where((position + 10 >= low) & (position + 10 < high), x, FP32_MIN)
    bounds = {"comp_op0": nl.greater_equal, "comp_op1": nl.less, "bound0": low, "bound1": high, "range_start": 10}
    yield call("range_select", kept, also={"reduce_res": kept.max(1, keepdims=True)}, on_true_tile=x, **bounds)
    chosen = np.where(keep, v, x)
    largest = {"also": {"reduce_res": chosen.max(1, keepdims=True)}, "reduce_cmd": RESET_REDUCE}
    yield call("select_reduce", chosen, predicate=keep, on_true=x, on_false=v, reverse_pred=True, **largest)
    yield call("tensor_copy_predicated", np.where(keep, x, OLD), src=x, predicate=keep)
    yield call("tensor_copy_predicated", f32(np.where(keep, OLD, 2)), src=2.0, predicate=keep, reverse_pred=True)


def _reductions():
    x, y, v, cube, bits = normal(4, 21), normal(4, 21), normal(4, 1), normal(4, 3, 5, 9), integers(0, 2**31, 4, 6)
    yield call("tensor_reduce", -cube.sum((2, 3)), op=nl.add, data=cube, axis=(2, 3), negate=True, tolerance=1e-5)
    yield call("tensor_reduce", np.bitwise_xor.reduce(bits, 1, keepdims=True), op=nl.bitwise_xor, data=bits, axis=1)
    yield call("tensor_partition_reduce", x.max(0, keepdims=True), op=nl.maximum, data=x)
    yield call("tensor_partition_reduce", x.mean(0, keepdims=True), op=nl.average, data=x, tolerance=1e-6)
    least = {"also": {"reduce_res": -(x * v).min(1, keepdims=True)}, "reduce_res_negate": True}
    yield call("tensor_scalar_reduce", x * v, data=x, op0=nl.multiply, operand0=v, reduce_op=nl.minimum, **least)
    running, scan, s, t = np.empty_like(x), np.empty_like(x), v[:, 0], v[:, 0]
    for i in range(21):
        running[:, i] = s = x[:, i] * 2 - s
        scan[:, i] = t = y[:, i] - x[:, i] * t
    stages = {"op0": nl.multiply, "op1": nl.subtract}
    yield call("tensor_scalar_cumulative", running, src=x, imm0=2.0, imm1=v, reduce_cmd=LOAD_REDUCE, **stages)
    yield call("tensor_scalar_cumulative", np.maximum.accumulate(x + v, 1), src=x, imm0=v, op0=nl.add, op1=nl.maximum)
    yield call("tensor_tensor_scan", scan, data0=x, data1=y, initial=v, reverse1=True, **stages)
    ones = np.ones_like(x)
    yield call("tensor_tensor_scan", x.cumsum(1), data0=ones, data1=x, initial=0.0, op0=nl.multiply, op1=nl.add)
    halves = (x[:, ::2], x[:, 1::2])
    stats = f32([[h.shape[1] + 0 * h[:, 0], h.mean(1), h.shape[1] * h.var(1)] for h in halves]).reshape(6, 4).T.copy()
    yield call("bn_stats", stats, data=x, tolerance=1e-5)
    yield call("bn_aggr", np.stack([x.mean(1), x.var(1)], 1), data=stats, tolerance=1e-5)


def _searches():
    x = normal(4, 21)
    yield call("max8", -np.sort(-x)[:, :8], src=x)
    data, values = f32([[5, 9, 1, 9, 2, 9, 3, 4, 6, 0]] * 2), f32([[9, 9, 1, 8, 9, 9, 0, 5]] * 2)
    yield call("nc_find_index8", u16([[1, 3, 2, 0xFFFF, 5, 0xFFFF, 9, 0]] * 2), data=data, vals=values)
    values, positions = f32([[9, 9, 1, 2, 3, 4, 0, 5]] * 2), {"dst_idx": u32([[3, 1, 2, 4, 6, 7, 9, 0]] * 2)}
    yield call(
        "nc_match_replace8", f32([[-1] * 5 + [9, -1, -1, 6, -1]] * 2), also=positions, data=data, vals=values, imm=-1.0
    )
    lists = np.stack([_random.permutation(48), _random.permutation(48)])
    found = {"val_dst": np.full((32, 18), OLD, bfloat16), "idx_dst": np.full((32, 18), OLD, u32)}
    for group, j in np.ndindex(2, 18):
        index = sorted(range(42), key=lambda i, row=lists[group]: -row[i])[j]
        at = 16 * group + j % 16, j // 16
        found["val_dst"][at], found["idx_dst"][at] = lists[group, index], index
    snakes = np.vstack([row.reshape(3, 16).T for row in lists]).astype(bfloat16)
    yield call("topk", also=found, src=snakes, n=42, sorted=True)
    flags, listed = np.ones((32, 5), f32), np.full((32, 6), OLD, i32)
    flags[0], flags[16], listed[0], listed[16] = [0, 2, 0, -1, 0], 0, [11, 13, -3, -3, -3, 2], [-3] * 5 + [0]
    yield call("nonzero_with_count", listed, src=flags, index_offset=10, padding_val=-3)
    bounds = i32([[[0, 0, 2, 2, 2, 7, 7], [2, 2, 5, 5, 5, -1, -1]]])
    yield call("sequence_bounds", bounds, segment_ids=i32([[1, 1, 2, 2, 2, 0, 0]]))


def _movements():
    x, y, big, indices = (
        normal(32, 12),
        normal(32, 12, dtype=bfloat16),
        integers(0, 2**31, 4, 3, 4),
        integers(0, 12, 4, 7, dtype=u32),
    )
    yield call("nc_n_gather", np.take_along_axis(big.reshape(4, 12), indices, 1), data=big, indices=indices)
    starts = integers(0, 11, 32, 2, dtype=u16)
    lists = [starts[p // 16 * 16 :][:16].T.ravel()[:20] for p in range(32)]
    runs = f32([[x[p, start + k] for start in lists[p] for k in range(2)] for p in range(32)])
    yield call("local_gather", runs, src_buffer=x, index=starts, num_elem_per_idx=2, num_valid_indices=20)
    tall, mask = normal(64, 3), [255, *range(31)]
    moved = f32([[OLD] * 3 if p % 32 == 0 else tall[p - 1] for p in range(64)])
    yield call("nc_stream_shuffle", moved, src=tall, shuffle_mask=mask)
    yield call("dma_copy", y.astype(np.float16).reshape(16, 24), src=y)
    yield call("dma_copy", x + OLD, src=x, dst_rmw_op=nl.add)
    yield call("dma_compute", (x + f32(y) + x).astype(bfloat16), a=x, b=y, c=x, reduce_op=nl.add)
    yield call("dma_transpose", big.transpose(2, 1, 0), src=big)
    yield call("nc_transpose", x.T, data=x, engine=VECTOR)
    yield call("nc_transpose", y.T, data=y, engine=nisa.engine.tensor)
    yield call("dropout", x, data=x, prob=0.0)


def _products():
    for dtype, k, m, n in (
        (f32, 100, 5, 9),
        (f32, 100, 1, 9),
        (f32, 128, 6, 1),
        (bfloat16, 7, 5, 5),
        (float8_e4m3, 3, 2, 4),
    ):
        a, b = normal(k, m, dtype=dtype), normal(k, n, dtype=dtype)
        yield call("nc_matmul", f32(a.astype(float).T @ b.astype(float)), stationary=a, moving=b, tolerance=1e-5)
    a, b = normal(16, 2, 16, dtype=float8_e5m2), normal(16, 2, 32, dtype=float8_e5m2)
    doubled = {"perf_mode": nisa.matmul_perf_mode.double_row, "tolerance": 1e-5}
    yield call("nc_matmul", np.einsum("krm,krn->mn", f32(a), f32(b)), stationary=a, moving=b, **doubled)
    a = normal(6, 4)
    yield call("nc_matmul", a.T, stationary=a, moving=np.eye(6, dtype=f32), is_transpose=True)
    yield call(
        "nc_matmul",
        f32([[1 + 2**-10]]),
        stationary=f32([[1 + 2**-10 + 2**-12]]),
        moving=f32([[1]]),
        dtypes={"stationary": nl.tfloat32},
    )


def _microscaling():
    rows = [32 * (p // 32) + p % 32 // 8 for p in range(64)]
    x = (normal(64, 12) * 2.0 ** integers(-9, 9, 64, 1)).astype(bfloat16)
    x[8:16, :4] = 0
    largest = np.abs(x.astype(float)).reshape(8, 8, 3, 4).max((1, 3)).repeat(8, 0)
    exponents = np.where(largest == 0, -127, np.floor(np.log2(np.maximum(largest, 1e-30))) - 7)
    scales = np.full((64, 3), OLD, u8)
    scales[rows] = exponents + 127
    packed = (x.astype(float) / 2 ** exponents.repeat(4, 1)).astype(float8_e4m3fn)
    yield call(
        "quantize_mx",
        packed.view(u32),
        also={"dst_scale": scales},
        src=x,
        target="trn3",
        dtypes={"dst": nl.float8_e4m3fn_x4},
    )
    codes, weights = integers(0, 16, 64, 2, 4), integers(125, 130, 64, 2, dtype=u8)
    fp4 = (
        np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes % 8]
        * (-1) ** (codes // 8)
        * 2.0 ** (weights[rows, :, None] - 127.0)
    )
    fp8 = packed.astype(float).reshape(64, 3, 4) * 2 ** exponents[..., None]
    operands = {
        "stationary": u16(codes @ [1, 16, 256, 4096]),
        "moving": packed.view(u32),
        "stationary_scale": weights,
        "moving_scale": scales,
    }
    types = {"stationary": nl.float4_e2m1fn_x4, "moving": nl.float8_e4m3fn_x4}
    yield call(
        "nc_matmul_mx", f32(np.einsum("kmi,kni->mn", fp4, fp8)), tolerance=1e-4, target="trn3", dtypes=types, **operands
    )


CALLS = [
    one
    for family in (_elementwise, _selections, _reductions, _searches, _movements, _products, _microscaling)
    for one in family()
]
