"""Propagates definedness tags from one instruction's inputs to its outputs.

Tags are handled in two layouts. "Words" pack the tag of each byte into unsigned integers of an element's size, as
shadow memory does. The rules use one tag per element.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nki_compiler.backends.memory import Array
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.sanitizer import rules
from nki_compiler.backends.sanitizer.report import DEFINED, Instance, Origin, Reporter
from nki_compiler.backends.sanitizer.shadow import repeated
from nki_compiler.backends.sanitizer.tensors import TrackedTensor
from nki_compiler.backends.semantics import CoreState, function_for
from nki_compiler.backends.semantics.casts import unsigned
from nki_compiler.backends.semantics.state import LANES
from nki_compiler.diagnostics import Site
from nki_compiler.dialects import nki
from nki_compiler.target.dtypes import DType
from nki_compiler.target.forms import Access, Form
from nki_compiler.target.overlap import repeats_of

_UNUSED_STATE = CoreState()


class TagWrite(NamedTuple):
    """The tags that an instruction writes to one output."""

    operand: int
    words: Array | None
    """None if all of the output is defined."""
    mask: Array | None


def element_tags(words: Array) -> Array:
    """Convert words to one tag per element: the largest tag of the element's bytes."""
    while words.itemsize > 1:
        half = np.dtype(f"u{words.itemsize // 2}")
        words = np.maximum(words.astype(half), (words >> 8 * half.itemsize).astype(half))
    return np.asarray(words)


def words_of(tags: Array, dtype: DType) -> Array:
    """Convert one tag per element to words."""
    return np.asarray(tags.astype(unsigned(dtype)) * repeated(1, dtype))


def moves_bits(form: Form) -> bool:
    """Whether an instruction only moves its source's bits to `dst`, so that its semantics can move the tags too."""
    if nki.DmaTransposeOp.matches(form):
        return True
    copies = nki.DmaCopyOp.matches(form) or (nki.TensorCopyOp.matches(form) and form.engine != "scalar")
    return copies and form["dst"].dtype is form["src"].dtype and not rules.reads_outputs(form)


def move_tags(form: Form, words: dict[int, Array]) -> Array:
    """The words of `dst` after an instruction that `moves_bits`. An operand that is not in `words` has only zeros."""
    arrays = [
        words[index] if index in words else np.zeros(access.shape, unsigned(access.dtype))
        for index, access in enumerate(form.accesses)
    ]
    views = [array.view(access.dtype.numpy) for array, access in zip(arrays, form.accesses)]
    function_for(form)(_UNUSED_STATE, *views)
    return arrays[0]


def read_operands(form: Form) -> tuple[int, ...]:
    return tuple(index for index, written in enumerate(form.written) if not written or rules.reads_outputs(form))


class TagPropagator:
    """Computes the tags of outputs, and holds the tags of the engines' accumulators and random generators."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._engine_state: dict[tuple[int, str, str], Array] = {}

    def writes(self, execution: Execution, operands: Sequence[TrackedTensor], instance: Instance) -> list[TagWrite]:
        """The tags that an instruction will write to its outputs. Call it before the instruction runs."""
        form, places, mask = execution.form, execution.places, execution.mask
        undefined = [index for index in read_operands(form) if not operands[index].is_defined(places[index])]
        outputs = [index for index, written in enumerate(form.written) if written]
        if not undefined and rules.defines_outputs(form) and not rules.accumulates(form):
            return [TagWrite(index, None, mask) for index in outputs]
        words = {index: operands[index].load(places[index], self._reporter, instance) for index in undefined}
        if moves_bits(form):
            return [TagWrite(0, move_tags(form, words), mask)]
        inputs = [_rows_of(words.get(index), access) for index, access in enumerate(form.accesses)]
        engine_state = partial(self._engine_state_tags, instance.core, form.engine)
        tags = rules.Tags(form, execution.load(), inputs, engine_state, self._clobbered_tag(instance.site))
        rules.propagate(tags)
        return [_write(tags, index, mask) for index in outputs]

    def accumulate_defined(self, core: int, form: Form, site: Site) -> bool:
        """The fast path for defined inputs. Returns False if the instruction reads out an undefined accumulator."""
        return rules.accumulate_defined(
            form, partial(self._engine_state_tags, core, form.engine), self._clobbered_tag(site)
        )

    def _engine_state_tags(self, core: int, engine: str, name: str) -> Array:
        if (core, engine, name) not in self._engine_state:
            origin = Origin(f"the accumulator of the {engine} engine, which nothing had reset")
            tag = self._reporter.tag(origin, lambda: origin) if name == "accumulator" else DEFINED
            self._engine_state[core, engine, name] = np.full((LANES, 1), tag, np.uint8)
        return self._engine_state[core, engine, name]

    def _clobbered_tag(self, site: Site) -> Callable[[], int]:
        def origin() -> Origin:
            return Origin(f"the accumulator of the vector engine, which `reduce_cmd.idle` spoilt at {site}")

        return lambda: self._reporter.tag(("idle", site), origin)


def _rows_of(words: Array | None, access: Access) -> Array:
    rows = (access.partitions, access.free_size)
    return np.zeros(rows, np.uint8) if words is None else element_tags(words).reshape(rows)


def _write(tags: rules.Tags, operand: int, mask: Array | None) -> TagWrite:
    role, access = tags.form.roles[operand], tags.form.accesses[operand]

    def broadcast(rows: Array) -> Array:
        return np.broadcast_to(rows, (access.partitions, access.free_size)).reshape(access.shape)

    result = tags.outputs[role]
    if tags.form.options.get("dst_rmw_op") and (repeats := repeats_of(access)):  # an element sums all its visits
        combined = np.zeros(len(repeats.rounds[0]), np.uint8)
        np.maximum.at(combined, repeats.elements, broadcast(result).reshape(-1))
        result = combined[repeats.elements].reshape(access.partitions, -1)
    words = words_of(broadcast(result), access.dtype) if result.any() else None
    return TagWrite(operand, words, broadcast(tags.written[role]) if role in tags.written else mask)
