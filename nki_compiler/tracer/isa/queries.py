"""Queries of the target's hardware generation."""

from nki_compiler.tracer.context.recorder import current_device
from nki_compiler.tracer.values.enums import nc_version


def get_nc_version() -> nc_version:
    """The generation of the target."""
    return nc_version(current_device().generation)


def get_nc_sub_version() -> int:
    """The silicon revision of the target. nkic models the first of each generation, which is 0."""
    return 0
