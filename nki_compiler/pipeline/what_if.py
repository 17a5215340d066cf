"""Changes that a user could make to a kernel, made to its `nki` module so that their effect can be timed.

Each function changes a module in place and gives the ops that it changed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import cycle
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from nki_compiler.diagnostics import Site
from nki_compiler.dialects import nki
from nki_compiler.dialects.attributes import NumberAttr
from nki_compiler.dialects.building import all_ops_of, operands_of, ops_of
from nki_compiler.dialects.module import device_of
from nki_compiler.dialects.nki.types import buffer_of
from nki_compiler.passes.analysis.engines import obstacles
from nki_compiler.target.forms import Form

_UNROLL_FACTORS = range(8, 1, -1)
_EDGES = frozenset({"label", "after", "follows"})


def _ops(module: ModuleOp) -> list[Any]:
    return all_ops_of(module.body.block)


def _instructions(module: ModuleOp) -> list[nki.Instruction]:
    return nki.instructions_of(module.body.block)


def _reform(module: ModuleOp, choices: Callable[[Form], list[Form]]) -> list[Any]:
    """Give the instructions of each form the forms that `choices` lists for it, in turn."""
    turns: dict[Form, Iterator[Form]] = {}
    changed = []
    for op in _instructions(module):
        form = op.form
        if form not in turns:
            turns[form] = cycle(choices(form) or [form])
        if (chosen := next(turns[form])) is not form:
            op.form = chosen
            changed.append(op)
    return changed


def static_descriptors(module: ModuleOp) -> list[Any]:
    def choices(form: Form) -> list[Form]:
        possible = (nki.DmaCopyOp.matches(form) or nki.DmaTransposeOp.matches(form)) and form.is_static
        return [form.with_options(dge_mode="none", engine="unknown")] if possible else []

    return _reform(module, choices)


def hardware_descriptors(module: ModuleOp) -> list[Any]:
    """Issue plain copies from Sync and from Scalar in turn, one for each block of descriptor hardware."""

    def choices(form: Form) -> list[Form]:
        if not nki.DmaCopyOp.matches(form) or form.roles != ("dst", "src") or form.options["dst_rmw_op"]:
            return []
        possible = form["dst"].dtype is form["src"].dtype and form.queue != "static"
        return [form.with_options(dge_mode="hwdge", engine=engine) for engine in ("sync", "scalar") if possible]

    return _reform(module, choices)


def other_engine(
    module: ModuleOp, op_class: type[nki.Instruction], source: str, target: str, *, alternate: bool
) -> list[Any]:
    """Move the instructions of one kind, or every other one of them, from one engine to another."""
    device = device_of(module)

    def choices(form: Form) -> list[Form]:
        if not op_class.matches(form) or form.engine != source or obstacles(form, target, device):
            return []
        return [form.with_options(engine=target), *[form] * alternate]

    return _reform(module, choices)


def repeated_loads(module: ModuleOp) -> dict[Any, Any]:
    """For each load that fills a new tile with what an earlier one of its block still holds, that earlier load."""
    writes = Counter(b for op in _instructions(module) for b, written in zip(op.buffers, op.form.written) if written)
    first: dict[object, Any] = {}
    repeats = {}
    for op in _instructions(module):
        form = op.form
        is_plain_copy = nki.DmaCopyOp.matches(form) and form.is_static and not form.options["dst_rmw_op"]
        if not is_plain_copy or _EDGES & op.properties.keys():
            continue
        tile, source = operands_of(op)
        fresh = type(tile.owner) is nki.AllocOp and tile.owner.get("pinned") is None and writes[tile] == 1
        if fresh and buffer_of(tile).on_chip and type(source.owner) is nki.ArgumentOp and not writes[source]:
            earlier = first.setdefault((op.parent, source, form, op.offsets, buffer_of(tile)), op)
            if earlier is not op:
                repeats[op] = earlier
    return repeats


def load_once(module: ModuleOp, sites: Collection[Site]) -> list[Any]:
    """Drop the repeated loads of these lines, and read the tile of the first load in their place."""
    dropped = []
    for op, earlier in repeated_loads(module).items():
        if op.site in sites:
            tile: Any = operands_of(op)[0]
            op.parent.erase_op(op)
            tile.replace_all_uses_with(operands_of(earlier)[0])
            tile.owner.parent.erase_op(tile.owner)
            dropped.append(op)
    return dropped


def _unroll_factor(loop: nki.ForOp) -> int | None:
    bounds = [bound.owner.value for bound in operands_of(loop) if isinstance(bound.owner, nki.ConstantOp)]
    if len(bounds) < 2 or any(op.regions or _EDGES & op.properties.keys() for op in ops_of(loop.block)):
        return None
    trips = len(range(bounds[0], bounds[1], loop.step))
    return next((factor for factor in _UNROLL_FACTORS if trips and trips % factor == 0), None)


def unroll_loops(module: ModuleOp) -> list[Any]:
    """Unroll each innermost loop of constant bounds by the largest factor, up to 8, that divides its trips."""
    unrolled = []
    for loop in _ops(module):
        if type(loop) is nki.ForOp and (factor := _unroll_factor(loop)):
            body, site = ops_of(loop.block), loop.site_attr
            for copy in range(1, factor):
                distance = nki.ConstantOp.new(copy * loop.step, loop.variable.type, site)
                index = nki.AddOp.new(loop.variable, distance.results[0], site)
                values: dict[SSAValue, SSAValue] = {loop.variable: index.results[0]}
                loop.block.add_ops([distance, index, *(op.clone(values) for op in body)])
            loop.properties["step"] = NumberAttr.of(factor * loop.step)
            unrolled.append(loop)
    return unrolled
