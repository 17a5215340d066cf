"""A kernel's results: their names, and how they differ from expected ones."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from nki_compiler.api.program import Program
from nki_compiler.cli.subjects import Arguments
from nki_compiler.diagnostics import Diagnostic, Site, diagnose
from nki_compiler.target.dtypes import dtype_named
from nki_compiler.tracer.arguments import TensorSpec
from nki_compiler.tracer.objects import map_leaves

Array = np.ndarray[Any, Any]

_SHOWN = 5
_RTOL = {"float32": 1e-4, "tfloat32": 2e-3, "float16": 4e-3, "bfloat16": 2e-2}
_RTOL_OF_FLOAT8 = 0.13


class Tolerance(NamedTuple):
    """None stands for the default of the dtypes."""

    rtol: float | None = None
    atol: float | None = None


def arrays_in(value: object, name: str = "result") -> dict[str, Array]:
    """The tensors in a value, each by the way to it, such as `result[0]`."""
    found: dict[str, Array] = {}
    map_leaves(value, _is_tensor, lambda path, leaf: found.setdefault(path, _as_array(leaf)), name)
    return found


def copy_of(arguments: Arguments) -> Arguments:
    """The arguments with NumPy copies of their tensors."""
    copy: Arguments = map_leaves(arguments, _is_argument, lambda _, leaf: np.array(_as_array(leaf)))
    return copy


def named_tensors(arguments: Arguments, program: Program) -> dict[str, Any]:
    """The tensors and TensorSpecs among the arguments, by the names that the program has for them."""
    found: list[Any] = []
    map_leaves(
        arguments, lambda leaf: _is_argument(leaf) or type(leaf) is TensorSpec, lambda _, leaf: found.append(leaf)
    )
    return dict(zip(program.arguments, found))


def tensors_of(arguments: Arguments, program: Program) -> dict[str, Array]:
    return {name: _as_array(tensor) for name, tensor in named_tensors(arguments, program).items()}


def _is_tensor(value: object) -> bool:
    return hasattr(type(value), "__array__")


def _is_argument(value: object) -> bool:
    return _is_tensor(value) and not isinstance(value, np.generic)


def _as_array(tensor: Any) -> Array:
    if type(tensor).__module__.startswith("torch"):
        tensor = tensor.detach().cpu()
        if (name := str(tensor.dtype).removeprefix("torch.")).startswith(("bfloat", "float8")):
            return np.asarray(tensor.float()).astype(dtype_named(name).numpy)
    return np.asarray(tensor)


def differences(
    actual: Mapping[str, Array],
    expected: Iterable[Array],
    program: Program,
    tolerance: Tolerance,
    other: str,
    site: Site,
) -> list[Diagnostic]:
    """A diagnostic for each result that is not as `other` has it."""
    expected = list(expected)
    if len(expected) != len(actual):
        message = f"the kernel gives {len(actual)} results ({', '.join(actual)}), and {other} {len(expected)}"
        return [diagnose("wrong-result", site, message, help="return the same tensors from both")]
    # Results are no more exact than the narrowest float that went into them.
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
        if atol is None:  # a sum that cancels keeps the error of its terms, so allow for a typical element's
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


def run_for_results(program: Program, arguments: Arguments, **how: Any) -> tuple[dict[str, Array], dict[str, Array]]:
    """Run a program. Gives the tensors that it returns, and the arguments that it writes."""
    returned = arrays_in(program.run(*arguments.args, kwargs=arguments.kwargs, **how))
    tensors = tensors_of(arguments, program)
    return returned, {name: tensors[name] for name in tensors if name in program.written_arguments}
