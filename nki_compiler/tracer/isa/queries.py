"""Queries of the target's hardware generation."""

from nki_compiler.tracer.context.recorder import current_device
from nki_compiler.tracer.values.enums import nc_version


def get_nc_version() -> nc_version:
    """Return the target's NeuronCore generation while tracing: `gen2` on trn1, `gen3` on trn2, `gen4` on trn3."""
    return nc_version(current_device().generation)


def get_nc_sub_version() -> int:
    """Return the target's silicon revision. nkic models the first of each generation, so this is 0."""
    return 0
