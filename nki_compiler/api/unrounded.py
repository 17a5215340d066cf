"""The "unrounded" backend, which holds narrow floats in float32. `NKI_PRECISE_FP=0` makes it the default."""

from __future__ import annotations

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from nki_compiler.api.arrays import Array
from nki_compiler.backends.reference import reference_rank
from nki_compiler.backends.runtime.ranks import Rank, RankRun
from nki_compiler.diagnostics import collecting, warn
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import ops_of
from nki_compiler.passes.lower.widen_narrow_floats import WidenNarrowFloatsPass
from nki_compiler.target.limits import Limits


def widen(module: ModuleOp) -> None:
    """Widen the narrow floats of a resolved `nki` module in place."""
    with collecting() as found:
        WidenNarrowFloatsPass().apply(Context(), module)
    for diagnostic in found:
        warn(diagnostic)


def unrounded_rank(module: ModuleOp, rank: Rank, arrays: list[Array], written: set[int], limits: Limits) -> RankRun:
    """Run one rank of a widened module.

    Results of a narrow float type come back as float32. A written argument is rounded once, at the end.
    """
    arguments = [op.buffer for op in ops_of(nki.cores_of(module)[0].block) if isinstance(op, nki.ArgumentOp)]
    widened = [array.astype(buffer.dtype.numpy, copy=False) for array, buffer in zip(arrays, arguments)]
    results = yield from reference_rank(module, rank, widened, limits)
    for position in written:
        arrays[position][...] = widened[position]
    return results
