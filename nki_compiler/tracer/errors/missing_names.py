"""Errors for names that NKI does not have, because they are misspelled, invented or retired."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from nki_compiler.dialects.nki import INSTRUCTIONS, CollectiveInstruction, DevicePrintOp, RankInstruction
from nki_compiler.target import operators
from nki_compiler.target.devices import Ability, first_with
from nki_compiler.tracer.errors.annotating import with_diagnostic
from nki_compiler.tracer.errors.hints import PREFIXES

_RETIRED: Mapping[str, str] = {
    "arange": "index with slices, as in tile[0:128, 0:512], or fill a tile with nisa.iota",
    "mgrid": "index with slices, as in tile[0:128, 0:512], and bound them with min() in the place of a mask",
    "par_dim": "dim 0 of a tile is always the partitions; keep several tiles in a Python list",
    "spmd_dim": "launch with kernel[2], and split the work by nl.program_id()",
    "nc": "launch with kernel[2], and split the work by nl.program_id()",
    "loop_reduce": "allocate a tile before the loop, and add to it with nisa.tensor_tensor",
    "atomic_rmw": "use nisa.dma_copy with dst_rmw_op=nl.add, or nisa.dma_compute",
    "tensor_copy_dynamic_src": "use nisa.tensor_copy with src=tile.ap(..., scalar_offset=index)",
    "tensor_copy_dynamic_dst": "use nisa.tensor_copy with dst=tile.ap(..., scalar_offset=index)",
    "baremetal": "run the kernel with nki.simulate(kernel)(...)",
    "trace": "mark the kernel with @nki.jit",
    "simulate_kernel": "run the kernel with nki.simulate(kernel)(...)",
    "benchmark": "time the kernel with `nkic profile`",
    "profile": "time the kernel with `nkic profile`",
    "compiler": "place tensors with nl.ndarray(..., address=...)",
}
_REMAINDER = "no engine can divide: compute x - y * floor(x * r) with nl's functions, where r is nl.reciprocal(y)"
_REJECTED: Mapping[str, str] = {
    "divide": "no engine can divide: use nisa.reciprocal, then multiply with nisa.tensor_tensor",
    "mod": _REMAINDER,
    "fmod": f"{_REMAINDER}, if x and y have the same sign",
    "dynamic_range": "use nl.fori_loop, or nl.dynamic_range with `--frontend parser`",
}
"""What to suggest in place of the names that exist in `nki.language`, but give an error when they are used."""


def missing_name(module: str, name: str, known: Iterable[str]) -> AttributeError:
    """Return the error for `module.name`, with a suggestion. It is an AttributeError so that `hasattr` works."""
    if name in _RETIRED:
        error = AttributeError(f"{module}.{name} belongs to a retired version of NKI", name=name)
        return with_diagnostic(error, "retired-api", _RETIRED[name])
    error = AttributeError(f"{module} has no attribute {name!r}", name=name)
    return with_diagnostic(
        error, "unknown-name", None if name.startswith("_") else _suggestion(module, name, sorted(known))
    )


def _suggestion(module: str, name: str, known: list[str]) -> str | None:
    if module == "nki.isa" and (help := _instruction_for(name)):
        return help
    if op := INSTRUCTIONS.get(name):
        if issubclass(op, CollectiveInstruction | RankInstruction):
            return f"did you mean nki.collectives.{name}?"
        return f"did you mean {'nl' if op is DevicePrintOp else 'nisa'}.{name}?"
    containing = sorted((other for other in known if name in other.split("_")), key=len)
    nearest = containing[:2] or get_close_matches(name, known, 2) or get_close_matches(name.lower(), known, 1, 0.5)
    if nearest and nearest[0] in _REJECTED:
        return _REJECTED[nearest[0]]
    spellings = [f"{PREFIXES.get(module, module)}.{other}" for other in nearest if other not in _REJECTED]
    return f"did you mean {' or '.join(spellings)}?" if spellings else None


def _instruction_for(name: str) -> str | None:
    """The help text for an operator or a function of `nki.language` that was looked up in `nki.isa`."""
    if name in operators.NO_INSTRUCTION:
        return _REJECTED[name]
    if name in ("power", "invert"):
        return f"call nl.{name} on tiles"
    if name in operators.BINARY | operators.BITWISE:
        since = _since(Ability.MAGNITUDE_OPERATORS) if name in operators.MAGNITUDE else ""
        return f"{since}use nisa.tensor_tensor with op=nl.{name}, or nisa.tensor_scalar with op0=nl.{name}"
    if name in operators.SCALAR_ACTIVATIONS - {"copy"}:
        since = _since(Ability.PARAMETRIC_RELU) if name == "prelu" else ""
        return f"{since}use nisa.activation with op=nl.{name}"
    if name in ("sum", "max", "min"):
        return f"use nisa.tensor_reduce, or nl.{name}"
    if name in ("load", "store"):
        return f"use nisa.dma_copy, or nl.{name}"
    return None


def _since(ability: Ability) -> str:
    return f"from {first_with(ability)} on, "


def retired_package(module: str, name: str) -> AttributeError:
    """Return the error for a name in the retired package `neuronxcc.nki`."""
    imports = "import nki, nki.isa as nisa and nki.language as nl"
    help = f"{imports}; {_RETIRED[name]}" if name in _RETIRED else f"{imports}, and pass each instruction its dst="
    return with_diagnostic(
        AttributeError(f"{module}.{name} belongs to a retired version of NKI", name=name), "retired-api", help
    )
