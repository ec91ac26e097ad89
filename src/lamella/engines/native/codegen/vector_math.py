"""Element-wise functions as vector code, with no calls to a maths library.

Each transcendental function reduces its argument to a short interval and evaluates a polynomial
there. ERROR_BOUNDS holds for every float32, with subnormal inputs read as 0 and results below
2e-38 given as 0. Infinities and NaN give what NumPy gives.
"""

import functools
import math
import operator
import struct
from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from lamella.engines.native.codegen.builder import Value
from lamella.ops.names import Op

ERROR_BOUNDS = {"exp": 2e-7, "log": 2e-7, "tanh": 3e-7, "erf": 4e-7}  # relative

_ROUNDER = 1.5 * 2**23  # adding it leaves a float's whole part in its low bits
_LN2_HIGH = 355 / 512  # few bits, so that its multiples are exact
_LN2_LOW = math.log(2) - _LN2_HIGH

# name: (function, interval, degree). An even degree needs an interval not centred on 0.
_CURVES: dict[str, tuple[Callable[[float], float], tuple[float, float], int]] = {
    "exp": (lambda r: 2 * math.expm1(r) / r, (-0.347, 0.347), 5),
    "log": (lambda f: (math.log1p(f) - f) / f**2, (-0.293, 0.415), 8),
    "sin": (lambda s: (math.sin(s**0.5) / s**0.5 - 1) / s, (0, (math.pi / 2) ** 2), 4),
    "tanh": (lambda s: (math.tanh(s**0.5) / s**0.5 - 1) / s, (0, 0.625**2), 4),
}
# The ratio of two polynomials of degree 5 with the least relative error, found by Lawson's iteration.
_ERF_ABOVE = (1.9867812e-06, 0.00028456718, 0.0038833818, 0.05310186, 0.1935459, 1.1283791)
_ERF_BELOW = (3.7420232e-05, 0.0011855812, 0.015207325, 0.11535035, 0.50485814, 1.0)


@functools.cache
def _coefficients(name: str) -> list[float]:
    function, interval, degree = _CURVES[name]
    fitted = Chebyshev.interpolate(np.vectorize(function), degree, domain=interval)
    return [float(c) for c in fitted.convert(kind=Polynomial).coef[::-1]]


def _curve(name: str, x: Value) -> Value:
    return _polynomial(_coefficients(name), x)


def _polynomial(coefficients: Sequence[float], x: Value) -> Value:
    highest, *others = coefficients
    return functools.reduce(lambda total, c: x.code.fma(total, x, c), others, x.code.constant(highest))


def _absolute(x: Value) -> Value:
    return x.code.intrinsic("fabs", x)


def at_least(x: Value, bound: float | Value) -> Value:
    """max(x, bound), and NaN if x is: one instruction."""
    return x.code.select(x < bound, bound, x)


def at_most(x: Value, bound: float | Value) -> Value:
    return x.code.select(x > bound, bound, x)


def _extreme(one_sided: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    def function(a: Value, b: Value) -> Value:
        return a.code.select(b.differs(b), b, one_sided(a, b))  # folds away when b is a constant

    return function


def _floor(x: Value) -> Value:
    code = x.code
    size = _absolute(x)
    nearest = code.select(size < 2.0**23, code.intrinsic("copysign", size + 2.0**23 - 2.0**23, x), x)
    return code.select(nearest > x, nearest - 1.0, nearest)


def _exp(x: Value) -> Value:
    """eˣ = 2ⁿ⁻¹ · 2eʳ, where x = n ln 2 + r. Halving the power keeps 2¹²⁸ out of it."""
    code = x.code
    x = at_most(at_least(x, -87.5), 89.0)
    rounded = code.fma(x, 1 / math.log(2), _ROUNDER)
    n = rounded - _ROUNDER
    r = code.fma(n, -_LN2_LOW, code.fma(n, -_LN2_HIGH, x))
    power = ((rounded.cast("bitcast", "i32") + 126) << 23).cast("bitcast", "float")
    return code.fma(_curve("exp", r), r, 2.0) * power


def _log(x: Value) -> Value:
    """log x = n ln 2 + log(1 + f), where x = 2ⁿ(1 + f) and √½ ≤ 1 + f < √2."""
    code = x.code
    root_half = int(np.float32(0.5**0.5).view(np.int32))
    bits = x.cast("bitcast", "i32") + ((127 << 23) - root_half)
    n = ((bits >> 23) - 127).cast("sitofp", "float")
    f = ((bits & (2**23 - 1)) + root_half).cast("bitcast", "float") - 1.0
    result = code.fma(n, _LN2_HIGH, code.fma(_curve("log", f), f * f, n * _LN2_LOW) + f)
    result = code.select(x < math.inf, result, x)
    return code.select(x.equals(0.0), -math.inf, code.select(x < 0.0, math.nan, result))


def _tanh(x: Value) -> Value:
    code = x.code
    size = _absolute(x)
    square = x * x
    near = code.fma(_curve("tanh", square) * square, x, x)
    far = 1.0 - 2.0 / (_exp(size + size) + 1.0)
    return code.select(size < 0.625, near, code.intrinsic("copysign", far, x))


def _erf(x: Value) -> Value:
    """erf x ≈ x P(x²) / Q(x²) up to 4, where it is 1 in float32."""
    x = at_most(at_least(x, -4.0), 4.0)
    square = x * x
    ratio = x * _polynomial(_ERF_ABOVE, square) / _polynomial(_ERF_BELOW, square)
    return at_most(at_least(ratio, -1.0), 1.0)


def _sine(x: Value, half_turns: float) -> Value:
    """sin(x + half_turns · π) = ±sin r, where |r| ≤ π/2. Finding r in float64 keeps the digits of a large x."""
    code = x.code

    def combined(operation: str, value: Value, number: float) -> Value:
        constant = Value(code, "double", ["0x" + struct.pack(">d", number).hex()], False, 0)
        return code.op(operation + " {type} {0}, {1}", value, constant)

    wide = x.cast("fpext", "double")
    rounded = combined("fadd", combined("fadd", combined("fmul", wide, 1 / math.pi), half_turns), 1.5 * 2**52)
    turned = combined("fmul", combined("fsub", combined("fsub", rounded, 1.5 * 2**52), half_turns), math.pi)
    r = code.op("fsub {type} {0}, {1}", wide, turned).cast("fptrunc", "float")
    r = at_most(at_least(r, -math.pi / 2), math.pi / 2)
    sine = at_most(at_least(code.fma(_curve("sin", r * r) * (r * r), r, r), -1.0), 1.0)
    sign = rounded.cast("bitcast", "i64").cast("trunc", "i32") << 31  # An odd number of half turns flips it.
    return (sine.cast("bitcast", "i32") ^ sign).cast("bitcast", "float")


COMPARISONS: dict[Op, Callable[[Value, Value], Value]] = {
    Op.GREATER: operator.gt,
    Op.GREATER_EQUAL: operator.ge,
    Op.EQUAL: Value.equals,
}

FUNCTIONS: dict[Op, Callable[..., Value]] = {
    Op.COPY: lambda x: x,
    Op.COMMIT: lambda x: x,
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.DIVIDE: operator.truediv,
    Op.NEGATIVE: operator.neg,
    Op.MAXIMUM: _extreme(at_least),
    Op.MINIMUM: _extreme(at_most),
    Op.ABSOLUTE: _absolute,
    Op.FLOOR: _floor,
    Op.SQRT: lambda x: x.code.intrinsic("sqrt", x),
    Op.EXP: _exp,
    Op.LOG: _log,
    Op.TANH: _tanh,
    Op.ERF: _erf,
    Op.SIN: lambda x: _sine(x, 0.0),
    Op.COS: lambda x: _sine(x, 0.5),
    Op.STOP_GRADIENT: lambda x: x,
}
