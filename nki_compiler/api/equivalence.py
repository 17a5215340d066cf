"""Whether a pass keeps a kernel's results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.passes import ModulePass

from nki_compiler.api.compiling import compile
from nki_compiler.api.program import Program
from nki_compiler.diagnostics import CompileError
from nki_compiler.passes.verify_trn import check_trn


def assert_preserved(
    transform: ModulePass,
    kernel: Callable[..., Any],
    /,
    *args: Any,
    stage: str = "verified",
    kwargs: Mapping[str, Any] | None = None,
    seeds: Sequence[int] = (1, 2, 3),
    **options: Any,
) -> Program:
    """Raise AssertionError unless the kernel gives the same bits with the pass at this stage as without.

    The yardstick is the reference interpreter. The program with the pass must be free of races, and must agree in a
    plain run and under each seed, in its results and in the arguments that it writes. The caller's arrays are left
    as they are. `options` go to `compile`. Gives the program with the pass.
    """
    original = compile(kernel, *args, kwargs=kwargs, **options)
    changed = compile(kernel, *args, kwargs=kwargs, passes=[(stage, transform)], **options)
    if findings := check_trn(changed.module):
        raise CompileError(findings)
    expected = original.effects(*args, kwargs=kwargs, backend="reference")
    for seed in (None, *seeds):
        how = f"after {transform.name}" + ("" if seed is None else f", under seed {seed}")
        actual = changed.effects(*args, kwargs=kwargs, seed=seed)
        if actual.keys() != expected.keys():
            raise AssertionError(f"{how} the kernel has {', '.join(actual)}, not {', '.join(expected)}")
        for name, array in expected.items():
            if difference := _difference(array, actual[name]):
                raise AssertionError(f"{name} differs {how}: {difference}")
    return changed


def _difference(expected: np.ndarray[Any, Any], actual: np.ndarray[Any, Any]) -> str | None:
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return f"it is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    bits = f"u{expected.itemsize}"
    wrong = np.argwhere(expected.view(bits) != actual.view(bits))
    if not len(wrong):
        return None
    first = tuple(wrong[0].tolist())
    return f"{len(wrong)} of {expected.size} elements, first at {list(first)}: {actual[first]}, not {expected[first]}"
