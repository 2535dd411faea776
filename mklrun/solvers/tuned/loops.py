"""Compiled loops for the dense problem

    minimise ½ xᵀQx - pᵀx  over  lower <= x <= upper,  with Σx held constant if `balanced`.

Each works in place on x and on the gradient g = Qx - p, and returns after a bounded number of steps.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from mklrun.base import Array
from mklrun.machine import compiled

SOLVED, UNFINISHED, STUCK = 0, 1, 2
INDEX_MASK = (1 << 20) - 1
BLOCKED = 1e300


@intrinsic
def _bits(_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.int64))

    return types.int64(types.float64), generate


@compiled()
def _key(value: float, index: int) -> int:
    """An integer that sorts as a positive value does, with the index in its low bits: its maximum vectorises."""
    return (_bits(value) & ~INDEX_MASK) | index  # type: ignore[call-arg]


@compiled()
def _move(k: int, step: float, x: Array, lower: Array, upper: Array) -> None:
    """x[k] += step, landing exactly on a bound that the step reaches."""
    x[k] = upper[k] if step >= upper[k] - x[k] else lower[k] if step <= lower[k] - x[k] else x[k] + step


@compiled()
def pair_descent(Q: Array, g: Array, x: Array, lower: Array, upper: Array, tol: float, steps: int) -> int:
    """SMO with second-order pair selection (Fan, Chen and Lin 2005), until no pair violates by more than tol."""
    n, diagonal = len(x), np.diag(Q).copy()
    floor = 1e-14 * diagonal.max() + 1e-100
    no_rise, no_fall = np.where(x < upper, 0.0, BLOCKED), np.where(x > lower, 0.0, BLOCKED)
    i = np.argmin(g + no_rise)
    for _ in range(steps):
        if no_rise[i] > 0:
            return SOLVED
        row, least, own = Q[i], g[i], diagonal[i]
        best, worst = 0, 0
        for k in range(n):
            slope = max(g[k] - no_fall[k] - least, 0.0)
            best = max(best, _key(slope * slope / max(own + diagonal[k] - 2 * row[k], floor), k))
            worst = max(worst, _key(slope, k))
        j, highest = best & INDEX_MASK, g[worst & INDEX_MASK]
        if worst <= INDEX_MASK or highest - least <= tol:
            return SOLVED
        other = Q[j]
        step = min((g[j] - least) / max(own + diagonal[j] - 2 * row[j], floor), upper[i] - x[i], x[j] - lower[j])
        _move(i, step, x, lower, upper)
        _move(j, -step, x, lower, upper)
        for k in (i, j):
            no_rise[k], no_fall[k] = (0.0 if x[k] < upper[k] else BLOCKED), (0.0 if x[k] > lower[k] else BLOCKED)
        best, shift = 0, 2 * highest - least
        for k in range(n):
            g[k] += step * (row[k] - other[k])
            best = max(best, _key(shift - g[k] - no_rise[k], k))
        i = best & INDEX_MASK if best > INDEX_MASK else np.argmin(g + no_rise)
    return UNFINISHED


@compiled()
def coordinate_descent(Q: Array, g: Array, x: Array, lower: Array, upper: Array, tol: float, steps: int) -> int:
    """The same without the equality: move the one variable that violates most."""
    n, floor = len(x), 1e-14 * np.diag(Q).max() + 1e-100
    no_rise, no_fall = np.where(x < upper, 0.0, BLOCKED), np.where(x > lower, 0.0, BLOCKED)
    i, step = 0, 0.0
    for count in range(steps + 1):
        row, best = Q[i], 0
        for k in range(n):
            g[k] += step * row[k]
            best = max(best, _key(max(g[k] - no_fall[k], -g[k] - no_rise[k]), k))
        i = best & INDEX_MASK
        if best <= INDEX_MASK or abs(g[i]) <= tol / 2:
            return SOLVED
        if count < steps:
            step = min(max(-g[i] / max(Q[i, i], floor), lower[i] - x[i]), upper[i] - x[i])
            _move(i, step, x, lower, upper)
            no_rise[i], no_fall[i] = (0.0 if x[i] < upper[i] else BLOCKED), (0.0 if x[i] > lower[i] else BLOCKED)
    return UNFINISHED


@compiled(reorder=True)
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@compiled()
def _axpy(weight: float, source: Array, target: Array) -> None:
    for k in range(len(target)):
        target[k] += weight * source[k]


@compiled()
def _forward(R: Array, w: Array) -> Array:
    """Solve Rᵀu = w in place, for the leading block of an upper triangular R."""
    size = len(w)
    for i in range(size):
        w[i] /= R[i, i]
        _axpy(-w[i], R[i, i + 1 : size], w[i + 1 :])
    return w


@compiled()
def _backward(R: Array, w: Array) -> Array:
    size = len(w)
    for i in range(size - 1, -1, -1):
        w[i] = (w[i] - _dot(R[i, i + 1 : size], w[i + 1 :])) / R[i, i]
    return w


@compiled()
def _drop(R: Array, free: Array, size: int, position: int) -> None:
    """Remove a column of R, and restore the triangle by Givens rotations."""
    for i in range(size):
        row = R[i, max(position, i - 1) : size]
        for k in range(len(row) - 1):
            row[k] = row[k + 1]
    for i in range(position, size - 1):
        free[i] = free[i + 1]
        top, bottom = R[i, i : size - 1], R[i + 1, i : size - 1]
        length = np.hypot(top[0], bottom[0])
        cosine, sine = top[0] / length, bottom[0] / length
        for k in range(len(top)):
            top[k], bottom[k] = cosine * top[k] + sine * bottom[k], cosine * bottom[k] - sine * top[k]


@compiled()
def _append(R: Array, free: Array, size: int, Q: Array, j: int, lift: float, jitter: float, floor: float) -> None:
    column = _forward(R, Q[j][free[:size]] + lift)
    least = jitter * (Q[j, j] + lift) + floor
    R[:size, size] = column
    R[size, size] = np.sqrt(max(Q[j, j] + lift + least - _dot(column, column), least))
    free[size] = j


@compiled()
def active_set(
    Q: Array, g: Array, x: Array, lower: Array, upper: Array, balanced: bool, factor: Any, tol: float, steps: int
) -> tuple[int, int]:
    """The primal active-set method, whose speed does not depend on conditioning. Returns (state, free count).

    RᵀR = Q[free, free] + lift, with its diagonal raised by the fraction `jitter`. The lift changes nothing while
    Σx is constant. Along a flat direction the jitter gives a long step, which ends on a bound.
    """
    R, free, size, lift, jitter, floor = factor
    n, previous = len(x), np.inf
    change, is_free = np.empty(n), np.zeros(n, dtype=np.bool_)
    is_free[free[:size]] = True
    for _ in range(steps):
        F = free[:size]
        level = g[F].mean() if balanced and size else 0.0
        residual = np.abs(g[F] - level).max() if size else 0.0
        if residual <= tol or residual > previous / 2:  # the free variables are as good as they get
            if balanced and not size:
                level = np.where(x > lower, g, -np.inf).max()
            j, worst = -1, max(tol, 2 * residual)
            for k in range(n):
                excess = g[k] - level
                if not is_free[k] and abs(excess) > worst and (x[k] > lower[k] if excess > 0 else x[k] < upper[k]):
                    j, worst = k, abs(excess)
            if j < 0:
                return (SOLVED if residual <= tol else STUCK), size
            _append(R, free, size, Q, j, lift, jitter, floor)
            size, is_free[j], previous = size + 1, True, np.inf
            continue

        w = _forward(R, level - g[F])
        if balanced:
            ones = _forward(R, np.ones(size))
            _axpy(-_dot(ones, w) / _dot(ones, ones), ones, w)
        d = _backward(R, w)
        if balanced:
            d[np.argmax(np.abs(d))] -= d.sum()
        change[:] = 0.0
        for position in range(size):
            _axpy(d[position], Q[F[position]], change)
        descent, curvature = _dot(level - g[F], d), _dot(change[F], d)
        length, blocker = (max(descent, 0.0) / curvature if curvature > max(descent, 0.0) else 1.0), -1
        for position in range(size):
            k = F[position]
            if d[position] != 0:
                reach = ((upper[k] if d[position] > 0 else lower[k]) - x[k]) / d[position]
                if reach < length:
                    length, blocker = reach, position
        for position in range(size):
            _move(F[position], length * d[position], x, lower, upper)
        _axpy(length, change, g)
        previous = residual
        if blocker >= 0:
            k = F[blocker]
            x[k], is_free[k] = (upper[k] if d[blocker] > 0 else lower[k]), False
            _drop(R, free, size, blocker)
            size, previous = size - 1, np.inf
    return UNFINISHED, size
