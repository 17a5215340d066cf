"""Runs the passes of `-O2` whether or not they gain, since the driver would drop most changes to a tiny kernel."""

import random
from collections import Counter
from dataclasses import dataclass, field

from xdsl.passes import ModulePass

from nki_compiler.passes.optimize.patterns import AnalyzedModule
from nki_compiler.pipeline.candidates import CANDIDATES


@dataclass(frozen=True)
class ForcedOptimizations(ModulePass):
    """Apply every candidate once, in a random order. `applied` counts the changes of each pass."""

    name = "forced-optimizations"

    seed: str
    applied: Counter = field(default_factory=Counter)

    def apply(self, ctx, op):
        kernel = AnalyzedModule(op)
        for candidate in random.Random(self.seed).sample(CANDIDATES, len(CANDIDATES)):
            self.applied[candidate.rewrite.name] += candidate.apply(kernel).total()
