"""Writes an instruction as a call of its function in the NKI API."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import cache
from importlib import import_module
from typing import Any

from nki_compiler.dialects import nki
from nki_compiler.emitter.syntax import OptionalArgument, Text, call, list_of, literal, refuse
from nki_compiler.tracer import collectives, isa
from nki_compiler.tracer.emission.options import ENUM_OPTIONS, OPERATOR_OPTIONS
from nki_compiler.tracer.language import directives
from nki_compiler.tracer.values.opcodes import Opcode

_LEFT_TO_THE_COMPILER = ("engine", "dge_mode", "is_where")
"""Options that a call may lack. An instruction without such a parameter gives the same bits whatever is chosen."""


@cache
def _functions() -> dict[str, tuple[str, Mapping[str, inspect.Parameter]]]:
    """For each kind of instruction, the qualified name of its function and that function's parameters."""
    modules = [("nisa", import_module(each.name)) for each in pkgutil.iter_modules(isa.__path__, f"{isa.__name__}.")]
    functions = {
        f"{alias}.{kind}": vars(module)[kind]
        for alias, module in (*modules, ("ncc", collectives), ("nl", directives))
        for kind in nki.INSTRUCTIONS.keys() & vars(module).keys()
    }
    return {name.partition(".")[2]: (name, inspect.signature(each).parameters) for name, each in functions.items()}


def instruction_call(op: nki.Instruction, tensors: Mapping[str, list[Text]]) -> Text:
    """The call of an instruction, given the source of its tensor operands by role. Defaults are left out.

    The first half of a split collective is called with the tensors of its trigger.
    """
    if op.kind() not in _functions():
        refuse(op.site, op.name)
    function, parameters = _functions()[op.kind()]
    for name in op.signature().unusual_options(op.form).keys() - parameters.keys() - {*_LEFT_TO_THE_COMPILER}:
        refuse(op.site, f"the option {name} of {op.kind()}")
    return call(function, _arguments(op, parameters, tensors))


def _arguments(
    op: nki.Instruction, parameters: Mapping[str, inspect.Parameter], tensors: Mapping[str, list[Text]]
) -> Iterator[Text]:
    declared = (nki.TRIGGERS[type(op)] if isinstance(op, nki.PrepareInstruction) else op).signature().operands
    options = {**op.form.options, "name": op.get("name")}
    for name, parameter in parameters.items():
        if isinstance(op, nki.RingInstruction) and name in tensors:
            yield (f"{name}=", *list_of(list_of([channel]) for channel in tensors[name]))
        elif name in declared and declared[name].repeated:
            yield (f"{name}=", *list_of(tensors.get(name, ())))
        elif name in tensors:
            yield (f"{name}=", *tensors[name][0])
        elif type(options.get(name)) is type(parameter.default) is int:
            yield (OptionalArgument(name, options[name], parameter.default),)
        elif name in options and not _is_default(options[name], parameter.default):
            yield (f"{name}=", *_option_text(name, options[name]))


def _is_default(value: Any, default: Any) -> bool:
    """Numbers are compared by `repr`, which tells 1 from 1.0 and 0.0 from -0.0."""
    plain = default.name if isinstance(default, Enum | Opcode) else default
    return repr(value) == repr(plain) or (plain is None and value == ())


def _option_text(name: str, value: Any) -> Text:
    if name == "replica_group":
        return (f"ncc.ReplicaGroup({[list(ranks) for ranks in value]})",)
    if value is not None and name in ENUM_OPTIONS:
        return (f"nisa.{ENUM_OPTIONS[name].__name__}.{value}",)
    if value is not None and name in OPERATOR_OPTIONS:
        return (f"nl.{value}",)
    return literal(value)
