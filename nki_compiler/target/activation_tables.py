"""The Scalar engine's activation tables. Each holds a set of functions, and one table is loaded at a time.

Every table is known to hold the simple functions, and silu is known to share a table with neither exp nor rsqrt.
The rest of the grouping is assumed.
"""

from collections.abc import Mapping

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

TABLES_BY_FUNCTION = {
    function: frozenset(name for name, functions in TABLES.items() if function in functions)
    for function in frozenset().union(*TABLES.values())
}
"""The names of the tables that hold each function."""
