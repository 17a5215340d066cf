"""Compares a kernel's results with expected ones, in chunks, so that it needs little memory of its own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from nki_compiler.api.arrays import Array
from nki_compiler.cli.cases.case import Case
from nki_compiler.cli.running.blame import Blame
from nki_compiler.diagnostics import Diagnostic, Site, diagnose
from nki_compiler.tracer.arguments import TensorSpec

_SHOWN = 5
_RTOL = {"float32": 1e-4, "tfloat32": 2e-3, "float16": 4e-3, "bfloat16": 2e-2}
_RTOL_OF_FLOAT8 = 0.13
_CHUNK = 1 << 16
_MEDIAN_SAMPLE = 1 << 20


class Tolerance(NamedTuple):
    """A relative and an absolute tolerance. None selects the default for the dtypes."""

    rtol: float | None = None
    atol: float | None = None

    def over(self, case: Case) -> Tolerance:
        """This tolerance, with each value that is None taken from the case."""
        return Tolerance(case.rtol if self.rtol is None else self.rtol, case.atol if self.atol is None else self.atol)


def differences(
    actual: Mapping[str, Array],
    expected: Iterable[Array],
    inputs: Mapping[str, TensorSpec],
    tolerance: Tolerance,
    other: str,
    site: Site,
    blame: Blame | None = None,
) -> list[Diagnostic]:
    """Return a diagnostic for each result that differs.

    `inputs` are the program's tensor arguments, and `other` names the source of the expected results. With `blame`, a
    diagnostic is at the line that wrote the most wrong elements, and otherwise at `site`.
    """
    expected = list(expected)
    if len(expected) != len(actual):
        message = f"the kernel gives {len(actual)} results ({', '.join(actual)}), and {other} {len(expected)}"
        return [diagnose("wrong-result", site, message, help="return the same tensors from both")]
    # The default tolerance follows the narrowest float among the inputs, which limits the results' precision.
    dtypes = {spec.dtype for spec in inputs.values()}
    with np.errstate(all="ignore"):
        found = [
            _difference(*pair, wanted, dtypes, tolerance, other, site, blame)
            for pair, wanted in zip(actual.items(), expected)
        ]
    return [each for each in found if each is not None]


def _difference(
    name: str,
    actual: Array,
    expected: Array,
    dtypes: set[str],
    tolerance: Tolerance,
    other: str,
    site: Site,
    blame: Blame | None,
) -> Diagnostic | None:
    if actual.shape != expected.shape or not np.can_cast(expected.dtype, np.float64, "same_kind"):
        message = f"`{name}` has the shape {actual.shape}, and {other} gives {expected.dtype} of {expected.shape}"
        return diagnose("wrong-result", site, message, help="return the same shape from both")
    is_integer = actual.dtype.kind in "iub"
    rtol, atol = tolerance
    if rtol is None:
        floats = [each for each in (*dtypes, actual.dtype.name) if "float" in each]
        rtol = 0.0 if is_integer else max(_RTOL.get(each, _RTOL_OF_FLOAT8) for each in floats)
    if atol is None:  # cancellation leaves the error of the terms, so scale by a typical element
        atol = rtol * _median_magnitude(expected) if rtol else 0.0
    mismatches = _Mismatches(actual.shape or (1,))
    is_wrong = np.zeros(actual.size if blame else 0, bool)  # its pages take no memory until they are written
    for index, (ours, theirs) in enumerate(zip(_chunks(actual), _chunks(expected))):
        got, wanted = ours.astype(np.float64), theirs.astype(np.float64)
        is_exact = is_integer and not rtol and not atol  # float64 would round large integers
        wrong = ours != theirs if is_exact else ~np.isclose(got, wanted, rtol, atol, equal_nan=True)
        if wrong.any():
            mismatches.add(index * _CHUNK + np.flatnonzero(wrong), np.abs(got - wanted)[wrong])
            if blame:
                is_wrong[index * _CHUNK :][: len(wrong)] = wrong
    if not mismatches.count:
        return None
    box = ", ".join(f"{low}:{high + 1}" for low, high in mismatches.box[: actual.ndim])
    worst = [tuple(map(int, np.unravel_index(position, actual.shape))) for position in mismatches.worst]
    lines = [f"{name}{list(place)} is {actual[place]!s}, expected {expected[place]!s}" for place in worst]
    message = f"`{name}` differs from {other} in {mismatches.count:,} of {actual.size:,} elements, all within [{box}]"
    notes = ["\n".join(["the largest differences:", *lines]), f"compared with rtol {rtol:g} and atol {atol:.3g}"]
    if writers := blame and blame.writers(name, is_wrong.reshape(actual.shape)):
        site = writers.site or site
        notes.insert(1, writers.note)
    return diagnose("wrong-result", site, message, notes=notes)


class _Mismatches:
    """A running summary of the elements that differ: their count, their bounding box and the worst few."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self.count = 0
        self.box = [(extent, 0) for extent in shape]
        """The lowest and the highest index along each axis."""
        self.worst: Array = np.zeros(0, np.intp)
        """The flat positions of the largest errors, largest first."""
        self._errors: Array = np.zeros(0)

    def add(self, positions: Array, errors: Array) -> None:
        self.count += len(positions)
        axes = zip(self.box, np.unravel_index(positions, self._shape))
        self.box = [(min(low, indices.min()), max(high, indices.max())) for (low, high), indices in axes]
        errors = np.concatenate([self._errors, np.nan_to_num(errors, nan=np.inf, posinf=np.inf)])
        order = np.argsort(-errors, kind="stable")[:_SHOWN]
        self.worst, self._errors = np.concatenate([self.worst, positions])[order], errors[order]


def _chunks(array: Array) -> Iterator[Array]:
    """The array's elements in row-major order, `_CHUNK` at a time."""
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    return (flat[start : start + _CHUNK] for start in range(0, array.size, _CHUNK))


def _median_magnitude(array: Array) -> float:
    """The median magnitude of the finite elements that are not zero. That of a large array is from a random sample."""
    share, generator, samples = _MEDIAN_SAMPLE / array.size, np.random.default_rng(0), []
    for chunk in _chunks(array):
        values = chunk.astype(np.float64)
        values = np.abs(values[np.isfinite(values) & (values != 0)])
        samples.append(values if share >= 1 else generator.choice(values, int(np.ceil(share * len(values)))))
    sample = np.concatenate(samples)
    return float(np.median(sample, overwrite_input=True)) if sample.size else 0.0
