"""The operators of `nki.language`. Call a binary one as `(x, y, dtype=None)`, and a unary one as `(x, dtype=None)`."""

from typing import Any

from nki_compiler.tracer.language.arithmetic import apply_operator
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values.opcodes import Opcode


class Op(Opcode):
    """An operator, such as `nl.add`. Instructions take it as `op`, and calling it computes a new tile."""

    def __call__(self, x: NkiTensor | float, y: Any = None, dtype: str | None = None) -> NkiTensor:
        """Return a new tile with the operator applied element-wise to `x`, or to `x` and `y`.

        One operand of a binary operator may be a constant or a (P, 1) tile.

        - Engines: those that the operator's own description names.
        - Memories: the operands are in SBUF or PSUM. The result is in the memory of the first full tile, except
          that `nl.copy` always writes SBUF. An operator that runs on GpSimd takes only SBUF.
        - Dtypes: any unpacked dtype of up to 32 bits, and only integers for a bitwise operator. The result has `dtype`,
          by default that of the first full tile.
        """
        return apply_operator(self, x, y, dtype)


add = Op("add")
"""`x + y`. A call runs on Vector, or GpSimd for two 32-bit integer tiles."""
subtract = Op("subtract")
"""`x - y`. A call runs on Vector, or GpSimd for two 32-bit integer tiles."""
multiply = Op("multiply")
"""`x * y`. A call runs on Vector, or GpSimd for two 32-bit integer tiles."""
divide = Op("divide")
"""`x / y`. No engine can run it: multiply by `nl.reciprocal(y)`."""
maximum = Op("maximum")
"""The larger of `x` and `y`. A call runs on Vector, or GpSimd for two 32-bit integer tiles."""
minimum = Op("minimum")
"""The smaller of `x` and `y`. A call runs on Vector, or GpSimd for two 32-bit integer tiles."""
abs_max = Op("abs_max")
"""Whichever of `x` and `y` has the larger magnitude, with its sign. Needs trn3.

A call runs on Vector, or GpSimd for two 32-bit integer tiles.
"""
abs_min = Op("abs_min")
"""Whichever of `x` and `y` has the smaller magnitude, with its sign. Needs trn3.

A call runs on Vector, or GpSimd for two 32-bit integer tiles.
"""
power = Op("power")
"""`x ** y`. A call runs on GpSimd."""
mod = Op("mod")
"""The remainder with the sign of `y`. No engine can run it."""
fmod = Op("fmod")
"""The remainder with the sign of `x`. No engine can run it."""
equal = Op("equal")
"""1 where `x == y`, else 0. A call runs on Vector, or GpSimd for two 32-bit integer tiles."""
not_equal = Op("not_equal")
"""1 where `x != y`, else 0. A call runs on Vector, or GpSimd for two 32-bit integer tiles."""
less = Op("less")
"""1 where `x < y`, else 0. A call runs on Vector, or GpSimd for two 32-bit integer tiles."""
less_equal = Op("less_equal")
"""1 where `x <= y`, else 0. A call runs on Vector, or GpSimd for two 32-bit integer tiles."""
greater = Op("greater")
"""1 where `x > y`, else 0. A call runs on Vector, or GpSimd for two 32-bit integer tiles."""
greater_equal = Op("greater_equal")
"""1 where `x >= y`, else 0. A call runs on Vector, or GpSimd for two 32-bit integer tiles."""
bitwise_and = Op("bitwise_and")
"""`x & y`. A call runs on Vector."""
bitwise_or = Op("bitwise_or")
"""`x | y`. A call runs on Vector."""
bitwise_xor = Op("bitwise_xor")
"""`x ^ y`. A call runs on Vector."""
left_shift = Op("left_shift")
"""`x << y`. A call runs on Vector."""
right_shift = Op("right_shift")
"""`x >> y`, which shifts zeros in even for a signed `x`. A call runs on Vector."""
logical_and = Op("logical_and")
"""1 where neither `x` nor `y` is zero, else 0. A call runs on Vector, or GpSimd for two 32-bit integer tiles."""
logical_or = Op("logical_or")
"""1 where `x` or `y` is not zero, else 0. A call runs on Vector, or GpSimd for two 32-bit integer tiles."""
logical_xor = Op("logical_xor")
"""1 where exactly one of `x` and `y` is zero, else 0. A call runs on Vector, or GpSimd for two 32-bit integer tiles."""
abs = Op("abs")
"""`|x|`. A call runs on Scalar."""
square = Op("square")
"""`x * x`. A call runs on Scalar."""
negative = Op("negative")
"""`-x`. A call runs on Vector."""
sign = Op("sign")
"""The sign of `x`: -1, 0 or 1. A call runs on Scalar."""
reciprocal = Op("reciprocal")
"""`1 / x`. A call runs on Vector."""
sqrt = Op("sqrt")
"""The square root. A call runs on Scalar."""
rsqrt = Op("rsqrt")
"""`1 / sqrt(x)`. A call runs on GpSimd."""
exp = Op("exp")
"""`e ** x`. A call runs on Scalar."""
log = Op("log")
"""The natural logarithm. A call runs on Scalar."""
log1p = Op("log1p")
"""`log(1 + x)`. Needs trn3. A call runs on GpSimd."""
sin = Op("sin")
"""The sine. A call takes any angle, but as the `op` of an activation it is valid only from -pi to pi.

A call runs on Vector and Scalar.
"""
cos = Op("cos")
"""The cosine. A call runs on Vector and Scalar."""
tan = Op("tan")
"""The tangent. A call runs on Vector and Scalar."""
arctan = Op("arctan")
"""The inverse tangent. It is valid only for `x` from -pi/2 to pi/2. A call runs on Scalar."""
tanh = Op("tanh")
"""The hyperbolic tangent. A call runs on Scalar."""
ceil = Op("ceil")
"""`x` rounded up to an integer. A call runs on Vector and Scalar."""
floor = Op("floor")
"""`x` rounded down to an integer. A call runs on Vector and Scalar."""
trunc = Op("trunc")
"""`x` rounded toward zero. A call runs on Vector and Scalar."""
invert = Op("invert")
"""`~x`. A call runs on Vector."""
logical_not = Op("logical_not")
"""`x xor 1`: 1 where `x` is zero, else 0. A call runs on Vector."""
sigmoid = Op("sigmoid")
"""`1 / (1 + exp(-x))`. A call runs on Scalar."""
relu = Op("relu")
"""`max(x, 0)`. A call runs on Scalar."""
gelu = Op("gelu")
"""`x * (1 + erf(x / sqrt(2))) / 2`. A call runs on Scalar."""
gelu_dx = Op("gelu_dx")
"""The derivative of `gelu`. A call runs on Scalar."""
gelu_apprx_tanh = Op("gelu_apprx_tanh")
"""`gelu`, approximated with `tanh`. A call runs on Scalar."""
gelu_apprx_sigmoid = Op("gelu_apprx_sigmoid")
"""`x * sigmoid(1.702 * x)`. A call runs on Scalar."""
gelu_apprx_sigmoid_dx = Op("gelu_apprx_sigmoid_dx")
"""The derivative of `gelu_apprx_sigmoid`. A call runs on Scalar."""
silu = Op("silu")
"""`x * sigmoid(x)`. A call runs on Scalar."""
silu_dx = Op("silu_dx")
"""The derivative of `silu`. A call runs on Scalar."""
softplus = Op("softplus")
"""`log(1 + exp(x))`. A call runs on Scalar."""
mish = Op("mish")
"""`x * tanh(softplus(x))`. A call runs on Scalar."""
erf = Op("erf")
"""The error function. A call runs on Scalar."""
erf_dx = Op("erf_dx")
"""The derivative of `erf`. A call runs on Scalar."""
copy = Op("copy")
"""`x` unchanged, copied into SBUF. A call runs on Vector."""
prelu = Op("prelu")
"""`x` where it is positive, else `x * relu_param`. Only for the `op` of an activation."""
bypass = Op("bypass")
"""Skips a stage of `nisa.activate2`."""
average = Op("average")
"""The mean. Only for the `op` of `nisa.tensor_partition_reduce`."""
