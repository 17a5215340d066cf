"""Modules as text, and back."""

from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.printer import Printer

from nki_compiler.dialects.nki import NKI
from nki_compiler.dialects.parser import new_parser
from nki_compiler.dialects.trn import TRN


def new_context() -> Context:
    context = Context()
    for dialect in (Builtin, NKI, TRN):
        context.load_dialect(dialect)
    return context


def print_module(module: ModuleOp) -> str:
    stream = StringIO()
    Printer(stream=stream).print_op(module)
    return stream.getvalue() + "\n"


def parse_module(text: str, name: str = "<text>") -> ModuleOp:
    """Parse IR of either dialect and check its structure. Raises xDSL's ParseError or DiagnosticException."""
    module = new_parser(new_context(), text, name).parse_module()
    module.verify()
    return module
