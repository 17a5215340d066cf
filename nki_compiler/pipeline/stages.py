"""The passes of a compile, grouped into named stages."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from nki_compiler.diagnostics import Diagnostic, diagnose, progress, report
from nki_compiler.diagnostics.site import UNKNOWN_SITE
from nki_compiler.dialects import nki
from nki_compiler.dialects.context import new_context
from nki_compiler.dialects.module import device_of
from nki_compiler.passes.lower.allocate_memory import AllocateMemoryPass
from nki_compiler.passes.lower.apply_edges import ApplyEdgesPass
from nki_compiler.passes.lower.legalize_compute import LegalizeComputePass
from nki_compiler.passes.lower.legalize_dma import LegalizeDmaPass
from nki_compiler.passes.lower.place_hbm import PlaceHbmPass
from nki_compiler.passes.lower.resolve_accumulation import ResolveAccumulationPass
from nki_compiler.passes.lower.select_dge import SelectDgePass
from nki_compiler.passes.lower.select_engines import SelectEnginesPass
from nki_compiler.passes.lower.spill_slots import may_run_out_of_spill_slots
from nki_compiler.passes.lower.stack_short_tiles import StackShortTilesPass
from nki_compiler.passes.lower.trim_tall_tiles import TrimTallTilesPass
from nki_compiler.passes.optimize.pipeline import OPTIMIZE_PASSES
from nki_compiler.passes.verify.pipeline import VERIFY_PASSES
from nki_compiler.passes.verify.verify_capacity import VerifyCapacityPass
from nki_compiler.target.limits import Limits

STAGES = ("traced", "verified", "resolved", "optimized", "scheduled", "converted", "final")
"""The states of a module, in order. A plugin pass at a stage gets the module in that state.

| stage     | dialect | the module                                                                          |
|-----------|---------|-------------------------------------------------------------------------------------|
| traced    | nki     | as the kernel wrote it, legal or not                                                |
| verified  | nki     | legal                                                                               |
| resolved  | nki     | engines, accumulation and HBM addresses fixed; the reference interpreter runs this  |
| optimized | nki     | DGE modes chosen, patterns split to fit, scalars optimized                          |
| scheduled | nki     | tiles placed and spilled, instructions in their final order                         |
| converted | trn     | one sequence a core, with physical registers and no semaphores                      |
| final     | trn     | five streams a core                                                                 |
"""

Plugin: TypeAlias = tuple[str, ModulePass]
"""A plugin: the name of a stage, and a pass to run when the module reaches that stage."""


class Goal(Enum):
    """What a compile is for. Each value is the last stage that the goal needs."""

    DIAGNOSTICS = "scheduled"
    PLAIN_RUN = "converted"
    """A run on the machine's fast path, which needs no schedule and no semaphores."""
    COMPLETE = "final"


@dataclass
class Pipeline:
    """The pass pipeline of one compile. `found` is the list of diagnostics of the enclosing `collecting()`."""

    found: list[Diagnostic]
    optimize: bool = True
    limits: Limits = field(default_factory=Limits)
    plugins: Sequence[Plugin] = ()
    times: dict[str, float] = field(default_factory=dict)
    """The seconds that each pass took, by the pass's name."""
    allowed: frozenset[str] = frozenset()
    """The codes whose errors are warnings. The enclosing `collecting()` must allow the same."""
    optimize_tensors: bool = False
    """Whether the driver goes on to search for a faster variant of the kernel, as `-O2` asks."""
    schedules: bool = True
    """False leaves out the scheduler, and nothing else: tiles keep their addresses."""

    def passes_to(self, stage: str) -> list[ModulePass]:
        """The built-in passes that take a module from the previous stage to this one.

        Those that a check does not need are imported on first use, and the `trn` dialect with them.
        """
        match stage:
            case "verified":
                return [*(verify() for verify in VERIFY_PASSES), VerifyCapacityPass(self.limits.max_hbm_bytes)]
            case "resolved":
                return [SelectEnginesPass(), ResolveAccumulationPass(), TrimTallTilesPass(), PlaceHbmPass()]
            case "optimized":
                optimizations = [optimization() for optimization in OPTIMIZE_PASSES if self.optimize]
                splitting = [split(self.limits.max_instructions) for split in (LegalizeDmaPass, LegalizeComputePass)]
                return [ApplyEdgesPass(), SelectDgePass(), *splitting, *optimizations]
            case "scheduled":
                allocation: list[ModulePass] = [StackShortTilesPass(), AllocateMemoryPass(self.optimize)]
                if not (self.optimize and self.schedules):
                    return allocation
                from nki_compiler.passes.lower.schedule import SchedulePass

                return [*allocation, SchedulePass()]
            case "converted":
                from nki_compiler.passes.lower.allocate_registers import AllocateRegistersPass
                from nki_compiler.passes.lower.convert_nki_to_trn import ConvertNkiToTrnPass
                from nki_compiler.passes.lower.load_activation_tables import LoadActivationTablesPass

                return [ConvertNkiToTrnPass(), LoadActivationTablesPass(), AllocateRegistersPass()]
            case "final":
                from nki_compiler.passes.lower.insert_semaphores import InsertSemaphoresPass
                from nki_compiler.passes.lower.split_streams import SplitStreamsPass

                return [InsertSemaphoresPass(), SplitStreamsPass()]
        return []

    @property
    def has_errors(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self.found)

    @property
    def obstacles(self) -> list[Diagnostic]:
        """The allowed errors that keep the module from being lowered beyond the stage "resolved"."""
        if not self.allowed:
            return []
        from nki_compiler.diagnostics.catalogue import entry

        return [each for each in self.found if each.code in self.allowed and entry(each.code).allow == "interpreted"]

    def run(self, module: ModuleOp, first: str, last: str = "final") -> bool:
        """Run the stages from `first` to `last` on a module. Returns whether they finished without an error.

        All verify passes run even after one reports an error, so that one compile reports every error. The run
        ends early, but without an error, if there are `obstacles`.
        """
        context = new_context()
        for stage in STAGES[STAGES.index(first) : STAGES.index(last) + 1]:
            built_in, plugins = self.passes_to(stage), [plugin for at, plugin in self.plugins if at == stage]
            for index, step in enumerate((*built_in, *plugins)):
                is_plugin = index >= len(built_in)
                if self.has_errors and not (stage == "traced" or (stage == "verified" and not is_plugin)):
                    return False
                if STAGES.index(stage) > STAGES.index("resolved") and self.obstacles:
                    return True
                progress.advance(f"compiling: {step.name}", STAGES.index(stage), len(STAGES))
                start = time.perf_counter()
                step.apply(context, module)
                self.times[step.name] = self.times.get(step.name, 0.0) + time.perf_counter() - start
                if is_plugin and not self._verify_after_plugin(step, module, stage):
                    return False
        return not self.has_errors

    def lower(self, module: ModuleOp, goal: Goal) -> bool:
        """Lower a verified module as far as `goal` needs. The diagnostics are those of a complete compile.

        After `allocate-memory`, only a plugin or `allocate-registers` can report anything. Where one of them might, and
        under `-O2`, which times the module, the lowering is complete whatever the goal.
        """
        if not self.run(module, "resolved", "optimized"):
            return False
        if goal is Goal.COMPLETE or self.plugins or self.optimize_tensors or _may_run_out_of_spill_slots(module):
            return self.run(module, "scheduled")
        return replace(self, schedules=False).run(module, "scheduled", goal.value)

    def _verify_after_plugin(self, plugin: ModulePass, module: ModuleOp, stage: str) -> bool:
        """Verify the module after a plugin pass, before built-in passes rely on it. Returns False if malformed."""
        try:
            module.verify()
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            report(diagnose("malformed-ir", UNKNOWN_SITE, f"the pass {plugin.name} left malformed IR: {cause}"))
            return False
        if stage in ("verified", "resolved") and nki.cores_of(module):
            for verify in VERIFY_PASSES:
                verify().apply(new_context(), module)
        return True


def _may_run_out_of_spill_slots(module: ModuleOp) -> bool:
    return any(may_run_out_of_spill_slots(core, device_of(module)) for core in nki.cores_of(module))
