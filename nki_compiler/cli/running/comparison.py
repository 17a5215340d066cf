"""Compares a kernel's results with expected ones."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from nki_compiler.api.arrays import Array
from nki_compiler.api.program import Program
from nki_compiler.diagnostics import Diagnostic, Site, diagnose

_SHOWN = 5
_RTOL = {"float32": 1e-4, "tfloat32": 2e-3, "float16": 4e-3, "bfloat16": 2e-2}
_RTOL_OF_FLOAT8 = 0.13


class Tolerance(NamedTuple):
    """A relative and an absolute tolerance. None selects the default for the dtypes."""

    rtol: float | None = None
    atol: float | None = None


def differences(
    actual: Mapping[str, Array],
    expected: Iterable[Array],
    program: Program,
    tolerance: Tolerance,
    other: str,
    site: Site,
) -> list[Diagnostic]:
    """Return a diagnostic for each result that differs. `other` names the source of the expected results."""
    expected = list(expected)
    if len(expected) != len(actual):
        message = f"the kernel gives {len(actual)} results ({', '.join(actual)}), and {other} {len(expected)}"
        return [diagnose("wrong-result", site, message, help="return the same tensors from both")]
    # The default tolerance follows the narrowest float among the inputs, which limits the results' precision.
    dtypes = [spec.dtype for spec in program.arguments.values()]
    found = (
        _difference(*pair, wanted, dtypes, tolerance, other, site) for pair, wanted in zip(actual.items(), expected)
    )
    return [each for each in found if each is not None]


def _difference(
    name: str, actual: Array, expected: Array, dtypes: list[str], tolerance: Tolerance, other: str, site: Site
) -> Diagnostic | None:
    if actual.shape != expected.shape or expected.dtype.kind in "OSUc":
        message = f"`{name}` has the shape {actual.shape}, and {other} gives {expected.dtype} of {expected.shape}"
        return diagnose("wrong-result", site, message, help="return the same shape from both")
    got, wanted = actual.astype(np.float64), expected.astype(np.float64)
    is_exact = actual.dtype.kind in "iub"
    rtol, atol = tolerance
    with np.errstate(all="ignore"):
        if rtol is None:
            floats = [each for each in (*dtypes, actual.dtype.name) if "float" in each]
            rtol = 0.0 if is_exact else max(_RTOL.get(each, _RTOL_OF_FLOAT8) for each in floats)
        if atol is None:  # cancellation leaves the error of the terms, so scale by a typical element
            finite = np.abs(wanted[np.isfinite(wanted) & (wanted != 0)])
            atol = rtol * float(np.median(finite)) if finite.size else 0.0
        if is_exact and not rtol and not atol:
            wrong = np.asarray(actual != expected)
        else:
            wrong = ~np.isclose(got, wanted, rtol, atol, equal_nan=True)
        if not wrong.any():
            return None
        places = np.argwhere(wrong)
        errors = np.nan_to_num(np.abs(got - wanted)[wrong], nan=np.inf, posinf=np.inf)
    box = ", ".join(f"{low}:{high + 1}" for low, high in zip(places.min(axis=0), places.max(axis=0)))
    worst = [tuple(places[index].tolist()) for index in np.argsort(-errors, kind="stable")[:_SHOWN]]
    lines = [f"{name}{list(place)} is {actual[place]!s}, expected {expected[place]!s}" for place in worst]
    message = f"`{name}` differs from {other} in {len(places):,} of {actual.size:,} elements, all within [{box}]"
    notes = ["\n".join(["the largest differences:", *lines]), f"compared with rtol {rtol:g} and atol {atol:.3g}"]
    return diagnose("wrong-result", site, message, notes=notes)
