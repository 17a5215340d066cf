"""The operators. A binary one is called as `(x, y, dtype=None)`, and a unary one as `(x, dtype=None)`."""

from typing import Any

from nki_compiler.tracer.language.arithmetic import apply_operator
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values.opcodes import Opcode


class Op(Opcode):
    """An operator, such as `nl.add`. Instructions take it as `op`, and calling it computes a new tile."""

    def __call__(self, x: NkiTensor | float, y: Any = None, dtype: str | None = None) -> NkiTensor:
        """Return a new tile with the operator applied to `x`, or to `x` and `y`, as `dtype` if that is given."""
        return apply_operator(self, x, y, dtype)


add = Op("add")
"""`x + y`"""
subtract = Op("subtract")
"""`x - y`"""
multiply = Op("multiply")
"""`x * y`"""
divide = Op("divide")
"""`x / y`. No engine can run it: multiply by `nl.reciprocal(y)`."""
maximum = Op("maximum")
"""The larger of `x` and `y`."""
minimum = Op("minimum")
"""The smaller of `x` and `y`."""
abs_max = Op("abs_max")
"""Whichever of `x` and `y` has the larger magnitude, with its sign. Needs trn3."""
abs_min = Op("abs_min")
"""Whichever of `x` and `y` has the smaller magnitude, with its sign. Needs trn3."""
power = Op("power")
"""`x ** y`"""
mod = Op("mod")
"""The remainder with the sign of `y`. No engine can run it."""
fmod = Op("fmod")
"""The remainder with the sign of `x`. No engine can run it."""
equal = Op("equal")
"""1 where `x == y`, else 0."""
not_equal = Op("not_equal")
"""1 where `x != y`, else 0."""
less = Op("less")
"""1 where `x < y`, else 0."""
less_equal = Op("less_equal")
"""1 where `x <= y`, else 0."""
greater = Op("greater")
"""1 where `x > y`, else 0."""
greater_equal = Op("greater_equal")
"""1 where `x >= y`, else 0."""
bitwise_and = Op("bitwise_and")
"""`x & y`"""
bitwise_or = Op("bitwise_or")
"""`x | y`"""
bitwise_xor = Op("bitwise_xor")
"""`x ^ y`"""
left_shift = Op("left_shift")
"""`x << y`"""
right_shift = Op("right_shift")
"""`x >> y`, which shifts zeros in even for a signed `x`."""
logical_and = Op("logical_and")
"""1 where neither `x` nor `y` is zero, else 0."""
logical_or = Op("logical_or")
"""1 where `x` or `y` is not zero, else 0."""
logical_xor = Op("logical_xor")
"""1 where just one of `x` and `y` is zero, else 0."""
abs = Op("abs")
"""`|x|`"""
square = Op("square")
"""`x * x`"""
negative = Op("negative")
"""`-x`"""
sign = Op("sign")
"""-1, 0 or 1."""
reciprocal = Op("reciprocal")
"""`1 / x`"""
sqrt = Op("sqrt")
"""The square root."""
rsqrt = Op("rsqrt")
"""`1 / sqrt(x)`"""
exp = Op("exp")
"""`e ** x`"""
log = Op("log")
"""The natural logarithm."""
log1p = Op("log1p")
"""`log(1 + x)`. Needs trn3."""
sin = Op("sin")
"""The sine. A call takes any angle; as the `op` of an activation it holds from -pi to pi."""
cos = Op("cos")
"""The cosine."""
tan = Op("tan")
"""The tangent."""
arctan = Op("arctan")
"""The inverse tangent. The engine's holds for an `x` from -pi/2 to pi/2."""
tanh = Op("tanh")
"""The hyperbolic tangent."""
ceil = Op("ceil")
"""The least whole number that is not below `x`."""
floor = Op("floor")
"""The greatest whole number that is not above `x`."""
trunc = Op("trunc")
"""`x` without its fraction."""
invert = Op("invert")
"""`~x`"""
logical_not = Op("logical_not")
"""`x xor 1`: 1 where `x` is zero, else 0."""
sigmoid = Op("sigmoid")
"""`1 / (1 + exp(-x))`"""
relu = Op("relu")
"""`max(x, 0)`"""
gelu = Op("gelu")
"""`x * (1 + erf(x / sqrt(2))) / 2`"""
gelu_dx = Op("gelu_dx")
"""The derivative of `gelu`."""
gelu_apprx_tanh = Op("gelu_apprx_tanh")
"""`gelu`, approximated with `tanh`."""
gelu_apprx_sigmoid = Op("gelu_apprx_sigmoid")
"""`x * sigmoid(1.702 * x)`"""
gelu_apprx_sigmoid_dx = Op("gelu_apprx_sigmoid_dx")
"""The derivative of `gelu_apprx_sigmoid`."""
silu = Op("silu")
"""`x * sigmoid(x)`"""
silu_dx = Op("silu_dx")
"""The derivative of `silu`."""
softplus = Op("softplus")
"""`log(1 + exp(x))`"""
mish = Op("mish")
"""`x * tanh(softplus(x))`"""
erf = Op("erf")
"""The error function."""
erf_dx = Op("erf_dx")
"""The derivative of `erf`."""
copy = Op("copy")
"""`x` itself. A call copies it into SBUF."""
prelu = Op("prelu")
"""`x` where it is positive, else `x * relu_param`. Only for the `op` of an activation."""
bypass = Op("bypass")
"""Skips a stage of `nisa.activate2`."""
average = Op("average")
"""The mean. Only for the `op` of `nisa.tensor_partition_reduce`."""
