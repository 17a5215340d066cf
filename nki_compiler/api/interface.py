"""The calling convention of a compiled kernel: its arguments and its results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.api.arrays import as_array, first_out_of_range
from nki_compiler.api.errors import UsageError
from nki_compiler.api.torch_interop import is_torch
from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.module import kernel_name
from nki_compiler.target.dtypes import DType
from nki_compiler.tracer import Traced
from nki_compiler.tracer.arguments import Call, TensorArgument, TensorSpec, bind, fill_placeholders


class Interface:
    """The arguments and results of a program, read from its `trn` module.

    For a traced kernel it also has the Python signature, the constant arguments and the structure of the result.
    """

    def __init__(self, module: ModuleOp, traced: Traced | None) -> None:
        self._name, self._cores = kernel_name(module), trn.cores_of(module)
        self._result = None if traced is None else (traced.result,)
        self._call = None if traced is None else Call(traced.call.signature, [], traced.call.constants)

    @cached_property
    def arguments(self) -> list[tuple[str, TensorSpec]]:
        tensors = [tensor for tensor in self._cores[0].tensors if tensor.role == "argument"]
        names = [tensor.name for tensor in tensors]
        if "" in names or len(set(names)) < len(names):  # IR need not name its arguments
            names = [f"arg{position}" for position in range(len(tensors))]
        return [(name, TensorSpec(tensor.buffer.shape, tensor.buffer.dtype)) for name, tensor in zip(names, tensors)]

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
            arguments = [index for index, tensor in enumerate(core.tensors) if tensor.role == "argument"]
            operands = {
                tensor
                for stream in core.streams().values()
                for op in stream
                for tensor, is_written in zip(op.placement.tensors, op.form.written)
                if is_written == as_destination
            }
            accessed.update(position for position, index in enumerate(arguments) if index in operands)
        return {position for position in accessed if position < len(self.arguments)}

    @cached_property
    def result_dtypes(self) -> list[DType]:
        returns = [op for op in self._cores[0].streams()["sync"] if nki.ReturnOp.matches(op.form)]
        return [access.dtype for op in returns[:1] for access in op.form.accesses]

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
        for name, compiled in self._call.constants.items() if self._call else ():
            if _differs(compiled, call.constants[name]):
                raise UsageError(f"{self._name} was compiled for {name}={compiled!r}, and got {call.constants[name]!r}")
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


def _differs(compiled: Any, given: Any) -> bool:
    """Whether two constants are certain to differ. Objects that cannot be compared count as equal."""
    if compiled is given or not any("__eq__" in vars(base) for base in type(compiled).__mro__[:-1]):
        return compiled is None and given is not None
    try:
        return bool(compiled != given) and repr(compiled) != repr(given)
    except (TypeError, ValueError, RuntimeError):
        return False
