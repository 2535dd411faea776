"""The closed forms, as functions of plain numbers. Equation numbers are those of docs/margin-bounds.md.

A `*_complexity` is a ceiling on the Rademacher complexity of a class of norm 1: multiply it by Λ.
"""

import math

import numpy as np

from mklrun.base import Array
from mklrun.methods.priors import kl_inverse
from mklrun.problems.sets import norm

ETA = 23 / 22
GROWTH = 1.1  # of the nested classes in (6.1)
MEYER_HONORIO_POWER = 1 - math.log2(3) / 2  # 0.208: of m in their complexity. Their αᵀKα has twice this, less 1
ORDERS = np.arange(1, 65)


def conjugate(p: float) -> float:
    """p*, with 1/p + 1/p* = 1."""
    return math.inf if p == 1 else 1.0 if p == math.inf else p / (p - 1)


def integer_conjugate(p: float) -> int | None:
    """p* if it is a whole number, to the three digits in which p is usually typed."""
    whole = round(conjugate(p)) if p > 1 else 0
    return whole if whole and math.isclose(conjugate(p), whole, rel_tol=1e-3) else None


def ramp_loss(margins: Array, rho: float = 1.0) -> float:
    """The mean margin loss at margin ρ."""
    return float(np.clip(1 - margins / rho, 0, 1).mean())


def margin_confidence(n: int, delta: float) -> float:
    """The last term of (1.1)."""
    return 3 * math.sqrt(math.log(2 / delta) / (2 * n))


def harmonic_ceiling(theta: Array, singles: Array) -> float:
    """(2.2) and (2.3). A kernel without a finite optimum adds nothing."""
    used = theta > 0
    total = float((theta[used] / singles[used]).sum())
    return 1 / total if total else math.inf


def hinge_ceiling(theta: Array, singles: Array) -> float:
    """Twice (2.4), from each kernel's 2J."""
    used = theta > 0
    return float(theta[used] @ singles[used] / theta.sum() ** 2)


def meyer_honorio_ceiling(singles: Array) -> float:
    """(2.1), with the factor 3 at every m."""
    return float(3 * len(singles) ** -math.log2(3) * singles.sum())


def log_factor(m: int) -> float:
    """What learning θ costs: η e max(1, ⌈ln m⌉)."""
    return ETA * math.e * max(1, math.ceil(math.log(m)))


def radius_complexity(n: int, m: int, R: float, p: float = 1.0) -> float:
    """(3.3), for p = 1 or a whole p*."""
    r = integer_conjugate(p)
    return R * math.sqrt((ETA * r * m ** (1 / r) if r else log_factor(m)) / n)


def meyer_honorio_complexity(n: int, m: int, R: float) -> float:
    """(2.1b) at B = 1, for a learned subset of the kernels."""
    return math.sqrt(3) * m**MEYER_HONORIO_POWER * radius_complexity(n, m, R)


def kloft_complexity(n: int, m: int, R: float, p: float) -> float:
    """(3.4), for any p."""
    return R * math.sqrt(log_factor(m) * m ** (1 / conjugate(p)) / n)


def trace_complexity(n: int, traces: Array, r: int) -> float:
    """(3.1), from the m traces, at the order r."""
    return math.sqrt(ETA * r * norm(traces, r)) / n


def moment_complexities(n: int, traces: Array, p: float) -> Array:
    """(3.2), for r = 1..64."""
    gaussian = np.exp(np.cumsum(np.log(2 * ORDERS - 1)) / ORDERS)
    spread = len(traces) ** np.maximum(0, 1 / conjugate(p) - 1 / ORDERS)
    return np.sqrt(gaussian * spread * [norm(traces, r) for r in ORDERS.tolist()]) / n


def spectral_complexity(n: int, traces: Array, frobenius: Array, largest: Array) -> float:
    """(3.5), from each kernel's trace, Frobenius norm and largest eigenvalue."""
    log = math.log(len(traces))
    return math.sqrt(traces.max() + 2 * frobenius.max() * math.sqrt(log) + 2 * largest.max() * log) / n


def bousquet_herrmann_terms(
    n: int, norm_over_margin: float, trace: float, ratio: float, delta: float
) -> tuple[float, float]:
    """The complexity and confidence terms of (4.1). `ratio` is the largest λ_max / trace."""
    return norm_over_margin * math.sqrt(trace * ratio / n), (4 + math.sqrt(2 * math.log(1 / delta))) / math.sqrt(n)


def srebro_ben_david_term(n: int, m: int, S: float, delta: float) -> float | None:
    """The root in (4.3), or None where one of its logarithms is not positive."""
    arguments = (128 * math.e * n**3 * S**2 / m, math.e * n / (8 * S) if S else 0, 128 * n * S**2)
    if min(arguments) <= 1:
        return None
    first, second, third = map(math.log, arguments)
    return math.sqrt(8 / n * (2 + m * first + 256 * S**2 * second * third + math.log(1 / delta)))


def stability_terms(n: int, R: float, Y: float, regularization: float, delta: float) -> tuple[float, float]:
    """β and the confidence term of (4.4)."""
    M = Y * (1 + R / math.sqrt(regularization))
    beta = 4 * M**2 * R**2 / (regularization * n)
    return beta, (2 * n * beta + M**2) * math.sqrt(math.log(1 / delta) / (2 * n))


def certified_terms(
    n: int, unit: float, length: float, base: float, b: float | None, delta: float
) -> tuple[float, float]:
    """The complexity and confidence terms of (6.1), for a predictor already divided by its margin."""
    j = max(1, math.ceil(math.log(length / base) / math.log(GROWTH))) if length > 0 else 1
    level = 0 if b is None else max(1, math.ceil(abs(b)))
    classes = j * (j + 1) * (level * (level + 1) or 1)
    return 2 * (base * GROWTH**j * unit + level / math.sqrt(n)), margin_confidence(n, delta / classes)


def monte_carlo_correction(n: int, kappa: float, draws: int, delta: float) -> float:
    """The last term of (7.2), for norm 1. `kappa` is the sum over the rows."""
    return math.sqrt(2 * kappa * math.log(1 / delta) / draws) / n


def holdout_bound(errors: int, rows: int, delta: float) -> float:
    """(8.1): the exact binomial tail."""
    from scipy.special import betainccinv

    return 1.0 if errors == rows else float(betainccinv(errors + 1, rows - errors, delta))


def compression_bound(k: int, n: int, log_delta: float) -> float:
    """(9.1): ε(k), the root of δ P(Bin(n, ε) > k) = ε n P(Bin(n, ε) = k). δ is given as ln δ, as it can be tiny."""
    from scipy.optimize import brentq
    from scipy.special import betainc, betaln

    def excess(epsilon: float) -> float:
        log_binomial = -math.log(n + 1) - betaln(k + 1, n - k + 1)
        log_mass = log_binomial + k * math.log(epsilon) + (n - k) * math.log1p(-epsilon)
        return log_delta + math.log(betainc(k + 1, n - k, epsilon)) - math.log(epsilon * n) - log_mass

    highest = 1 - 1e-15
    if k >= n or excess(highest) <= 0:
        return 1.0
    return float(brentq(excess, max(k, 1e-9) / n, highest, xtol=1e-15))


def mmd_deviation(n1: float, n2: float, R: float, delta: float) -> float:
    """The `deviation` of docs/mmd.md. With n2 infinite it is that of one sample from its distribution."""
    return R * math.sqrt(1 / n1 + 1 / n2) * (1 + math.sqrt(2 * math.log(1 / delta)))


def embedding_error(n: float, mean_diagonal: Array) -> Array:
    """4√(E k(x, x)/n): how far the mean embedding of n rows can be from that of their distribution."""
    return 4 * np.sqrt(mean_diagonal / n)


def clipped_holdout_bound(y: Array, predicted: Array, limit: float, delta: float) -> tuple[float, float]:
    """(9.4): the mean squared error of predictions clipped to ±limit, and the bound on its expectation."""
    error, largest = float(np.mean((np.clip(predicted, -limit, limit) - y) ** 2)), 4 * limit**2
    return error, largest * float(kl_inverse(error / largest, math.log(1 / delta) / len(y)))
