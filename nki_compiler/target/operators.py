"""The names of the operators that instructions take, grouped by class."""

BITWISE = frozenset({"bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"})
COMPARISONS = frozenset({"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"})
LOGICAL = frozenset({"logical_and", "logical_or", "logical_xor"})
MAGNITUDE = frozenset({"abs_max", "abs_min"})
BINARY = frozenset({"add", "subtract", "multiply", "maximum", "minimum", "power"}) | COMPARISONS | LOGICAL | MAGNITUDE
UNARY = frozenset({"abs", "square", "relu", "rsqrt", "reciprocal"})
ARITHMETIC = BINARY | UNARY
REDUCTIONS = (
    frozenset({"add", "subtract", "multiply", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"})
    | LOGICAL
)
NO_INSTRUCTION = frozenset({"divide", "mod", "fmod"})

SCALAR_ACTIVATIONS = frozenset(
    {"copy", "square", "abs", "sign", "relu", "prelu", "sigmoid", "tanh", "exp", "erf", "erf_dx", "gelu", "gelu_dx"}
    | {"gelu_apprx_tanh", "gelu_apprx_sigmoid", "gelu_apprx_sigmoid_dx", "silu", "silu_dx", "softplus", "mish"}
    | {"log", "sqrt", "rsqrt", "reciprocal", "sin", "arctan"}
)
GPSIMD_ACTIVATIONS = frozenset({"sigmoid", "silu", "softplus", "exp", "log", "sqrt", "rsqrt", "log1p"})

COMPOSITE = frozenset({"negative", "cos", "tan", "ceil", "floor", "trunc", "logical_not"})
"""Functions of `nki.language` that take several instructions, and so cannot be the operator of one."""

OPERATORS = (
    BITWISE | ARITHMETIC | NO_INSTRUCTION | SCALAR_ACTIVATIONS | GPSIMD_ACTIVATIONS | COMPOSITE | {"bypass", "average"}
)
"""Every name that an operator option can hold. The verifier decides whether a given instruction supports it."""
