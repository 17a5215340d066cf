"""The verification passes that run on a traced kernel, in order. Each accepts illegal IR as well as legal IR."""

from xdsl.passes import ModulePass

from nki_compiler.passes.verify.verify_accumulation import VerifyAccumulationPass
from nki_compiler.passes.verify.verify_bounds import VerifyBoundsPass
from nki_compiler.passes.verify.verify_buffers import VerifyBuffersPass
from nki_compiler.passes.verify.verify_collectives import VerifyCollectivesPass
from nki_compiler.passes.verify.verify_cores import VerifyCoresPass
from nki_compiler.passes.verify.verify_hbm_tensors import VerifyHbmTensorsPass
from nki_compiler.passes.verify.verify_instructions import VerifyInstructionsPass
from nki_compiler.passes.verify.verify_loop_tiles import VerifyLoopTilesPass
from nki_compiler.passes.verify.verify_ranges import VerifyRangesPass
from nki_compiler.passes.verify.verify_reductions import VerifyReductionsPass
from nki_compiler.passes.verify.verify_scalars import VerifyScalarsPass
from nki_compiler.passes.verify.verify_scopes import VerifyScopesPass
from nki_compiler.passes.verify.verify_structure import VerifyStructurePass

VERIFY_PASSES: tuple[type[ModulePass], ...] = (
    VerifyStructurePass,
    VerifyScopesPass,
    VerifyBuffersPass,
    VerifyScalarsPass,
    VerifyInstructionsPass,
    VerifyBoundsPass,
    VerifyLoopTilesPass,
    VerifyCoresPass,
    VerifyCollectivesPass,
    VerifyHbmTensorsPass,
    VerifyAccumulationPass,
    VerifyReductionsPass,
    VerifyRangesPass,
)
