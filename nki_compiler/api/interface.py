"""The calling convention of a compiled kernel: its arguments and its results."""

from __future__ import annotations

import copy
import pickle
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.api.arrays import as_array, first_out_of_range
from nki_compiler.api.constants import ConstantSnapshot
from nki_compiler.api.errors import UsageError
from nki_compiler.api.torch_interop import is_torch
from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.building import all_ops_of, ops_of, ops_of_type
from nki_compiler.dialects.module import kernel_name
from nki_compiler.target.dtypes import DType
from nki_compiler.target.forms import Form
from nki_compiler.tracer.arguments import Call, TensorArgument, TensorSpec, bind, fill_placeholders

if TYPE_CHECKING:
    from nki_compiler.emitter import Origin

TracedCall: TypeAlias = tuple[Call, Any]
"""The call that was traced, and its return value with a placeholder for each tensor."""


class _TrnCore(NamedTuple):
    """A core of a lowered kernel. Its tensors are keyed by their position in its table."""

    op: trn.CoreOp

    def arguments(self) -> dict[Hashable, tuple[str, nki.Buffer]]:
        tensors = enumerate(self.op.tensors)
        return {index: (tensor.name, tensor.buffer) for index, tensor in tensors if tensor.role == "argument"}

    def instructions(self) -> Iterator[tuple[Form, Sequence[Hashable]]]:
        streams = self.op.streams().values() if self.op.has_streams else [self.op.sequence()]
        return ((op.form, op.placement.tensors) for stream in streams for op in stream)

    def returns(self) -> list[Form]:
        ops = ops_of_type(all_ops_of(self.op.block), [trn.INSTRUCTIONS[nki.ReturnOp.kind()]])
        return [op.form for op in ops if op.form.engine == "sync"]


class _NkiCore(NamedTuple):
    """A core of a kernel that cannot be lowered. Its tensors are keyed by their SSA value."""

    op: nki.CoreOp

    def arguments(self) -> dict[Hashable, tuple[str, nki.Buffer]]:
        ops = (op for op in ops_of(self.op.block) if isinstance(op, nki.ArgumentOp))
        return {op.result: (op.get("name", ""), op.buffer) for op in ops}

    def instructions(self) -> Iterator[tuple[Form, Sequence[Hashable]]]:
        return ((op.form, op.buffers) for op in nki.instructions_of(self.op.block))

    def returns(self) -> list[Form]:
        return [op.form for op in ops_of(self.op.block) if isinstance(op, nki.ReturnOp)]


class _Unpicklable:
    """The placeholder for a constant that cannot be pickled, such as a lambda. It matches any value."""


def _if_picklable(constant: object) -> object:
    try:
        pickle.dumps(constant)
    except (pickle.PicklingError, AttributeError, TypeError):
        return _Unpicklable
    return constant


class Interface:
    """The arguments and results of a program, read from its `trn` module, or else from its `nki` module.

    For a traced kernel it also has the Python signature, the constant arguments and the structure of the result.
    """

    def __init__(self, module: ModuleOp, traced: TracedCall | None) -> None:
        self._name = kernel_name(module)
        self._cores: Sequence[_TrnCore | _NkiCore]
        self._cores = list(map(_TrnCore, trn.cores_of(module))) or list(map(_NkiCore, nki.cores_of(module)))
        self._set_call(traced)

    def for_call(self, traced: TracedCall | None) -> Interface:
        """The interface of another call that has the same trace."""
        other = copy.copy(self)
        other.written, other.result_dtypes = self.written, self.result_dtypes  # each takes a walk over the module
        other._set_call(traced)
        return other

    def _set_call(self, traced: TracedCall | None) -> None:
        self._result = None if traced is None else (traced[1],)
        self._call = None if traced is None else Call(traced[0].signature, [], traced[0].constants)
        constants = self._call.constants if self._call else {}
        self._snapshots = {
            name: ConstantSnapshot(name, value) for name, value in constants.items() if value is not _Unpicklable
        }

    @cached_property
    def arguments(self) -> list[tuple[str, TensorSpec]]:
        tensors = self._cores[0].arguments().values()
        names = [name for name, _ in tensors]
        if "" in names or len(set(names)) < len(names):  # IR need not name its arguments
            names = [f"arg{position}" for position in range(len(tensors))]
        return [(name, TensorSpec(buffer.shape, buffer.dtype)) for name, (_, buffer) in zip(names, tensors)]

    @cached_property
    def written(self) -> set[int]:
        """The positions of the arguments that the kernel writes."""
        return self._accessed(as_destination=True)

    @cached_property
    def _read(self) -> set[int]:
        """The positions of the arguments that are a source operand of some instruction."""
        return self._accessed(as_destination=False)

    def _accessed(self, *, as_destination: bool) -> set[int]:
        accessed: set[int] = set()
        for core in self._cores:
            operands = {
                tensor
                for form, tensors in core.instructions()
                for tensor, is_written in zip(tensors, form.written)
                if is_written == as_destination
            }
            accessed.update(position for position, key in enumerate(core.arguments()) if key in operands)
        return {position for position in accessed if position < len(self.arguments)}

    @cached_property
    def result_dtypes(self) -> list[DType]:
        return [access.dtype for form in self._cores[0].returns()[:1] for access in form.accesses]

    def origin(self) -> Origin:
        """What emitted source needs to know about the traced call."""
        from nki_compiler.emitter import Origin

        if self._call is None or self._result is None:
            return Origin()
        return Origin(self._call.signature, self._call.constants, self._result[0])

    def picklable(self) -> TracedCall | None:
        """The call and the result structure of a traced kernel, without the parts that may not pickle."""
        if self._call is None or self._result is None:
            return None
        signature = Signature([Parameter(each.name, each.kind) for each in self._call.signature.parameters.values()])
        constants = {name: _if_picklable(value) for name, value in self._call.constants.items()}
        return Call(signature, [], constants), self._result[0]

    def rebuild(self, arrays: Sequence[Any]) -> Any:
        """Arrange the result arrays as the kernel returned them. A program from IR gives None, one array or a tuple."""
        if self._result is not None:
            return fill_placeholders(self._result[0], arrays)
        return tuple(arrays) if len(arrays) > 1 else next(iter(arrays), None)

    def match(self, args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> list[TensorArgument]:
        """Return the tensor arguments of a call. Raises UsageError unless the call matches the compiled one."""
        try:
            call = self._bind(args, kwargs or {})
        except TypeError as error:
            raise UsageError(str(error)) from None
        if len(call.tensors) != len(self.arguments):
            names = ", ".join(name for name, _ in self.arguments) or "none"
            raise UsageError(f"{self._name} was compiled for the tensors {names}, and got {len(call.tensors)}")
        tensors = []
        for position, (given, (name, spec)) in enumerate(zip(call.tensors, self.arguments)):
            dtypes = {given.spec.dtype, given.spec.narrowed().dtype}
            if given.spec.shape != spec.shape or dtypes.isdisjoint((spec.dtype, spec.numpy_dtype.name)):
                raise UsageError(f"{self._name} was compiled for {name}={spec}, and got {given.spec}")
            tensors.append(TensorArgument(name, given.value, spec))
            if is_torch(given.value) and given.value.element_size() > spec.numpy_dtype.itemsize:
                self._check_narrowing(position, tensors[-1])
        for name in self._call.signature.bind_partial(*args, **(kwargs or {})).arguments if self._call else ():
            snapshot = self._snapshots.get(name)
            if snapshot and (difference := snapshot.difference(ConstantSnapshot(name, call.constants[name]))):
                raise UsageError(f"{self._name} was compiled for {difference}")
        return tensors

    def _check_narrowing(self, position: int, argument: TensorArgument) -> None:
        """Raise UsageError if narrowing changes a value. A pure output, such as a `torch.empty`, may hold anything."""
        array = as_array(argument.value)
        index = first_out_of_range(array, argument.spec.numpy_dtype)
        if index is not None and (position in self._read or position not in self.written):
            raise UsageError(
                f"`{argument.name}{list(index)}` is {array[index]}, which does not fit {argument.spec.dtype}; "
                f"a torch tensor of {array.dtype} is narrowed to that on its way to the device"
            )

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        def stub(*tensors: Any) -> None:
            """A function with the kernel's name and parameters, to bind the call against."""

        stub.__name__ = self._name
        if self._call is None:
            return bind(stub, [*args, *(kwargs[name] for name, _ in self.arguments if name in kwargs)], None)
        signature = self._call.signature
        given = signature.bind_partial(*args, **kwargs)
        given.arguments = {**self._call.constants, **given.arguments}  # the call may omit constant arguments
        vars(stub)["__signature__"] = signature
        return bind(stub, given.args, given.kwargs)
