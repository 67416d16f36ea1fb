"""Series behind the likelihoods of dispersions and shapes."""

import math

import numpy as np

from likelier.arrays import Array
from likelier.kernels.compile import inner_kernel, kernel

_ASYMPTOTIC = 10
"""From here on, five terms of Stirling's series are good to 1e-13."""
_TABULATED = 256
_NEGLIGIBLE = -27.0
"""The log of a term, relative to the one at the peak, at which a sum ends."""


@inner_kernel
def _remainder(x: float) -> tuple[float, float, float]:
    t, product, inverses, squares = x, 1.0, 0.0, 0.0
    while t < _ASYMPTOTIC:
        inverse = 1 / t
        product, inverses, squares = product * t, inverses + inverse, squares + inverse * inverse
        t += 1
    i = 1 / t
    j = i * i
    value = i * (1 / 12 - j * (1 / 360 - j * (1 / 1260 - j * (1 / 1680 - j / 1188))))
    first = -j * (1 / 12 - j * (1 / 120 - j * (1 / 252 - j * (1 / 240 - j / 132))))
    second = i * j * (1 / 6 - j * (1 / 30 - j * (1 / 42 - j * (1 / 30 - j * 5 / 66))))
    if x < _ASYMPTOTIC:
        log_t, log_x, k = math.log(t), math.log(x), 1 / x
        value += (t - 0.5) * log_t - (x - 0.5) * log_x - (t - x) - math.log(product)
        first += log_t - log_x - inverses + (k - i) / 2
        second += squares + i - k + (j - k * k) / 2
    return value, first, second


@kernel
def _fill_remainders(x: Array, out: Array) -> None:
    found = 0.0, 0.0, 0.0
    for i in range(len(x)):
        # A parameter without terms is the same in every row.
        if i == 0 or x[i] != x[i - 1]:
            found = _remainder(x[i]) if x[i] > 0 else (np.nan, np.nan, np.nan)
        out[0, i], out[1, i], out[2, i] = found


def stirling_remainder(x: Array) -> Array:
    """log Γ(x) less Stirling's approximation, and its first two derivatives: 3 × len(x).

    Written with these, a likelihood keeps its digits as a shape runs to infinity.
    """
    _fill_remainders(np.array(x, dtype=float), out := np.empty((3, len(x))))
    return out


@inner_kernel
def _count_terms(n: float, shape: float) -> tuple[float, float, float]:
    value, first, second = _remainder(n * shape)
    return value + _remainder(n)[0], n * first, n * n * second


@kernel
def _fill_tweedie_sums(log_peaks: Array, shape: float, out: Array) -> None:
    table = np.empty((_TABULATED, 4))
    for k in range(1, _TABULATED):
        table[k, 0], table[k, 1], table[k, 2] = _count_terms(float(k), shape)
        table[k, 3] = math.log(k)
    power = 1 + shape
    for i in range(len(log_peaks)):
        log_peak = log_peaks[i]
        peak = math.exp(log_peak)
        # A smooth bell is summed as well by every few terms as by all of them.
        stride = max(np.floor(math.sqrt(peak / power) / 1.3), 1.0)
        start = max(np.floor(peak + 0.5), 1.0)
        top = total = by_u = by_v = by_uu = by_uv = by_vv = 0.0
        for step in (stride, -stride):
            n = start if step > 0 else start + step
            while n >= 1:
                u = n - peak
                if n < _TABULATED:
                    k = int(n)
                    rest, slope, bend = table[k, 0], table[k, 1], table[k, 2]
                    gap = n * (table[k, 3] - log_peak) - u
                else:
                    rest, slope, bend = _count_terms(n, shape)
                    gap = n * math.log1p(u / peak) - u
                term, v = -power * gap - rest, -gap - slope
                top = term if n == start else top
                if not term - top > _NEGLIGIBLE:
                    break
                weight = math.exp(term - top)
                total, by_u, by_v = total + weight, by_u + weight * u, by_v + weight * v
                by_uu, by_uv = by_uu + weight * u * u, by_uv + weight * u * v
                by_vv += weight * (v * v - bend)
                n += step
        u, v = by_u / total, by_v / total
        out[0, i], out[1, i], out[2, i] = top + math.log(total * stride), power * u, v
        out[3, i] = power * (power * (by_uu / total - u * u) - peak)
        out[4, i], out[5, i] = u + power * (by_uv / total - u * v), by_vv / total - v * v


def tweedie_sums(log_peaks: Array, shape: float) -> Array:
    """The log of the sum over counts in Tweedie's density (Dunn and Smyth, 2005), and derivatives.

    Term n is exp(-(1 + a) (n log(n / N) - n + N) - r(n) - r(n a)), for a peak N, amounts of shape
    a, and Stirling's remainder r. With l = log N, the six rows are the value and its derivatives
    in l, a, ll, la and aa.
    """
    # Past this peak, neighbouring counts round to the same number.
    _fill_tweedie_sums(np.clip(log_peaks, -600, 46), shape, out := np.empty((6, len(log_peaks))))
    return out
