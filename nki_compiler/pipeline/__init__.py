"""Which passes run, in which order, and where those of others can join them."""

from nki_compiler.pipeline.stages import STAGES, Pipeline, Plugin

__all__ = ["STAGES", "Pipeline", "Plugin"]
