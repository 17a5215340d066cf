"""Carries the tags of one instruction's inputs to its outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nki_compiler.backends.memory import Array
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.sanitizer import rules
from nki_compiler.backends.sanitizer.report import CLEAN, Moment, Origin, Reporter
from nki_compiler.backends.sanitizer.shadow import repeated
from nki_compiler.backends.sanitizer.tensors import Tracked
from nki_compiler.backends.semantics import CoreState, function_for
from nki_compiler.backends.semantics.casts import unsigned
from nki_compiler.backends.semantics.state import LANES
from nki_compiler.diagnostics import Site
from nki_compiler.target.dtypes import DType
from nki_compiler.target.forms import Access, Form


class Write(NamedTuple):
    """What an instruction does to the tags of one output."""

    operand: int
    words: Array | None
    """None if all is defined."""
    mask: Array | None


def element_tags(words: Array) -> Array:
    """From the tags of each element's bytes to the largest of them."""
    while words.itemsize > 1:
        half = np.dtype(f"u{words.itemsize // 2}")
        words = np.maximum(words.astype(half), (words >> 8 * half.itemsize).astype(half))
    return np.asarray(words)


def words_of(tags: Array, dtype: DType) -> Array:
    return np.asarray(tags.astype(unsigned(dtype)) * repeated(1, dtype))


def moves_bits(form: Form) -> bool:
    """Whether an instruction only moves its source's bits to `dst`, so that it can move their tags as well."""
    if form.kind == "dma_transpose":
        return True
    copies = form.kind == "dma_copy" or (form.kind == "tensor_copy" and form.engine != "scalar")
    return copies and form["dst"].dtype is form["src"].dtype and not rules.reads_outputs(form)


def read_operands(form: Form) -> tuple[int, ...]:
    return tuple(index for index, written in enumerate(form.written) if not written or rules.reads_outputs(form))


class Flow:
    """Also keeps the tags of the accumulators and generators."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._hidden: dict[tuple[int, str, str], Array] = {}
        self._unused_state = CoreState()

    def writes(self, execution: Execution, operands: Sequence[Tracked], moment: Moment) -> list[Write]:
        """What an instruction that is about to run will leave in its outputs."""
        form, places, mask = execution.form, execution.places, execution.mask
        undefined = [index for index in read_operands(form) if not operands[index].is_clean(places[index])]
        outputs = [index for index, written in enumerate(form.written) if written]
        if not undefined and rules.defines_outputs(form) and not rules.accumulates(form):
            return [Write(index, None, mask) for index in outputs]
        words = {index: operands[index].load(places[index], self._reporter, moment) for index in undefined}
        if moves_bits(form):
            return [Write(0, self._moved(form, words), mask)]
        inputs = [_rows_of(words.get(index), access) for index, access in enumerate(form.accesses)]
        hidden = partial(self._hidden_tags, moment.core, form.engine)
        tags = rules.Tags(form, execution.load(), inputs, hidden, self._spoiler(moment.site))
        rules.propagate(tags)
        return [_write(tags, index, mask) for index in outputs]

    def accumulate_defined(self, core: int, form: Form, site: Site) -> bool:
        """The short way for an instruction with defined inputs. False if it reads out an undefined accumulator."""
        return rules.accumulate_defined(form, partial(self._hidden_tags, core, form.engine), self._spoiler(site))

    def _moved(self, form: Form, words: dict[int, Array]) -> Array:
        arrays = [
            words[index] if index in words else np.zeros(access.shape, unsigned(access.dtype))
            for index, access in enumerate(form.accesses)
        ]
        views = [array.view(access.dtype.numpy) for array, access in zip(arrays, form.accesses)]
        function_for(form)(self._unused_state, *views)
        return arrays[0]

    def _hidden_tags(self, core: int, engine: str, name: str) -> Array:
        if (core, engine, name) not in self._hidden:
            origin = Origin(f"the accumulator of the {engine} engine, which nothing had reset")
            tag = self._reporter.tag(origin, lambda: origin) if name == "accumulator" else CLEAN
            self._hidden[core, engine, name] = np.full((LANES, 1), tag, np.uint8)
        return self._hidden[core, engine, name]

    def _spoiler(self, site: Site) -> Callable[[], int]:
        def origin() -> Origin:
            return Origin(f"the accumulator of the vector engine, which `reduce_cmd.idle` spoilt at {site}")

        return lambda: self._reporter.tag(("idle", site), origin)


def _rows_of(words: Array | None, access: Access) -> Array:
    rows = (access.partitions, access.free_size)
    return np.zeros(rows, np.uint8) if words is None else element_tags(words).reshape(rows)


def _write(tags: rules.Tags, operand: int, mask: Array | None) -> Write:
    role, access = tags.form.roles[operand], tags.form.accesses[operand]

    def spread(rows: Array) -> Array:
        return np.broadcast_to(rows, (access.partitions, access.free_size)).reshape(access.shape)

    result = tags.outputs[role]
    words = words_of(spread(result), access.dtype) if result.any() else None
    return Write(operand, words, spread(tags.written[role]) if role in tags.written else mask)
