"""The `xdsl.universe` entry point, through which every xDSL tool finds our dialects and passes.

Each run of `xdsl-opt` in the environment loads this module, so it imports a dialect or a pass only when asked for it.
"""

from functools import partial
from pkgutil import resolve_name

from xdsl.universe import Universe

from nki_compiler.passes.registry import PASSES

UNIVERSE = Universe(
    all_dialects={
        "nki": partial(resolve_name, "nki_compiler.dialects.nki:NKI"),
        "trn": partial(resolve_name, "nki_compiler.dialects.trn:TRN"),
    },
    all_passes={name: partial(resolve_name, f"nki_compiler.passes.{path}") for name, path in PASSES.items()},
)
