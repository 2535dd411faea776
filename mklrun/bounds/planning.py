"""The closed forms for given sizes, with no data."""

import math

import numpy as np

from mklrun.bounds import formulas


def planned_bounds(
    n: int, m: int, R: float, margin: float, p: float, loss: float, delta: float
) -> dict[str, float | None]:
    """Bounds for a class of norm 1 at this margin, where `loss` is the margin loss and every trace is n R².

    For the two kernel-sum bounds, `margin` is that of each kernel alone: 1/B.
    """
    length, traces = 1 / margin, np.full(m, n * R**2)
    r, convex = formulas.integer_conjugate(p), p == 1
    moment = float(formulas.moment_complexities(n, traces, p).min())
    complexities = {
        "cmr": formulas.radius_complexity(n, m, R, p) if convex or r else None,
        "cmr_trace": min(formulas.trace_complexity(n, traces, k) for k in ([r] if r else range(1, 65)))
        if convex or r
        else None,
        "kloft": formulas.kloft_complexity(n, m, R, p),
        "moment": moment,
        "lanckriet": R * math.sqrt(m / n) if convex else None,
        "meyer_honorio": R * math.sqrt(formulas.meyer_honorio_ceiling(np.ones(m)) * m / n),
        "harmonic": R / math.sqrt(n),
    }
    confidence = formulas.margin_confidence(n, delta)
    values = {name: unit and loss + 2 * length * unit + confidence for name, unit in complexities.items()}
    root = formulas.srebro_ben_david_term(n, m, length * R, delta) if convex else None
    return values | {
        "moment_certified": loss + sum(formulas.certified_terms(n, moment, length, 1 / R, None, delta)),
        # At its most favourable: a flat spectrum, so that λ_max / trace = 1/n.
        "bousquet_herrmann": loss + sum(formulas.bousquet_herrmann_terms(n, length, n * R**2, 1 / n, delta))
        if convex
        else None,
        "srebro_ben_david": root and loss + root,
    }
