"""The Scalar engine's activation tables. Each holds a set of functions, and one table is loaded at a time.

Every table is known to hold the simple functions, and silu is known to share a table with neither exp nor rsqrt.
The rest of the grouping is assumed.
"""

from collections.abc import Mapping

from nki_compiler.target.forms import Form

SIMPLE_FUNCTIONS = frozenset({"copy", "square", "abs", "sign", "relu", "prelu"})

_MAIN_FUNCTIONS = {
    "exp": ("exp", "tanh"),
    "log_exp": ("log", "exp"),
    "sigmoid": ("sigmoid", "tanh", "erf", "arctan"),
    "silu": ("silu", "tanh", "sin"),
    "silu_dx": ("silu_dx", "tanh"),
    "gelu": ("gelu", "gelu_dx", "tanh"),
    "gelu_tanh": ("gelu_apprx_tanh", "tanh"),
    "gelu_sigmoid": ("gelu_apprx_sigmoid", "gelu_apprx_sigmoid_dx", "tanh"),
    "erf_dx": ("erf_dx",),
    "softplus": ("softplus",),
    "mish": ("mish",),
    "sqrt": ("sqrt",),
    "rsqrt": ("rsqrt",),
    "reciprocal": ("reciprocal",),
    "trig": ("sin", "arctan"),
}

TABLES: Mapping[str, frozenset[str]] = {name: SIMPLE_FUNCTIONS | set(main) for name, main in _MAIN_FUNCTIONS.items()}
"""The functions in each table. If several tables hold a function, the compiler loads the first."""

_SERVING = {
    function: frozenset(name for name, functions in TABLES.items() if function in functions)
    for function in frozenset().union(*TABLES.values())
}
_NONE: frozenset[str] = frozenset()


def tables_for(form: Form) -> frozenset[str]:
    """The sets that serve a form; none if it needs no table."""
    if form.engine != "scalar":
        return _NONE
    if form.kind == "tensor_scalar":  # it runs as an activation that copies
        return _SERVING["copy"]
    if form.kind in ("activation", "activation_reduce", "activate2"):
        return _SERVING.get(form.options["op"], _SERVING["copy"])
    return _NONE
