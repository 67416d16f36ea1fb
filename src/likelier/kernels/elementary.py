"""`exp` and `log1p` as series, which vectorise where the system's own would keep a loop scalar.

Each is good to a few units in the last place.
"""

import math

import numpy as np

from likelier.kernels.compile import Function, inner_kernel

_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
"""Split so that a whole multiple of the first part is exact."""
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / (2 * n + 1) for n in range(9, -1, -1))
_UNDERFLOW = 708.0
"""Past this, exp(-x) is subnormal, and is taken as zero."""
_TO_EXPONENT = 2.0**52 + 1023
"""Added to a whole number k, it leaves the exponent of 2^k in the lowest bits."""


def _part(function: Function) -> Function:
    """Its sums must be made in the order written."""
    return inner_kernel(function, forceinline=True, _nrt=False, fastmath={"contract"})


@_part
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = 0.0
    for at in range(len(coefficients)):
        total = total * x + coefficients[at]
    return total


@_part
def decay(x: float) -> float:
    """exp(-x), for x that is not negative."""
    k = np.rint(x * (-1 / math.log(2)))
    power = np.int64(np.float64(k + _TO_EXPONENT).view(np.int64) << 52).view(np.float64)
    value = _polynomial(_EXP_SERIES, -x - k * _LOG_2_HIGH - k * _LOG_2_LOW) * power
    return 0.0 if x > _UNDERFLOW else value


@_part
def log_one_plus(x: float) -> float:
    """For x from 0 to 1. Halving 1 + x where it is above √2 keeps the series short."""
    halved = x > math.sqrt(2) - 1
    s = (x - 1 if halved else x) / (x + 3 if halved else x + 2)
    return s * _polynomial(_ATANH_SERIES, s * s) + (math.log(2) if halved else 0.0)
