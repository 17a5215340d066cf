"""The pass pipeline: the order of the passes, and the stages at which plugin passes can be inserted."""

from nki_compiler.pipeline.stages import STAGES, Goal, Pipeline, Plugin

__all__ = ["STAGES", "Goal", "Pipeline", "Plugin"]
