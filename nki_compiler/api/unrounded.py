"""The "unrounded" backend, which holds narrow floats in float32. `NKI_PRECISE_FP=0` makes it the default."""

from __future__ import annotations

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from nki_compiler.api.arrays import Array
from nki_compiler.backends.reference import run_reference
from nki_compiler.diagnostics import collecting, warn
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import ops_of
from nki_compiler.passes.lower.widen_narrow_floats import WidenNarrowFloatsPass
from nki_compiler.target.limits import Limits


def run_unrounded(module: ModuleOp, arrays: list[Array], written: set[int], limits: Limits) -> list[Array]:
    """Widen a resolved `nki` module in place, and run it.

    Results of a narrow float type come back as float32. A written argument is rounded once, at the end.
    """
    with collecting() as found:
        WidenNarrowFloatsPass().apply(Context(), module)
    for diagnostic in found:
        warn(diagnostic)
    arguments = [op.buffer for op in ops_of(nki.cores_of(module)[0].block) if isinstance(op, nki.ArgumentOp)]
    widened = [array.astype(buffer.dtype.numpy, copy=False) for array, buffer in zip(arrays, arguments)]
    results = run_reference(module, widened, limits)
    for position in written:
        arrays[position][...] = widened[position]
    return results
