"""The optimizations of scalars, in the order in which they run."""

from xdsl.passes import ModulePass

from nki_compiler.passes.optimize.eliminate_common_scalars import EliminateCommonScalarsPass
from nki_compiler.passes.optimize.eliminate_dead_scalars import EliminateDeadScalarsPass
from nki_compiler.passes.optimize.fold_scalars import FoldScalarsPass
from nki_compiler.passes.optimize.hoist_scalars import HoistScalarsPass

OPTIMIZE_PASSES: tuple[type[ModulePass], ...] = (
    FoldScalarsPass,
    HoistScalarsPass,
    EliminateCommonScalarsPass,
    EliminateDeadScalarsPass,
)
