"""The float32 accumulator that Scalar and Vector keep for each partition."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from nki_compiler.backends.semantics.operands import Views, reader, writer
from nki_compiler.backends.semantics.operators import IDENTITIES, fold, stage
from nki_compiler.backends.semantics.state import Array, CoreState
from nki_compiler.target.forms import Form

FOLDING_COMMANDS = ("reduce", "reset_reduce", "load_reduce")


def command_of(form: Form) -> str:
    """The `reduce_cmd` of a form. `activation_reduce` has no such option, and always resets the accumulators."""
    command: str = form.options.get("reduce_cmd", "reset_reduce")
    return command


def lanes_of(form: Form) -> slice:
    """The active lanes: the physical partitions of the instruction's data operand, or else of its first operand."""
    sources = [access for role, access in form.operands() if role in ("data", "src", "on_true_tile", "on_true")]
    access = sources[0] if sources else form.accesses[0]
    return slice(access.partition, access.partition + access.partitions)


def accumulator_initializer(
    form: Form, operator: str, initial: str = "reduce_init"
) -> Callable[[CoreState, Views], Array]:
    """A function that resets or loads the accumulators as `reduce_cmd` says, and returns them as a (P, 1) view."""
    engine, lanes, command = form.engine, lanes_of(form), command_of(form)
    identity = IDENTITIES[operator]
    load = reader(form, initial) if command == "load_reduce" and initial in form.options else None

    def start(state: CoreState, views: Views) -> Array:
        accumulators = state.accumulators[engine][lanes]
        if load is not None:
            accumulators[...] = load(views)
        elif command not in ("idle", "reduce"):
            accumulators[...] = identity
        return accumulators

    return start


def epilogue(form: Form) -> Callable[[CoreState, Views, Array], None]:
    """A function that folds float32 results into the accumulators, and then writes `dst` and `reduce_res`."""
    write, command = writer(form), command_of(form)
    read_out = writer(form, "reduce_res") if "reduce_res" in form.roles else None
    if command == "idle" and read_out is None:
        return lambda state, views, values: write(views, values)
    operator = form.options.get("reduce_op") or "add"
    start, combine = accumulator_initializer(form, operator), stage(operator)
    negate = form.options.get("reduce_res_negate", False)

    def finish(state: CoreState, views: Views, values: Array) -> None:
        accumulators = start(state, views)
        if command in FOLDING_COMMANDS and values.size:
            accumulators[...] = combine(accumulators, fold(operator, values))
        write(views, values)
        if read_out is not None:
            read_out(views, np.negative(accumulators) if negate else accumulators)

    return finish
