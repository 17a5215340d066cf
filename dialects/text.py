"""Printing and parsing of whole modules."""

import re
from io import StringIO

from xdsl.dialects.builtin import ModuleOp
from xdsl.printer import Printer

from nki_compiler.diagnostics import UNKNOWN_SITE
from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.base import LocatedOp
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.dialects.context import new_context as new_context
from nki_compiler.dialects.parser import new_parser


def print_module(module: ModuleOp, *, locations: bool = True, generic: bool = False) -> str:
    name_values(module)
    stream = StringIO()
    Printer(stream=stream, print_generic_format=generic).print_op(module if locations else without_locations(module))
    return stream.getvalue() + "\n"


def parse_module(text: str, name: str = "<text>") -> ModuleOp:
    """Parse IR of either dialect and check its structure. Raises xDSL's ParseError or DiagnosticException."""
    module = new_parser(new_context(), text, name).parse_module()
    module.verify()
    return module


def name_values(module: ModuleOp) -> None:
    """Name each unnamed SSA value after its variable in the kernel, and each constant after its value, as in `%c4`.

    This reads the kernel's source, so it is done for printing and not during a trace.
    """
    hints: dict[object, str | None] = {}
    for core in nki.cores_of(module):
        for op in all_ops_of(core.block):
            if not (op.results and isinstance(op, LocatedOp)) or op.results[0].name_hint is not None:
                continue
            if type(op) is nki.ConstantOp:
                op.result.name_hint = f"c{op.value}"
                continue
            key = op.site, op.get("name") if isinstance(op, nki.BufferOp) else None
            if key not in hints:
                is_argument = type(op) is nki.ArgumentOp
                hints[key] = _identifier(key[1] if is_argument else op.site.assigned_name() or key[1])
            op.results[0].name_hint = hints[key]


def _identifier(name: str | None) -> str | None:
    """The nearest valid SSA name. xDSL appends `_1`, `_2` and so on to a repeated name, so none may end that way."""
    word = re.sub(r"_+(?=[0-9][0-9_]*$)", "", re.sub(r"[^A-Za-z0-9_]+", "_", name or "").strip("_"))
    return word if word[:1].isalpha() else None


def without_locations(module: ModuleOp) -> ModuleOp:
    """A copy for printing, in which no op and no tensor has a site."""
    copy = module.clone()
    for op in copy.walk():
        if isinstance(op, trn.CoreOp):
            op.tensors = [tensor._replace(name=tensor.display_name, site=UNKNOWN_SITE) for tensor in op.tensors]
        if isinstance(op, LocatedOp):
            del op.properties["site"]
    return copy
