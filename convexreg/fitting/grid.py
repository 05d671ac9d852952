"""The automatic grid of strengths."""

import numpy as np

from convexreg.core.types import Array
from convexreg.fitting.loop import Loop
from convexreg.fitting.robust_start import robust_starts
from convexreg.fitting.threshold import entry_strength, kinks_of, null_weights


def top_strength(
    loop: Loop, strengths: Array, column: int, starts: Array | None, seed: object
) -> tuple[float, Array | None]:
    """Where one penalty's grid begins, and the null fit if that is the solution there.

    ``strengths`` holds those of the other penalties, and 0 in this one's column.
    """
    objective, router = loop.objective, loop.router
    problem, term = objective.problem, objective.placed[column].term
    unit = np.eye(1, strengths.shape[1], column)
    base = objective.tangent(None, strengths)
    direction = kinks_of(problem, objective.tangent(None, unit))
    power = 1.0
    if not term.convex:
        slopes = [
            term.at(np.array(alpha), 1.0).tangent(np.zeros(1))[0].item() for alpha in (1.0, 2.0)
        ]
        power = np.log2(slopes[1] / slopes[0]) if 0 < slopes[0] < slopes[1] < np.inf else 0.0

    entry = None
    if power and objective.model.loss.convex:
        entry = entry_strength(problem, router, base, direction)
    elif power:
        # The null fit must be stationary, and the first step from the start must lead to it.
        if starts is None:
            starts = robust_starts(loop, strengths, seed)
        point = starts[:1]
        entry = entry_strength(
            problem, router, base._replace(rows=objective.row_weights(point)), direction
        )
        if entry is not None:
            held, point = null_weights(base, direction), entry[1]
            for _ in range(30):
                rows = objective.row_weights(point)
                last, point = point, router.solve(problem, held._replace(rows=rows), point).theta
                if np.abs(point - last).max() <= 1e-4 * objective.raw.spread:
                    break
            at_null = entry_strength(problem, router, base._replace(rows=rows), direction)
            entry = max(entry[0], 1.01 * at_null[0] if at_null else 0.0), None  # type: ignore[assignment]
    if entry is None:
        return _saturation(loop, strengths, column, starts), None
    return entry[0] ** (1 / power), entry[1]


def _saturation(loop: Loop, strengths: Array, column: int, starts: Array | None) -> float:
    """For a penalty that zeroes nothing: where the loss has made 99% of its rise with α.

    The trial strengths surround the one at which slopes of the size of y cost as much as the loss.
    """
    objective = loop.objective
    size, unit = objective.design.size, np.eye(1, strengths.shape[1], column)
    typical = objective.raw.spread * np.cos(np.arange(size) ** 2)[None] / np.sqrt(size)
    cost = objective.placed[column].value(typical, np.ones((1, 1)))[0]
    middle = objective.raw.spread**objective.model.loss.degree / cost if cost > 0 else 1.0
    trials = middle * 10 ** np.arange(5, -4.1, -0.5)
    loss = loop.descend(
        None if starts is None else starts[:1], strengths + trials[:, None] * unit, 20
    ).loss
    rise = loss.max() - loss.min()
    if not rise > 1e-9 * np.abs(loss).max():
        return float(middle)
    below = int(np.argmax(loss < loss.max() - rise / 100))
    return float(trials[max(below - 1, 0)])


def falling(top: float, eps: float, count: int) -> Array:
    return top * eps ** (np.arange(count) / max(count - 1, 1))


def crossed(axes: list[Array]) -> Array:
    """Every combination, a row each, with the last strength changing fastest."""
    if len(axes) == 1:
        return axes[0][:, None]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
