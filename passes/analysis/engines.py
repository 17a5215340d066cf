"""Engine legality and default engine choice, for each form and device.

Engine selection and the verifier share this module, so an instruction is verified for the engine that will run it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeAlias

from nki_compiler.dialects import nki
from nki_compiler.target.devices import PARTITIONS, QUADRANT, Ability, Device
from nki_compiler.target.forms import Form
from nki_compiler.target.operators import BITWISE, GPSIMD_ACTIVATIONS, SCALAR_ACTIVATIONS

Obstacle: TypeAlias = Ability | str
"""Why an engine cannot run a form.

It is an ability that the device lacks, or a reason that holds on every device, worded to follow "the engine".
"""

NO_PSUM = "cannot reach PSUM"
ONLY_ON_GPSIMD = "only GpSimd has"
_INTEGER_ARITHMETIC = frozenset({"add", "subtract", "multiply"})
_GPSIMD_OPERATORS = frozenset({"power", "rsqrt"})


def obstacles(form: Form, engine: str, device: Device) -> list[Obstacle]:
    """The reasons why an engine cannot run a form. The list is empty if it can."""
    op = nki.INSTRUCTIONS[form.kind]
    if engine not in op.signature().engines:
        return [f"has no {form.kind} instruction"]
    found = [*_operand_obstacles(form, engine), *(_RULES[op](form, engine) if op in _RULES else ())]
    if engine == "vector":
        found += [f"has no `{name}`; {ONLY_ON_GPSIMD}" for name in sorted(_operators(form) & _GPSIMD_OPERATORS)]
    return [obstacle for obstacle in found if obstacle not in device.abilities]


def engine_for(form: Form, device: Device) -> str:
    """The engine that the kernel names, else the first preferred one that can run the form, else the most preferred."""
    if form.engine != "unknown":
        return form.engine
    if (key := (engine_for, device)) not in form.memo:
        candidates = _preferred_engines(form)
        form.memo[key] = next((each for each in candidates if not obstacles(form, each, device)), candidates[0])
    engine: str = form.memo[key]
    return engine


def _preferred_engines(form: Form) -> tuple[str, ...]:
    """The engines that the vendor's compiler would consider, best first."""
    if nki.NcTransposeOp.matches(form):
        return ("tensor", "vector") if form["dst"].memory == "psum" else ("vector",)
    if _is_tensor_arithmetic(form) and _operators(form) & _GPSIMD_OPERATORS:
        return ("gpsimd", "vector")
    if nki.TensorTensorOp.matches(form) and form.is_all_int32 and form.options["op"] not in BITWISE:
        return ("gpsimd", "vector") if all(access.memory != "psum" for access in form.accesses) else ("vector",)
    if nki.CoreBarrierOp.matches(form):
        return ("gpsimd",)
    return nki.INSTRUCTIONS[form.kind].signature().engines[:1]


def _is_tensor_arithmetic(form: Form) -> bool:
    return nki.TensorTensorOp.matches(form) or nki.TensorScalarOp.matches(form)


def _operators(form: Form) -> set[str]:
    return {form.options.get(name) or "bypass" for name in ("op", "op0", "op1")} - {"bypass"}


def _operand_obstacles(form: Form, engine: str) -> Iterator[Obstacle]:
    if nki.CoreBarrierOp.matches(form):
        return
    signature = nki.INSTRUCTIONS[form.kind].signature()
    for role, access in form.operands():
        indirect = access.dynamic is not None and access.dynamic.kind == "indirect"
        if engine == "gpsimd":
            if access.memory == "psum" and role in signature.operands and "psum" in signature.operands[role].memories:
                yield NO_PSUM
            if access.slots:
                yield "takes no stride or count from a register"
            if indirect and not _is_tensor_arithmetic(form):
                yield "takes no view from `indirect`"
        elif engine == "scalar" and indirect and role == "dst" and access.memory == "psum":
            yield "cannot scatter into PSUM"


def _tensor_copy(form: Form, engine: str) -> Iterator[Obstacle]:
    if engine == "scalar":
        yield Ability.SCALAR_COPY


def _tensor_tensor(form: Form, engine: str) -> Iterator[Obstacle]:
    operator = form.options["op"]
    if engine == "gpsimd" and operator != "power" and not (operator in _INTEGER_ARITHMETIC and form.is_all_int32):
        yield Ability.GPSIMD_ARITHMETIC


def _tensor_scalar(form: Form, engine: str) -> Iterator[Obstacle]:
    stages = tuple(name for name in (form.options["op0"], form.options["op1"]) if name not in (None, "bypass"))
    is_integer_arithmetic = _INTEGER_ARITHMETIC.issuperset(stages) and form.is_all_int32
    if engine != "vector" and BITWISE.intersection(stages):
        yield "has no bit operators; only Vector has"
    elif engine == "scalar" and stages not in ((), ("multiply",), ("add",), ("multiply", "add")):
        yield Ability.SCALAR_ARITHMETIC
    elif engine == "gpsimd" and _GPSIMD_OPERATORS.isdisjoint(stages) and not is_integer_arithmetic:
        yield Ability.GPSIMD_TENSOR_SCALAR


def _transpose(form: Form, engine: str) -> Iterator[Obstacle]:
    data, limit = form["data"], QUADRANT if engine == "vector" else PARTITIONS
    if engine == "tensor" and (data.memory == "psum" or form["dst"].memory == "sbuf"):
        yield "transposes only from SBUF into PSUM"
    if engine == "tensor" and len(data.free_dims) == 4:
        yield "transposes at most 3 free dims that cannot be merged"
    if max(data.partitions, form["dst"].partitions) <= PARTITIONS and max(data.partitions, data.free_size) > limit:
        yield f"transposes at most {limit} x {limit} elements, not {data.partitions} x {data.free_size}"


def _activation(form: Form, engine: str) -> Iterator[Obstacle]:
    function = form.options["op"]
    if engine == "gpsimd":
        yield Ability.GPSIMD_ACTIVATION
        is_idle = form.options.get("reduce_cmd", "idle") == "idle"
        if form.options["reduce_op"] is not None or "reduce_res" in form.roles or not is_idle:
            yield "has no accumulator to reduce into"
    if function == "prelu":
        yield Ability.PARAMETRIC_RELU
    if function in (SCALAR_ACTIVATIONS | GPSIMD_ACTIVATIONS) - (
        GPSIMD_ACTIVATIONS if engine == "gpsimd" else SCALAR_ACTIVATIONS
    ):
        yield f"has no activation `{function}`"


def _rng(form: Form, engine: str) -> Iterator[Obstacle]:
    if engine == "gpsimd":
        yield Ability.GPSIMD_RANDOM


def _random_state(form: Form, engine: str) -> Iterator[Obstacle]:
    if engine == "vector":
        yield Ability.VECTOR_RANDOM_STATE


_RULES: dict[type[nki.Instruction], Callable[[Form, str], Iterator[Obstacle]]] = {
    nki.TensorCopyOp: _tensor_copy,
    nki.TensorTensorOp: _tensor_tensor,
    nki.TensorScalarOp: _tensor_scalar,
    nki.NcTransposeOp: _transpose,
    nki.ActivationOp: _activation,
    nki.ActivationReduceOp: _activation,
    nki.Activate2Op: _activation,
    nki.RngOp: _rng,
    nki.RandSetStateOp: _random_state,
    nki.RandGetStateOp: _random_state,
}
"""The restrictions that are particular to an instruction, beyond those in its signature."""
