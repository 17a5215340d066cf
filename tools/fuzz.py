"""Run many generated kernels through every route of the compiler, and shrink those that fail.

python tools/fuzz.py --count 10000 --jobs 2
python tools/fuzz.py --replay fuzz-failures/seed-0-kernel-17.py
"""

import hashlib
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))  # the generator is the package tests/fuzz

from fuzz.compare import failure_of
from fuzz.plans import draw_plans, shrink

BATCH = 50


def run_batch(first, *, count, seed, statements):
    """For each kernel from number `first` on: a digest of its source and, if it fails, how. Then the CPU time."""
    start, outcomes = time.process_time(), []
    for plan in draw_plans(min(BATCH, count - first), seed << 32 | first, statements):
        source = plan.source()
        failure = failure_of(source)
        outcomes.append((hashlib.sha256(source.encode()).digest(), plan, failure and (failure.route, failure.kind)))
    return outcomes, time.process_time() - start


def write_reproducer(plan, kind, path):
    def fails(smaller):
        failure = failure_of(smaller.source())
        return failure is not None and failure.kind == kind

    source = shrink(plan, fails).source()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source, encoding="utf-8")
    click.echo(f"{path}: {failure_of(source)}\n")


@click.command(help=__doc__.splitlines()[0])
@click.option("--count", default=1000, show_default=True, type=click.IntRange(1), help="Kernels to run.")
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0), help="The same seed, the same kernels.")
@click.option("--jobs", "-j", default=1, show_default=True, type=click.IntRange(1), help="Processes.")
@click.option("--statements", default=16, show_default=True, type=click.IntRange(3, 200), help="Most outside loops.")
@click.option(
    "--out", default="fuzz-failures", show_default=True, type=click.Path(path_type=Path), help="For failures."
)
@click.option("--replay", type=click.File(encoding="utf-8"), help="Run one such file, and nothing else.")
def main(count, seed, jobs, statements, out, replay):
    if replay:
        failure = failure_of(replay.read())
        click.echo(failure or "all routes agree")
        sys.exit(bool(failure))
    work = partial(run_batch, count=count, seed=seed, statements=statements)
    digests, failures, done, seconds = set(), Counter(), 0, 0.0
    with ProcessPoolExecutor(jobs) if jobs > 1 else nullcontext() as pool:
        for outcomes, spent in (pool.map if pool else map)(work, range(0, count, BATCH)):
            seconds += spent
            for digest, plan, failure in outcomes:
                digests.add(digest)
                if failure:
                    failures[failure] += 1
                    if failures[failure] == 1:
                        write_reproducer(plan, failure[1], out / f"seed-{seed}-kernel-{done}.py")
                done += 1
            click.echo(f"{done} of {count}, {failures.total()} failed", err=True)
    for (route, kind), times in failures.most_common():
        click.echo(f"{times} x {route}: {kind}")
    click.echo(
        f"{done} kernels, {len(digests)} distinct, {failures.total()} failed; {seconds / done:.2f} s of CPU each"
    )
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
