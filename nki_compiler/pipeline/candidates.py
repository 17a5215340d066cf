"""The changes that `-O2` and the profile's advice try."""

from __future__ import annotations

from typing import NamedTuple

from nki_compiler.backends.timing import Profile
from nki_compiler.backends.timing.critical import BANDWIDTH, COMPUTE, DMA_ISSUE, LATENCY
from nki_compiler.passes.optimize.balance_engines import BalanceEnginesPass
from nki_compiler.passes.optimize.choose_dge import HardwareDescriptorsPass, StaticDescriptorsPass
from nki_compiler.passes.optimize.coalesce_dmas import CoalesceDmasPass
from nki_compiler.passes.optimize.copy_on_vector import CopyOnVectorPass
from nki_compiler.passes.optimize.eliminate_dead_code import EliminateDeadCodePass
from nki_compiler.passes.optimize.eliminate_repeated_loads import EliminateRepeatedLoadsPass
from nki_compiler.passes.optimize.fold_offsets import FoldOffsetsPass
from nki_compiler.passes.optimize.forward_copies import ForwardCopiesPass
from nki_compiler.passes.optimize.fuse_elementwise import FuseElementwisePass
from nki_compiler.passes.optimize.fuse_reductions import FuseReductionsPass
from nki_compiler.passes.optimize.hoist_loads import HoistLoadsPass
from nki_compiler.passes.optimize.narrow_tiles import NarrowTilesPass
from nki_compiler.passes.optimize.patterns import AnalyzedModule, Changes, TensorPass
from nki_compiler.passes.optimize.prefetch_loads import PrefetchLoadsPass
from nki_compiler.passes.optimize.rename_tiles import RenameTilesPass
from nki_compiler.passes.optimize.sink_stores import SinkStoresPass
from nki_compiler.passes.optimize.unroll_loops import UnrollLoopsPass

_DMA = (DMA_ISSUE, BANDWIDTH)
_DMA_OVERHEAD = (DMA_ISSUE, LATENCY)
_ALL_BUT_COMPUTE = (*_DMA, LATENCY)
_ANY = (COMPUTE, *_ALL_BUT_COMPUTE)


class Candidate(NamedTuple):
    """A pass to try, and how to tell a kernel's author what it does."""

    code: str
    rewrite: TensorPass
    bounds: tuple[str, ...]
    """The parts of the critical path that it can shorten."""
    noun: str
    """What it changes."""
    change: str
    """The advice, in which `{these}` stands for the changed instructions and `{options}` for the options set."""
    remedy: str = ""
    """The general remedy of a profile that it is an instance of."""
    cleanups: tuple[TensorPass, ...] = ()
    """The passes that follow it if it changes anything."""
    is_alternative: bool = False
    """Whether it pays less often than the others, so that it is tried last, and alone."""

    causes: tuple[str, ...] = ()
    """Those of its `bounds` that it shortens directly, if not all. The advice names one of them as its finding."""

    def apply(self, kernel: AnalyzedModule) -> Changes:
        changes = kernel.apply(self.rewrite)
        for cleanup in self.cleanups if changes else ():
            kernel.apply(cleanup)
        return changes

    def stake_ns(self, profile: Profile) -> float:
        """The time that it could save at most."""
        return sum(profile.bounds[bound] for bound in self.bounds) - profile.launch_ns * (LATENCY in self.bounds)


def _balancing(instruction: str | None, *, fastest: bool = False) -> Candidate:
    return Candidate(
        f"move-{instruction}" if instruction else "balance-engines",
        BalanceEnginesPass(fastest, instruction),
        (COMPUTE,),
        f"{instruction} call" if instruction else "call",
        "with {options} for {these}, evenly spread,",
        "moving work to an idle engine",
        is_alternative=fastest,
    )


_FUSION, _LARGER_DMAS, _STATIC = "fused instructions", "fewer and larger DMAs", "static descriptors"

_INVARIANTS = (
    Candidate(
        "fold-offsets", FoldOffsetsPass(), _ANY, "instruction", "with the constant part of the offset static in {these}"
    ),
    Candidate("hoist", HoistLoadsPass(), _ANY, "instruction", "with {these} moved in front of the loop"),
)
UNROLLING = (
    *_INVARIANTS,
    Candidate(
        "unroll",
        UnrollLoopsPass(),
        _ANY,
        "loop",
        "with up to 8 trips of {these} unrolled into one",
        "fewer loop trips",
        (FoldOffsetsPass(),),
        causes=(LATENCY,),
    ),
)
UNROLLING_BY_TWO = (UNROLLING[-1]._replace(rewrite=UnrollLoopsPass(factor=2)),)
"""A cheaper trial, for loops that have little to gain."""
SIMPLIFICATIONS = (
    *_INVARIANTS,
    Candidate(
        "dead-code", EliminateDeadCodePass(), _ANY, "instruction", "without {these}, whose results nothing reads,"
    ),
    Candidate(
        "load-once", EliminateRepeatedLoadsPass(), _DMA, "repeated load", "with tiles kept in SBUF in place of {these}"
    ),
    Candidate(
        "forward-copies",
        ForwardCopiesPass(),
        _ANY,
        "copy instruction",
        "without {these}, using one tile as both source and destination,",
    ),
    Candidate(
        "fuse",
        FuseElementwisePass(),
        (COMPUTE,),
        "instruction",
        "with {these} and the preceding tensor_scalar fused into one,",
        _FUSION,
    ),
    Candidate(
        "fuse-reductions", FuseReductionsPass(), (COMPUTE,), "reduction", "with reduce_res in place of {these}", _FUSION
    ),
)
DESCRIPTORS = (
    Candidate(
        "static-descriptors",
        StaticDescriptorsPass(),
        _ALL_BUT_COMPUTE,
        "DMA",
        "with static descriptors ({options}) for {these}",
        _STATIC,
        causes=_DMA_OVERHEAD,
    ),
    Candidate(
        "static-descriptors",
        StaticDescriptorsPass(stores=False),
        _ALL_BUT_COMPUTE,
        "load",
        "with static descriptors ({options}) for {these}",
        _STATIC,
        is_alternative=True,
        causes=_DMA_OVERHEAD,
    ),
    Candidate(
        "hardware-descriptors",
        HardwareDescriptorsPass(),
        (DMA_ISSUE,),
        "DMA",
        "with dge_mode=nisa.dge_mode.hwdge for {these}, on the less busy of the Sync and Scalar engines,",
    ),
)
_TRANSFERS = (
    Candidate(
        "copy-on-vector",
        CopyOnVectorPass(),
        _ALL_BUT_COMPUTE,
        "DMA",
        "with tensor_copy doing the strided or on-chip part of {these}",
    ),
    Candidate(
        "narrow-tiles", NarrowTilesPass(), (BANDWIDTH,), "DMA", "with tiles in the dtype of the tensor for {these}"
    ),
)
_MERGES = (
    Candidate(
        "merge-dmas",
        CoalesceDmasPass(),
        _ALL_BUT_COMPUTE,
        "DMA",
        "with {these} merged where they are adjacent",
        _LARGER_DMAS,
    ),
    Candidate(
        "merge-dmas",
        CoalesceDmasPass(pack=True),
        (DMA_ISSUE,),
        "DMA",
        "with up to 8 tiles side by side in one, and one DMA for them,",
        _LARGER_DMAS,
        is_alternative=True,
    ),
)
_OVERLAP = (
    Candidate("new-tiles", RenameTilesPass(), _ANY, "write", "with a new tile for {these}", causes=(LATENCY,)),
    Candidate(
        "sink-stores",
        SinkStoresPass(),
        _ANY,
        "store",
        "with {these} moved below the next loads of the tensor",
        causes=(LATENCY,),
    ),
    Candidate(
        "prefetch",
        PrefetchLoadsPass(),
        _ANY,
        "load",
        "with {these} made a trip ahead, into a second tile,",
        is_alternative=True,
        causes=(LATENCY,),
    ),
)

TRADE_OFFS = (_TRANSFERS, _MERGES, (_balancing(None), _balancing(None, fastest=True)), _OVERLAP)
"""The groups that trade one cost for another, and so gain less often than the three other groups."""
GROUPS = (UNROLLING, SIMPLIFICATIONS, DESCRIPTORS, *TRADE_OFFS)
"""`-O2` tries the candidates of a group together."""
CANDIDATES = tuple(dict.fromkeys(candidate for group in GROUPS for candidate in group))

ADVISED = (
    *(candidate for candidate in CANDIDATES if candidate.code != "balance-engines"),
    *map(_balancing, ("tensor_copy", "tensor_scalar", "tensor_tensor", "memset")),
)
"""The candidates of the advice, which moves one kind of instruction at a time so that an author can follow it."""
