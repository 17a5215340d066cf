"""Run many generated kernels through every route of the compiler, and shrink those that fail.

python tools/fuzz.py --count 10000 --jobs 2
python tools/fuzz.py --replay fuzz-failures/seed-0-kernel-17.py
"""

import gc
import hashlib
import random
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))  # the generator is the package tests/fuzz

from fuzz.compare import Failure, failure_of
from fuzz.mutations import INPUT_KINDS, is_refused, mutants
from fuzz.plans import draw_plans, shrink

BATCH = 50


def run_batch(first, *, count, seed, statements, mutant_count):
    """Run one batch of kernels, from number `first`. Returns their sources' digests, the failures and the CPU time."""
    gc.set_threshold(100_000, 5, 50)  # The caches of forms grow large, and the collector would keep scanning them.
    start, digests, failures = time.process_time(), set(), []
    for number, plan in enumerate(draw_plans(min(BATCH, count - first), seed << 32 | first, statements), first):
        source, name = plan.source(), f"seed-{seed}-kernel-{number}"
        digests.add(hashlib.sha256(source.encode()).digest())
        if failure := failure_of(source):
            failures.append((failure.route, failure.kind, f"{name}.py", plan))
            continue
        for input_kind in INPUT_KINDS if mutant_count else ():
            for index, text in enumerate(mutants(input_kind, source, random.Random(name), mutant_count)):
                if failure := crash_of(input_kind, text):
                    failures.append((failure.route, failure.kind, f"{name}-mutant-{index}.{input_kind}", text))
    return digests, failures, time.process_time() - start


def crash_of(input_kind, text):
    try:
        is_refused(input_kind, text)
    except Failure as failure:
        return failure
    return None


def replayed(path):
    text = path.read_text(encoding="utf-8")
    return crash_of(path.suffix[1:], text) if "-mutant-" in path.name else failure_of(text)


def write_reproducer(case, kind, path, is_first):
    """Write a failing case, a mutant's text or a plan, to a file. The first of its kind is shrunk, and explained."""

    def fails(plan):
        failure = failure_of(plan.source())
        return failure is not None and failure.kind == kind

    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(case, str):
        case = (shrink(case, fails) if is_first else case).source()
    path.write_text(case, encoding="utf-8")
    click.echo(f"{path}: {replayed(path)}\n" if is_first else f"{path}: {kind}")


@click.command(help=__doc__.splitlines()[0], context_settings={"show_default": True})
@click.option("--count", default=1000, type=click.IntRange(1), help="Kernels to run.")
@click.option("--seed", default=0, type=click.IntRange(0), help="The same seed gives the same kernels.")
@click.option("--jobs", "-j", default=1, type=click.IntRange(1), help="Worker processes.")
@click.option("--statements", default=8, type=click.IntRange(3, 200), help="Most top-level statements per kernel.")
@click.option("--mutants", "mutant_count", default=0, type=click.IntRange(0), help="Mutants per kernel and IR text.")
@click.option("--out", default="fuzz-failures", type=click.Path(path_type=Path), help="The folder for failures.")
@click.option("--replay", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Run only this failure.")
def main(count, seed, jobs, statements, mutant_count, out, replay):
    if replay:
        failure = replayed(replay)
        click.echo(failure or "it passes")
        sys.exit(bool(failure))
    work = partial(run_batch, count=count, seed=seed, statements=statements, mutant_count=mutant_count)
    distinct, kinds, seconds, starts = set(), Counter(), 0.0, range(0, count, BATCH)
    with ProcessPoolExecutor(jobs) if jobs > 1 else nullcontext() as pool:
        for first, (digests, failures, spent) in zip(starts, (pool.map if pool else map)(work, starts)):
            distinct |= digests
            seconds += spent
            for route, kind, name, case in failures:
                kinds[route, kind] += 1
                write_reproducer(case, kind, out / name, is_first=kinds[route, kind] == 1)
            click.echo(f"{min(first + BATCH, count)} of {count}, {kinds.total()} failed", err=True)
    for (route, kind), times in kinds.most_common():
        click.echo(f"{times} x {route}: {kind}")
    click.echo(f"{count} kernels, {len(distinct)} distinct, {kinds.total()} failed; {seconds / count:.2f} CPU s each")
    sys.exit(bool(kinds))


if __name__ == "__main__":
    main()
