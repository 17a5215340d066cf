"""Measure how fast nkic compiles, runs and times kernels. docs/performance.md gives the figures and their method."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy reads it on import, and the baselines must use one core anywhere

import gc
import subprocess
import sys
import time
import tracemalloc
from functools import partial
from pathlib import Path

import click
import nki
import numpy as np
from benchmarks import workloads
from ml_dtypes import bfloat16

import nki_compiler
from nki_compiler import TensorSpec
from nki_compiler.dialects.nki import cores_of, instructions_of

EXAMPLES = Path(__file__).parent.parent / "examples"
sys.path.append(str(EXAMPLES))


def fastest(work, repeat=3):
    """The shortest time of several calls, in seconds, and the last result."""
    times = []
    for _ in range(repeat):
        gc.collect()
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def traced_instructions(kernel, *args, **options):
    counts = []

    class Count:
        name = "count"

        def apply(self, context, module):
            counts.append(sum(len(instructions_of(core.block)) for core in cores_of(module)))

    nki_compiler.check(kernel, *args, passes=[("traced", Count())], **options)
    return counts[0]


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def measure_program(title, kernel, args, baseline=None, **options):
    """Measure the compile of one kernel, and the runs and the profile of its program."""
    build = partial(nki_compiler.compile, kernel, *args, **options)
    count = traced_instructions(kernel, *args, **options)
    compile_time, program = fastest(build)
    tracemalloc.start()
    build()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    first_run, run = (fastest(partial(program.run, *args), repeat)[0] for repeat in (1, 3))
    sanitized = fastest(partial(program.run, *args, sanitize=True), 1)[0]
    profile = fastest(partial(program.profile, *args), 1)[0]
    ratio = f"{run / fastest(partial(baseline, *args))[0]:.2f}" if baseline else ""
    times = (f"{seconds * 1e3:,.0f}" for seconds in (compile_time, profile, first_run, run, sanitized))
    print_row(title, f"{count:,}", f"{compile_time / count * 1e6:.0f}", f"{peak / count / 1024:.1f}", *times, ratio)


def measure_calls(title, kernel, args, baseline=None, lnc=1):
    """Measure a check of one kernel, and its first and later calls through `nki.simulate`."""
    check = fastest(partial(nki_compiler.check, kernel, *args, lnc=lnc))[0]
    first, again = (fastest(partial(nki.simulate(kernel[lnc]), *args), repeat)[0] for repeat in (1, 3))
    print_row(title, *(f"{seconds * 1e3:,.0f}" for seconds in (check, first, again)))


def measure_each_kernel(measure):
    from flash_attention import flash_attention

    rng = np.random.default_rng(0)
    square, wide, tall = (rng.standard_normal(shape, np.float32) for shape in [(2048, 2048), (128, 16000), (10**5, 8)])
    narrow = square.astype(bfloat16)
    heads = [narrow.reshape(-1)[: 128 * 8192].reshape(shape) for shape in [(128, 8192), (128, 8192), (8192, 128)]]
    matmul = workloads.reloading_matmul, workloads.reloading_matmul_in_numpy
    loop = workloads.column_sums, (tall, np.full((1, 1), len(tall), np.int32)), workloads.column_sums_in_numpy
    measure("matmul 2048³, float32", matmul[0], (square, square), matmul[1])
    measure("matmul 2048³, bfloat16", matmul[0], (narrow, narrow), matmul[1])
    measure("tiny tiles", workloads.tiny_tiles, (wide,), workloads.tiny_tiles_in_numpy)
    measure("device loop of 100,000 trips", *loop)
    measure("flash attention, 8192 keys, two cores", flash_attention, heads, lnc=2)


def kernels():
    times = (f"{what}, ms" for what in ("compile", "profile", "first run", "run", "sanitized"))
    print_head("kernel", "instructions", "compile, µs each", "peak KiB each", *times, "run / NumPy")
    measure_each_kernel(measure_program)


def calls():
    print_head("kernel", "check, ms", "first `nki.simulate`, ms", "the same call again, ms")
    measure_each_kernel(measure_calls)


def scaling():
    sizes = (10_000, 100_000)
    print_head("stress", *(f"µs each at {size:,}" for size in sizes), "growth", "pass that grows most, in µs each")
    for kernel in workloads.STRESSES:
        totals, passes = [], []
        for size in sizes:
            build = partial(nki_compiler.compile, kernel, TensorSpec((128, 8), "float32"), size)
            seconds, program = fastest(build, 3 if size == sizes[0] else 1)
            totals.append(seconds / size * 1e6)
            passes.append({name: spent / size * 1e6 for name, spent in program.pass_times.items()})
        worst = max(passes[0], key=lambda name: passes[1][name] - passes[0][name])
        growth = f"{worst}, {passes[0][worst]:.0f} to {passes[1][worst]:.0f}"
        title = kernel.__name__.replace("_", " ")
        print_row(title, *(f"{total:.0f}" for total in totals), f"{totals[1] / totals[0]:.2f}", growth)


def startup():
    nkic = Path(sys.executable).with_name("nkic")
    check = [nkic, "check", EXAMPLES / "softmax.py", "-a", "x=f32[256,512]", "--no-cache"]
    commands = {
        "`nkic check` of the softmax example": check,
        "importing NumPy and xDSL": [sys.executable, "-c", "import numpy, xdsl.dialects.builtin"],
    }
    print_head("command", "ms")
    for title, command in commands.items():
        seconds = fastest(partial(subprocess.run, command, check=True, capture_output=True), 5)[0]
        print_row(title, f"{seconds * 1e3:.0f}")


PARTS = {part.__name__: part for part in (kernels, calls, scaling, startup)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts):
    for name in parts or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main()
