"""`assert_preserved`, a differential test that a pass keeps a kernel's results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from nki_compiler.api.arrays import Array
from nki_compiler.api.compiling import compile
from nki_compiler.api.errors import UsageError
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
    rtol: float = 0.0,
    atol: float = 0.0,
    require_change: bool = False,
    **options: Any,
) -> Program:
    """Raise AssertionError unless the kernel gives the same results with the pass at this stage as without it.

    The expected results come from the reference interpreter, without the pass. The program with the pass must be free
    of races, and its results and arguments must match in a run without a seed and under each seed. By default they
    must match bit for bit. With `rtol` or `atol`, a float may be off by atol + rtol * |expected|; integers must still
    be equal. With `require_change`, a pass that leaves the module as it was fails too.

    `options` go to `compile`, and the caller's arrays do not change. Returns the program compiled with the pass.
    """
    if not (rtol >= 0 and atol >= 0):
        raise UsageError(f"rtol and atol must be 0 or more, not {rtol!r} and {atol!r}")
    passes = options.pop("passes", ())
    original = compile(kernel, *args, kwargs=kwargs, passes=passes, **options)
    plugin = _requiring_change(transform, stage) if require_change else transform
    changed = compile(kernel, *args, kwargs=kwargs, passes=[*passes, (stage, plugin)], **options)
    if findings := check_trn(changed.module, changed.allowed):
        raise CompileError(findings)
    expected = original.effects(*args, kwargs=kwargs, backend="reference")
    for seed in (None, *seeds):
        how = f"after {transform.name}" + ("" if seed is None else f", under seed {seed}")
        actual = changed.effects(*args, kwargs=kwargs, seed=seed)
        if actual.keys() != expected.keys():
            raise AssertionError(f"{how} the kernel has {', '.join(actual)}, not {', '.join(expected)}")
        for name, array in expected.items():
            if difference := _difference(array, actual[name], rtol, atol):
                raise AssertionError(f"{name} differs {how}: {difference}")
    return changed


def _requiring_change(transform: ModulePass, stage: str) -> ModulePass:
    """Wrap a pass so that it raises AssertionError if it leaves the module unchanged."""

    class RequiringChange(ModulePass):
        name = transform.name

        def apply(self, ctx: Context, op: ModuleOp) -> None:
            before = op.clone()
            transform.apply(ctx, op)
            if op.is_structurally_equivalent(before):
                raise AssertionError(f"the pass {self.name} changed nothing at the stage {stage}")

    return RequiringChange()


def _difference(expected: Array, actual: Array, rtol: float, atol: float) -> str | None:
    """Describe how two arrays differ, or return None if they match."""
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return f"it is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if (rtol or atol) and "float" in expected.dtype.name:
        matches = np.isclose(actual.astype(np.float64), expected.astype(np.float64), rtol, atol, equal_nan=True)
    else:
        bits = f"u{expected.itemsize}"
        matches = expected.view(bits) == actual.view(bits)
    wrong = np.argwhere(~matches)
    if not len(wrong):
        return None
    first = tuple(wrong[0].tolist())
    return f"{len(wrong)} of {expected.size} elements, first at {list(first)}: {actual[first]}, not {expected[first]}"
