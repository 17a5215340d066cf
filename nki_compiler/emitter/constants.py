"""Writes the contents of constant tensors."""

from __future__ import annotations

from pprint import pformat
from textwrap import indent, wrap

import numpy as np

from nki_compiler.dialects import nki
from nki_compiler.emitter.syntax import Text, dtype_text

_MAX_LISTED_ELEMENTS = 256


class Constants:
    """The arrays that the emitted file defines in front of the kernel."""

    def __init__(self) -> None:
        self._names: dict[tuple[nki.Buffer, bytes], str] = {}

    def tensor(self, buffer: nki.Buffer, contents: bytes) -> Text:
        """The expression that embeds these contents in a kernel."""
        name = self._names.setdefault((buffer, contents), f"CONSTANT_{len(self._names)}")
        cast = "" if buffer.dtype.numpy.name == buffer.dtype.name else f".view({dtype_text(buffer.dtype)})"
        return (f"nl.shared_constant({name}){cast}",)

    def imports(self) -> list[str]:
        needs_ml_dtypes = any(not hasattr(np, buffer.dtype.numpy.name) for buffer, _ in self._names)
        return ["import ml_dtypes"] * needs_ml_dtypes + ["import numpy as np"] * bool(self._names)

    def definitions(self) -> list[str]:
        return [f"{name} = {_array(*key)}" for key, name in self._names.items()]


def _array(buffer: nki.Buffer, contents: bytes) -> str:
    """A short array is written as numbers. Hexadecimal bytes are more compact, and keep the bits of a NaN."""
    array = np.frombuffer(contents, buffer.dtype.numpy).reshape(buffer.shape)
    dtype = f"{'np' if hasattr(np, array.dtype.name) else 'ml_dtypes'}.{array.dtype.name}"
    if array.size <= _MAX_LISTED_ELEMENTS and np.isfinite(array).all():
        return f"np.array(\n{indent(pformat(array.tolist(), width=115, compact=True), '    ')},\n    {dtype},\n)"
    digits = "".join(f'        "{line}"\n' for line in wrap(contents.hex(), 104))
    return f"np.frombuffer(\n    bytes.fromhex(\n{digits}    ),\n    {dtype},\n).reshape({buffer.shape})"


def is_identity_matrix(op: nki.BufferOp) -> bool:
    """Whether a buffer is the constant behind `nl.shared_identity_matrix`: it is only ever copied whole."""
    buffer, contents = op.buffer, op.get("contents")
    if contents is None or buffer.memory != "private_hbm" or len(buffer.shape) != 2:
        return False
    copies = [use.operation for use in op.result.uses]
    return contents == np.eye(buffer.shape[0], dtype=np.float32).astype(buffer.dtype.numpy).tobytes() and all(
        isinstance(copy, nki.DmaCopyOp)
        and copy.src == nki.TensorOperand.whole(op.result)
        and copy.dst_rmw_op is None
        and copy.dst.access.dtype is buffer.dtype
        for copy in copies
    )
