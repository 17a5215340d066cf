"""Describes the operands that one element of an instruction's result is computed from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from nki_compiler.backends.memory import Array
from nki_compiler.backends.sanitizer import rules
from nki_compiler.backends.sanitizer.nonfinite import as_floats
from nki_compiler.backends.sanitizer.propagation import read_operands
from nki_compiler.backends.semantics.state import LANES
from nki_compiler.dialects import nki
from nki_compiler.target.forms import Form

_OPERATOR_OPTIONS = ("op0", "op1", "op", "reduce_op", "dst_rmw_op")


def describe_instruction(form: Form) -> str:
    """An instruction's name and its operators."""
    operators = [name for option in _OPERATOR_OPTIONS if (name := form.options.get(option))]
    return f"`{form.kind}`" + (f" ({', '.join(operators)})" if operators else "")


def describe_operands(form: Form, views: Sequence[Array], role: str, element: tuple[int, ...]) -> str:
    """The operands' values for a (partition, position) of the output `role`. `views` are from before the instruction.

    Of an operand that contributes many elements, as in a reduction, it gives the range.
    """
    return ", ".join([*_tiles(form, views, role, element), *_constants(form)])


def _tiles(form: Form, views: Sequence[Array], role: str, element: tuple[int, ...]) -> Iterator[str]:
    """The propagation rules find the extremes: given tags that rank an operand's values, they return the largest."""
    shapes = [(access.partitions, access.free_size) for access in form.accesses]
    for operand in read_operands(form):
        values = as_floats(form, operand, views[operand]).reshape(-1)
        extremes = []
        for order in (np.argsort(-values), np.argsort(values)):
            inputs = [np.zeros(shape, np.uint32) for shape in shapes]
            inputs[operand].reshape(-1)[order] = np.arange(1, len(order) + 1)
            tags = rules.Tags(form, views, inputs, lambda _: np.zeros((LANES, 1), np.uint32), lambda: 0)
            rules.propagate(tags)
            result = tags.outputs[role]
            if rank := int(result[tuple(min(index, extent - 1) for index, extent in zip(element, result.shape))]):
                extremes.append(values[order[rank - 1]])
        if extremes:
            yield f"`{form.roles[operand]}` {describe_range(*extremes)}"


def describe_range(least: float, most: float) -> str:
    return f"is {least:.7g}" if least == most else f"ranges from {least:.7g} to {most:.7g}"


def _constants(form: Form) -> Iterator[str]:
    operands = nki.INSTRUCTIONS[form.kind].signature().operands
    for name, value in form.options.items():
        if type(value) is float or (type(value) is int and name in operands):
            yield f"`{name}` is {value:.7g}"
