"""What each instruction computes, in NumPy. Every backend runs these functions and no others.

`function_for(form)` gives `function(state, *views)`, which takes one view for each access of the form and writes its
results in place. It reads all its inputs before it writes, and its bits do not depend on strides or alignment.
Addressing is the backend's job: the views are plain, and those of index tiles are ignored. Run the functions under
`np.errstate(all="ignore")`.

To add an instruction, write a function from its form to such a closure, and list it in its family's `MEANINGS`.
"""

from nki_compiler.backends.semantics import (
    activations,
    elementwise,
    gathers,
    matmul,
    mx,
    randomness,
    reductions,
    search,
    selection,
    sequencer,
    transfers,
)
from nki_compiler.backends.semantics.casts import convert
from nki_compiler.backends.semantics.operands import Function, Meaning
from nki_compiler.backends.semantics.sequencer import load_scalar, store_scalar
from nki_compiler.backends.semantics.state import CoreState, Fault
from nki_compiler.target.forms import Form

__all__ = ["MEANINGS", "CoreState", "Fault", "Function", "convert", "function_for", "load_scalar", "store_scalar"]

MEANINGS: dict[str, Meaning] = {
    **activations.MEANINGS,
    **elementwise.MEANINGS,
    **gathers.MEANINGS,
    **matmul.MEANINGS,
    **mx.MEANINGS,
    **randomness.MEANINGS,
    **reductions.MEANINGS,
    **search.MEANINGS,
    **selection.MEANINGS,
    **sequencer.MEANINGS,
    **transfers.MEANINGS,
}


def function_for(form: Form) -> Function:
    """The function of a form whose engine is selected, and whose run-time strides and counts are filled in."""
    function: Function | None = form.memo.get(function_for)
    if function is None:
        function = form.memo[function_for] = MEANINGS[form.kind](form)
    return function
