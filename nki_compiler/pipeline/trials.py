"""Trial compiles: verify and lower a changed kernel, and refuse it if that gives a new diagnostic."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.diagnostics import Diagnostic, collecting
from nki_compiler.diagnostics.progress import displaying
from nki_compiler.pipeline.stages import Pipeline


class TrialCompiler:
    """Compiles variants of one kernel as `pipeline` compiled the kernel itself, with the diagnostics `known`."""

    def __init__(self, pipeline: Pipeline, known: Iterable[Diagnostic]) -> None:
        plugins = [(stage, plugin) for stage, plugin in pipeline.plugins if stage not in ("traced", "verified")]
        self._pipeline = replace(pipeline, plugins=plugins)
        self._known = set(map(identity, known))

    @property
    def breaks_allowed_rule(self) -> bool:
        """Whether the kernel is illegal but allowed. The passes on tensors rely on every rule, so they must not run."""
        return any(code in self._pipeline.allowed for code, _, _ in self._known)

    def lower(self, module: ModuleOp, first_stage: str = "verified") -> list[Diagnostic] | None:
        """Lower an `nki` module in place. Returns its diagnostics, or None if it has an error or a new warning."""
        with collecting(self._pipeline.allowed) as found, displaying(lambda *progress: None):
            succeeded = replace(self._pipeline, found=found, times={}).run(module, first_stage)
        return found if succeeded and self._known.issuperset(map(identity, found)) else None


def identity(diagnostic: Diagnostic) -> tuple[str, str, int]:
    """What makes two diagnostics of two variants of a kernel the same."""
    return diagnostic.code, diagnostic.file, diagnostic.line
