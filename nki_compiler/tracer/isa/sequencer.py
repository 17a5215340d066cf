"""Sequencer instructions, which move scalars and registers to and from tensors."""

from numbers import Integral, Real

from xdsl.dialects.builtin import i32, i64

from nki_compiler.dialects.nki import RegisterLoadOp, RegisterStoreOp, ScalarLoadOp, ScalarStoreOp
from nki_compiler.target.alu import wrap
from nki_compiler.tracer.context.recorder import current_recorder
from nki_compiler.tracer.context.trace import Value
from nki_compiler.tracer.emission.emit import record
from nki_compiler.tracer.emission.ordering import NkiInstruction
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values.scalars import NkiScalar, VirtualRegister, new_register, read_scalar, write_register
from nki_compiler.tracer.views.view import require_tensor


def scalar_load(src: NkiTensor) -> NkiScalar:
    """Load the 1x1 tensor `src` as an `NkiScalar`, for use in arithmetic, as an offset or as a loop bound.

    - Engines: the sequencers of Tensor, Vector, Scalar, GpSimd and Sync.
    - Memories: SBUF or HBM.
    - Dtypes: int32 or int64. The scalar has the same width.
    """
    _require_tracer("scalar_load")
    width = i64 if require_tensor(src, "scalar_load: src").access.dtype.size == 8 else i32
    return NkiScalar(record(ScalarLoadOp, None, {"src": src}, width), current_recorder())


def scalar_store(dst: NkiTensor, value: NkiScalar) -> NkiInstruction:
    """Store an `NkiScalar` to the 1x1 tensor `dst`. To store a constant, use `memset`.

    - Engines: the sequencers of Tensor, Vector, Scalar, GpSimd and Sync.
    - Memories: SBUF or HBM.
    - Dtypes: int32 or int64, the same as the scalar's.
    """
    _require_tracer("scalar_store")
    given: object = value
    if isinstance(given, Real):
        return NkiInstruction(record(ScalarStoreOp, None, {"dst": dst, "literal": given}))
    if not isinstance(given, NkiScalar):
        advice = "; nisa.register_store writes a register" if isinstance(given, VirtualRegister) else ""
        raise TypeError(f"scalar_store: value must be an NkiScalar, not {type(given).__name__}{advice}")
    return NkiInstruction(
        record(ScalarStoreOp, None, {"dst": dst, "literal": None}, stored=given.ssa_value(current_recorder()))
    )


def register_alloc(x: int | NkiTensor | None = None) -> VirtualRegister:
    """Allocate a `VirtualRegister` that holds `x`, or an undefined value without `x`.

    - Engines: the sequencers of Tensor, Vector, Scalar, GpSimd and Sync.
    - Memories: none for an int. A 1x1 tensor in SBUF or HBM is read as by `register_load`.
    - Dtypes: a register has 32 bits, so an int must fit in int32 or uint32.
    """
    if isinstance(x, NkiTensor):
        register = new_register()
        register_load(register, x)
        return register
    return new_register(None if x is None else _register_value(x, "register_alloc: x"))


def register_move(dst: VirtualRegister, src: VirtualRegister | int) -> None:
    """Set the register `dst` to a constant or to the contents of another register.

    - Engines: the sequencers of Tensor, Vector, Scalar, GpSimd and Sync.
    - Memories: none.
    - Dtypes: a register has 32 bits, so a constant must fit in int32 or uint32.
    """
    write_register(_require_register(dst, "register_move: dst"), _register_value(src, "register_move: src"))


def register_load(dst: VirtualRegister, src: NkiTensor) -> NkiInstruction:
    """Load the 1x1 tensor `src` into the register `dst`.

    - Engines: the sequencers of Tensor, Vector, Scalar, GpSimd and Sync.
    - Memories: SBUF or HBM.
    - Dtypes: any unpacked dtype of up to 32 bits.
    """
    register = _require_register(dst, "register_load: dst")
    op = record(RegisterLoadOp, None, {"src": src}, i32)
    write_register(register, op)
    return NkiInstruction(op)


def register_store(dst: NkiTensor, src: VirtualRegister) -> NkiInstruction:
    """Store the register `src` to the 1x1 tensor `dst`.

    - Engines: the sequencers of Tensor, Vector, Scalar, GpSimd and Sync.
    - Memories: SBUF or HBM.
    - Dtypes: any unpacked dtype of up to 32 bits.
    """
    value = read_scalar(_require_register(src, "register_store: src"), "register_store: src")
    return NkiInstruction(record(RegisterStoreOp, None, {"dst": dst}, stored=value))


def _require_tracer(name: str) -> None:
    if (recorder := current_recorder()).is_parser:
        recorder.report("scalar-needs-tracer", f"nisa.{name} needs the tracer front end, but the parser is selected")


def _require_register(value: object, what: str) -> VirtualRegister:
    if not isinstance(value, VirtualRegister):
        raise TypeError(f"{what} must be a register from nisa.register_alloc, not {type(value).__name__}")
    return value


def _register_value(value: object, what: str) -> Value:
    """Return the SSA value to write to a register. A constant may be signed or unsigned, as long as it fits."""
    is_unsigned = isinstance(value, Integral) and 0 <= int(value) < 1 << 32
    return read_scalar(wrap(int(value), 32) if isinstance(value, Integral) and is_unsigned else value, what)
