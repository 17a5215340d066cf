"""Records one instruction. This is the tracer's hot path, so each form is built once and cached by its arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute

from nki_compiler.dialects.attributes import TextAttr
from nki_compiler.dialects.nki import Instruction, RegisterLoadOp
from nki_compiler.target.forms import INDEX_SUFFIX, Access, Form
from nki_compiler.target.literals import exact_repr
from nki_compiler.tracer.context.recorder import Recorder, current_recorder
from nki_compiler.tracer.context.trace import Value
from nki_compiler.tracer.emission.options import option_value, to_builtin
from nki_compiler.tracer.emission.ordering import NkiInstruction, add_to_no_reorder_block
from nki_compiler.tracer.errors.annotating import with_diagnostic
from nki_compiler.tracer.values.enums import OptionEnum
from nki_compiler.tracer.values.opcodes import Opcode
from nki_compiler.tracer.values.scalars import read_scalar
from nki_compiler.tracer.views.view import View, new_view

_SELF_KEYED_TYPES = frozenset({type(None), bool, *OptionEnum.__subclasses__()})
"""Types whose values can be cache keys as they are. Numbers cannot, because 1 == 1.0 and 0.0 == -0.0."""


class TensorList(tuple[Any, ...]):
    """The argument of a variadic tensor operand."""


def emit(cls: type[Instruction], name: str | None, /, **arguments: Any) -> NkiInstruction:
    """Record an instruction and return its handle. Pass the tensors in the order of the op's signature."""
    return NkiInstruction(record(cls, name, arguments, own_frames=3))


def record(
    cls: type[Instruction],
    name: str | None,
    arguments: dict[str, Any],
    result_type: Attribute | None = None,
    stored: Value | None = None,
    own_frames: int = 1,
) -> Value:
    """Record an instruction and return its position. A load passes `result_type`, and a store the scalar `stored`.

    `own_frames` is the number of innermost frames, this one included, that are known to be the tracer's.
    """
    recorder = current_recorder()
    key: list[object] = [cls]
    values: list[Value] = []
    offsets: list[int] = []
    others: tuple[View, ...] = ()  # only these can have run-time scalars
    for value in arguments.values():
        if (kind := type(value)) in _SELF_KEYED_TYPES:
            key.append(value)
        elif isinstance(value, View) and value.runtime is None and (storage := value.storage).owner is recorder:
            if storage.folded is not None:
                (value,) = _physical_operands(value, recorder)
            key.append(value.access)
            values.append(storage.value)
            offsets.append(value.start)
        elif kind is int or (kind is float and value == value):  # NaNs all have one repr
            key.append(repr(value))
        elif kind is tuple and not value:
            key.append(value)
        elif isinstance(value, Opcode):
            key.append((Opcode, value.name))  # A tuple hashes without a call into Python.
        elif isinstance(value, View | TensorList):
            operands = [operand for tensor in _as_tensors(value) for operand in _physical_operands(tensor, recorder)]
            key.append(tuple(operand.access for operand in operands))
            values += [operand.storage.value for operand in operands]
            offsets += [operand.start for operand in operands]
            others += tuple(operands)
        else:
            key.append((exact_repr(to_builtin(value)),))
    form = recorder.forms.get(lookup := tuple(key))
    if form is None:
        form = recorder.forms[lookup] = _new_form(cls, arguments, recorder)
    if form.scalar_count:
        values += [scalar for tensor in others for scalar in _address_scalars(tensor)]
    if stored is not None:
        values.append(stored)
    if name and not isinstance(name, str):
        raise TypeError(f"{cls.kind()}: name must be a string, not {name!r}")
    position = recorder.add(cls, recorder.site(own_frames), tuple(values), result_type, form, tuple(offsets))
    if name or recorder.regions or recorder.no_reorder_ops is not None:
        _annotate(position, name, recorder)
    return position


def _as_tensors(value: View | TensorList) -> Sequence[View]:
    return value if isinstance(value, TensorList) else (value,)


def _physical_operands(tensor: View, recorder: Recorder) -> list[View]:
    """Return a tensor in its physical layout, followed by its index tile if it has one."""
    if tensor.storage.owner is not recorder:
        raise with_diagnostic(ValueError(f"{tensor.describe()} was not made by this run of the kernel"), "stale-value")
    operands = [new_view(View, *tensor.storage.physical_view(tensor.access, tensor.start), tensor.runtime)]
    if tensor.runtime is not None and tensor.access.has_index_tile:
        assert isinstance(tensor.runtime.source, View)
        operands += _physical_operands(tensor.runtime.source, recorder)
    return operands


def _new_form(cls: type[Instruction], arguments: dict[str, Any], recorder: Recorder) -> Form:
    signature = cls.signature()
    accesses: list[tuple[str, Access]] = []
    options = {}
    for role, value in arguments.items():
        if role in signature.operands and isinstance(value, View | TensorList):
            for tensor in _as_tensors(value):
                if not tensor.access.size:
                    message = f"{cls.kind()}: {role} is {tensor.describe()}, which holds no element"
                    raise with_diagnostic(IndexError(message), "index-out-of-range")
                first, *indices = _physical_operands(tensor, recorder)
                accesses += [(role, first.access), *((role + INDEX_SUFFIX, index.access) for index in indices[:1])]
        elif value is not None:
            options[role] = option_value(cls.kind(), signature, role, arguments)
    return cls.make_form(accesses, **options)


def _address_scalars(tensor: View) -> list[Value]:
    """Read the scalars in a view's address. A register or tile is read here, not where the view was made."""
    if tensor.runtime is None or not tensor.access.scalar_count:
        return []
    index = tensor.runtime.source
    if isinstance(index, View):
        return [_load_index(index)]
    return [read_scalar(source, "an offset") for source in tensor.runtime.slots or (index,)]


def _load_index(tile: View) -> Value:
    """Read the only element of a tile as an i32."""
    return record(RegisterLoadOp, None, {"src": tile}, i32)


def _annotate(op: Value, name: str | None, recorder: Recorder) -> None:
    """Attach a new instruction's `name=`, the open profiler regions and the edge of an open `no_reorder` block."""
    if name:
        recorder.ops.set(op, "name", TextAttr.of(str(name)))
        namesakes = recorder.named_ops.setdefault(name, [])
        if len(namesakes) + (name in recorder.tensor_names) == 1:  # Only the second use of a name is reported.
            other = "an earlier instruction" if namesakes else f"the tensor at {recorder.tensor_names[name]}"
            recorder.report("duplicate-instruction-name", f"{other} is named {name!r} already")
        namesakes.append(op)
    if recorder.regions:
        recorder.ops.set(op, "region", TextAttr.of("|".join(label for label, _ in recorder.regions)))
    if recorder.no_reorder_ops is not None:
        add_to_no_reorder_block(op, recorder.no_reorder_ops, recorder)
