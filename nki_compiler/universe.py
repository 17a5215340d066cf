"""The `xdsl.universe` entry point, through which every xDSL tool finds our dialects and passes.

Each run of `xdsl-opt` in the environment loads this module, so it imports a dialect or a pass only when asked for it.
"""

import re
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from xdsl.passes import ModulePass
from xdsl.universe import Universe

from nki_compiler import passes

_PASS_CLASS = re.compile(r'^class (\w+Pass)\(.*\n(?:(?: .*)?\n)*?    name\b.*= "([\w-]+)"$', re.MULTILINE)


def _load(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def _declared_passes() -> dict[str, Callable[[], type[ModulePass]]]:
    """Every class under passes/ that is called `...Pass` and has a `name`, so a new pass needs no registering."""
    root = Path(passes.__file__).parent
    found: dict[str, Callable[[], type[ModulePass]]] = {}
    for path in sorted(root.rglob("*.py")):
        module = ".".join((passes.__name__, *path.relative_to(root).with_suffix("").parts)).removesuffix(".__init__")
        for class_name, name in _PASS_CLASS.findall(path.read_text(encoding="utf-8")):
            found[name] = partial(_load, module, class_name)
    return found


UNIVERSE = Universe(
    all_dialects={name: partial(_load, f"nki_compiler.dialects.{name}", name.upper()) for name in ("nki", "trn")},
    all_passes=_declared_passes(),
)
