"""Record one instruction. This is the tracer's hot path: a form is made once, and then found by its arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, SSAValue

from nki_compiler.dialects.attributes import NumbersAttr, form_attribute
from nki_compiler.dialects.building import new_op
from nki_compiler.dialects.nki import Instruction, RegisterLoadOp
from nki_compiler.target.forms import INDEX_SUFFIX, Access, Form
from nki_compiler.tracer.context.recorder import Recorder, current
from nki_compiler.tracer.emission.options import option_value, plain
from nki_compiler.tracer.emission.ordering import NkiInstruction, annotate
from nki_compiler.tracer.errors.annotating import with_diagnostic
from nki_compiler.tracer.values.enums import Choice
from nki_compiler.tracer.values.opcodes import Opcode
from nki_compiler.tracer.values.scalars import value_now
from nki_compiler.tracer.views.view import View, new_view

_OWN_KEYS = frozenset({type(None), bool, *Choice.__subclasses__()})
"""Types whose values equal no value of another type. A number is not among them: 1 == 1.0, and 0.0 == -0.0."""


class Tensors(tuple[Any, ...]):
    """The argument of a parameter that takes several tensors."""


def emit(cls: type[Instruction], name: str | None, /, **arguments: Any) -> NkiInstruction:
    """Record an instruction. Its tensors must be given in the order of its signature."""
    return NkiInstruction(record(cls, name, arguments))


def record(
    cls: type[Instruction],
    name: str | None,
    arguments: dict[str, Any],
    result_type: Attribute | None = None,
    stored: SSAValue | None = None,
) -> Instruction:
    recorder = current()
    key: list[object] = [cls]
    tensors: list[View] = []
    for value in arguments.values():
        if (kind := type(value)) in _OWN_KEYS:
            key.append(value)
        elif isinstance(value, View) and value.runtime is None and (storage := value.storage).owner is recorder:
            if storage.folded is not None:
                (value,) = _operands(value, recorder)
            key.append(value.access)
            tensors.append(value)
        elif kind is float or kind is int:
            key.append(repr(value))
        elif isinstance(value, Opcode):
            key.append(value)
        elif isinstance(value, View | Tensors):
            operands = [operand for tensor in _each(value) for operand in _operands(tensor, recorder)]
            key.append(tuple(operand.access for operand in operands))
            tensors += operands
        else:
            key.append((repr(plain(value)),))
    form = recorder.forms.get(lookup := tuple(key))
    if form is None:
        form = recorder.forms[lookup] = _new_form(cls, arguments, recorder)
    values, starts = [], []
    for tensor in tensors:
        values.append(tensor.storage.value)
        starts.append(tensor.start)
    if form.scalar_count:
        values += [scalar for tensor in tensors for scalar in _scalars(tensor)]
    if stored is not None:
        values.append(stored)
    properties = {"form": form_attribute(form), "offsets": NumbersAttr.of(tuple(starts)), "site": recorder.site()}
    op = new_op(cls, properties, values, result_type)
    if name or recorder.regions or recorder.in_order is not None:
        annotate(op, name, recorder)
    recorder.add(op)
    return op


def _each(value: View | Tensors) -> Sequence[View]:
    return value if isinstance(value, Tensors) else (value,)


def _operands(tensor: View, recorder: Recorder) -> list[View]:
    """A tensor in its physical place, followed by its index tile if it has one."""
    if tensor.storage.owner is not recorder:
        raise with_diagnostic(ValueError(f"{tensor.describe()} was not made by this run of the kernel"), "stale-value")
    operands = [new_view(View, *tensor.storage.placed(tensor.access, tensor.start), tensor.runtime)]
    if tensor.runtime is not None and tensor.access.has_index_tile:
        assert isinstance(tensor.runtime.source, View)
        operands += _operands(tensor.runtime.source, recorder)
    return operands


def _new_form(cls: type[Instruction], arguments: dict[str, Any], recorder: Recorder) -> Form:
    signature = cls.signature()
    accesses: list[tuple[str, Access]] = []
    options = {}
    for role, value in arguments.items():
        if role in signature.operands and isinstance(value, View | Tensors):
            for tensor in _each(value):
                if not tensor.access.size:
                    message = f"{cls.kind()}: {role} is {tensor.describe()}, which holds no element"
                    raise with_diagnostic(IndexError(message), "index-out-of-range")
                first, *indices = _operands(tensor, recorder)
                accesses += [(role, first.access), *((role + INDEX_SUFFIX, index.access) for index in indices[:1])]
        elif value is not None:
            options[role] = option_value(cls.kind(), signature, role, value)
    return cls.make_form(accesses, **options)


def _scalars(tensor: View) -> list[SSAValue]:
    """Read the scalars of a view. A register or a tile gives what it holds now, not when the view was made."""
    if tensor.runtime is None or not tensor.access.scalar_count:
        return []
    index = tensor.runtime.source
    if isinstance(index, View):
        return [load_word(index)]
    return [value_now(source, "an offset") for source in tensor.runtime.slots or (index,)]


def load_word(tile: View) -> SSAValue:
    """Read a tensor's one element as an i32."""
    return record(RegisterLoadOp, None, {"src": tile}, i32).results[0]
