"""The xDSL context that nkic's parser and passes work in."""

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin
from xdsl.ir import Dialect

from nki_compiler.dialects import nki


def new_context() -> Context:
    """A context with both dialects. `trn` is loaded on first use, since a check never gets as far."""
    context = Context()
    context.load_dialect(Builtin)
    context.load_dialect(nki.NKI)
    context.register_dialect("trn", _trn_dialect)
    return context


def _trn_dialect() -> Dialect:
    from nki_compiler.dialects.trn import TRN

    return TRN
