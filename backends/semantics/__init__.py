"""The semantics of each instruction, in NumPy. Every backend runs these functions and no others.

`function_for(form)` returns `function(state, *views)`, which takes one view for each access of the form and writes its
results in place. It reads all its inputs before it writes, and its bits do not depend on strides or alignment.
Addressing is the backend's job: the views are plain, and those of index tiles are ignored. Run the functions under
`np.errstate(all="ignore")`.

To add an instruction, write a builder that takes its form and returns such a function, and list the builder in its
module's `SEMANTICS`.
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
from nki_compiler.backends.semantics.operands import Builder, Function
from nki_compiler.backends.semantics.sequencer import load_scalar, store_scalar
from nki_compiler.backends.semantics.state import CoreState, Fault
from nki_compiler.target.forms import Form

__all__ = ["SEMANTICS", "CoreState", "Fault", "Function", "convert", "function_for", "load_scalar", "store_scalar"]

SEMANTICS: dict[str, Builder] = {
    **activations.SEMANTICS,
    **elementwise.SEMANTICS,
    **gathers.SEMANTICS,
    **matmul.SEMANTICS,
    **mx.SEMANTICS,
    **randomness.SEMANTICS,
    **reductions.SEMANTICS,
    **search.SEMANTICS,
    **selection.SEMANTICS,
    **sequencer.SEMANTICS,
    **transfers.SEMANTICS,
}


def function_for(form: Form) -> Function:
    """The function that executes a form. Its engine must be selected, and its run-time steps and counts filled in."""
    function: Function | None = form.memo.get(function_for)
    if function is None:
        function = form.memo[function_for] = SEMANTICS[form.kind](form)
    return function
