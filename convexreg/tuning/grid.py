"""The strengths at which a path is fitted."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from convexreg.core.arguments import as_floats, check_fraction
from convexreg.core.matrices import dense
from convexreg.core.types import Array
from convexreg.fitting.run import Run
from convexreg.fitting.search.subsets import counting_column, subset_strengths
from convexreg.fitting.starts import subset_start
from convexreg.fitting.task import Task
from convexreg.model import Model
from convexreg.terms.base import Shrinkage
from convexreg.tuning.breakpoints import check_applies, exact_path
from convexreg.tuning.top_strength import top_strength

#: The most strengths on an automatic grid.
MAX_FITS = 100_000


@dataclass
class Grid:
    #: The strengths, a row a fit.
    alphas: Array
    #: The values of each strength, if the grid is automatic.
    axes: list[Array] | None = None
    #: The solution at the first point, where it is known.
    null: Array | None = None
    #: All the fits, if finding the strengths gave them.
    run: Run | None = None
    #: Whether the values end where they do by default, and not where the user asked.
    has_default_end: bool = False


def with_unset_strength(model: Model) -> Model:
    """The model without its strength, if it has only one."""
    places = model.own_strengths
    return model.with_strengths(places, [None]) if len(places) == 1 else model


def strengths_at(task: Task, alphas: Array) -> Array:
    """All strengths, for rows of the varied ones. Rows of no length vary none."""
    strengths = task.objective.strengths.repeat(len(alphas), axis=0)
    for column, source, multiple in task.varied_columns if alphas.size else ():
        strengths[:, column] = multiple * alphas[:, source]
    return strengths


def model_at(task: Task, alpha: Array) -> Model:
    """The bound model at one row of the varied strengths."""
    return task.model.with_strengths(task.varied if alpha.size else (), alpha)


def grid_of(
    task: Task, alphas: Any = None, n_alphas: int | None = None, eps: float | None = None
) -> Grid:
    varied = task.varied
    if isinstance(alphas, str):
        return _breakpoints(task, alphas, n_alphas, eps)
    if alphas is not None:
        return Grid(_checked(alphas, len(varied)))
    if counting_column(task.objective) in [task.objective.places.index(k) for k in varied]:
        return _sizes(task)
    if n_alphas is None:
        n_alphas = 100 if len(varied) == 1 else 10
    elif type(n_alphas) is not int or n_alphas < 1 or n_alphas ** len(varied) > MAX_FITS:
        most = int(MAX_FITS ** (1 / len(varied)))
        check_scalar(n_alphas, "n_alphas", Integral, min_val=1, max_val=most)
    n, p = task.objective.data.X.shape
    # A selecting penalty soon interpolates wide data, while a ridge is still far from that.
    short = p >= n and any(placed.term.selects for placed in task.objective.placed)
    span = (1e-2 if short else 1e-4) if eps is None else check_fraction(eps, "eps")
    others, seed = strengths_at(task, np.zeros((1, len(varied)))), task.settings.random_state
    columns = map(task.objective.places.index, varied)
    tops = [top_strength(task.loop.default, others, k, task.starts, seed) for k in columns]
    axes = [falling(top, span, n_alphas) for top, _ in tops]
    null = tops[0][1] if len(tops) == 1 else None
    return Grid(crossed(axes), axes, null, has_default_end=eps is None)


def _sizes(task: Task) -> Grid:
    """The grid of a penalty on the number of columns, which has a strength for each size."""
    if len(task.varied) > 1:
        raise ValueError("Beside L0, give the other penalties a strength, or pass alphas.")
    others, seed = strengths_at(task, np.zeros((1, 1))), task.settings.random_state
    start = subset_start(task.loop, others, task.starts, seed)
    return Grid(subset_strengths(task.loop, others, start, seed)[:, None])


def _breakpoints(task: Task, alphas: str, n_alphas: int | None, eps: float | None) -> Grid:
    if alphas != "breakpoints":
        raise ValueError(f'alphas must be numbers or "breakpoints", not {alphas!r}.')
    if n_alphas is not None:
        raise ValueError('alphas="breakpoints" finds its own strengths: leave n_alphas out.')
    varied = task.varied
    check_applies(task.loop, strengths_at(task, np.ones((1, len(varied)))), len(varied))
    least = np.zeros((1, 1)) if eps is None else grid_of(task, None, 2, eps).alphas[1:]
    column = task.objective.places.index(varied[0])
    strengths, run = exact_path(task.loop, strengths_at(task, least), column)
    return Grid(strengths, run=run)


def _checked(alphas: Any, count: int) -> Array:
    """A user's strengths, a row each, falling."""
    alphas = np.atleast_1d(as_floats(alphas, "alphas"))
    if alphas.ndim == 1:
        alphas = crossed([alphas] * count)
    if alphas.shape[1:] != (count,) or not len(alphas):
        raise ValueError(f"alphas needs a column for each of the {count} strengths, and a row.")
    if alphas.min() < 0 or alphas.max() == np.inf:
        raise ValueError("alphas must be finite and not negative.")
    return alphas[np.lexsort(-alphas.T[::-1])]


def falling(top: float, eps: float, count: int) -> Array:
    return top * eps ** (np.arange(count) / max(count - 1, 1))


def crossed(axes: list[Array]) -> Array:
    """Every combination, a row each, with the last strength changing fastest."""
    if len(axes) == 1:
        return axes[0][:, None]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def down_to_small_columns(task: Task, place: int, axis: Array) -> Array:
    """One strength's values, continued if a column in large units has set their start.

    Beside a timestamp, say, they would end before any other column could enter.
    """
    term: Any = task.model.penalties[place]
    # Weights from the data, such as adaptive ones, already make up for the units.
    parts = (part for part in task.bound.declared.penalties if isinstance(part, Shrinkage))
    is_adaptive = any(part.rule("weights") is not None for part in parts)
    is_plain = not is_adaptive and term.operator is None and term.selects
    if task.bound.declared.standardize or not is_plain or not axis[0] > axis[-1] > 0:
        return axis
    data = task.objective.data
    # SciPy sorts a sparse matrix in place to find its extremes.
    X: Any = data.X.copy() if sparse.issparse(data.X) else data.X
    low, high = (np.ravel(dense(end(axis=0))) for end in (X.min, X.max))
    ranges = np.sort((high - low)[high - low > 1e-14 * np.abs(high)])
    if not len(ranges):
        return axis
    # On wide data the smallest column's turn may come only long after the others interpolate.
    ratio = ranges[-1] / ranges[0 if data.p < data.n else (len(ranges) - 1) // 2]
    if ratio <= 100:
        return axis
    # The small columns get half of the usual span.
    steps = np.log(ratio) / np.log(axis[0] / axis[1]) - (len(axis) - 1) / 2
    return longer(axis, int(np.clip(np.ceil(steps), 0, 10 * len(axis))))


def longer(axis: Array, more: int) -> Array:
    return np.append(axis, axis[-1] * (axis[1] / axis[0]) ** np.arange(1, more + 1))
