"""The way from a declared model to a `Task`: binding, with pilots that are fitted or tuned here."""

from typing import Any

import numpy as np

from convexreg.binding.bind import bind
from convexreg.binding.choices import with_scales, with_screen
from convexreg.binding.pilots import Request
from convexreg.core.data import Data
from convexreg.core.errors import warn_collapsed
from convexreg.fitting.task import Settings, Task
from convexreg.model import Model, check_model
from convexreg.results import Fit
from convexreg.tuning.criteria import Deviance, LogLoss, sparse_limit
from convexreg.tuning.grid import Grid, grid_of, strengths_at
from convexreg.tuning.selection import select

#: The length of a pilot's grid.
PILOT_ALPHAS = 50
#: A fit with more coefficients than this is slow.
LARGE = 250


class PilotFitter:
    """Fits each pilot once, and the same way for any solver, so that all solve one problem."""

    def __init__(self, random_state: Any) -> None:
        self.settings = Settings(random_state=random_state)
        self.known: list[tuple[Request, Data, Fit]] = []

    def __call__(self, request: Request, data: Data, start: Fit | None) -> Fit:
        for known, rows, fit in self.known:
            if known == request and _same_rows(rows, data):
                return fit
        check_model(request.model)
        model = with_scales(request.model, data)
        model = with_screen(model, data) if request.may_choose else model
        task = Task(bind(model, data, self, request.may_choose), data, self.settings, start)
        fit = _tuned(task, request.by_ebic) if model.unset_strengths else task.fit()
        self.known.append((request, data, fit))
        return fit


def _tuned(task: Task, by_ebic: bool) -> Fit:
    """The choice on the default grid, whose slow end is fitted only if the rest calls for it."""
    most = sparse_limit(task.objective.data.n, task.data.p) * len(task.objective.losses)
    criterion = LogLoss("ebic", most) if by_ebic else Deviance()
    whole = grid_of(task, n_alphas=PILOT_ALPHAS)
    first = _without_large_fits(task, whole)
    if first is not whole and most > 4 * LARGE:
        # The slow end, which the deviance cross-validates, would take minutes.
        return select(task, LogLoss("ebic", most), first).best
    fit = select(task, criterion, first).best
    if first is not whole and isinstance(criterion, Deviance) and not criterion.is_final:
        return select(task, criterion, whole).best
    return fit


def _without_large_fits(task: Task, grid: Grid) -> Grid:
    """A grid, cut where its fits are large and four times the size that EBIC prefers."""
    n, p = task.objective.data.X.shape
    if not (LARGE < n < 3 * p and p > LARGE and task.model.convex and grid.alphas.shape[1] == 1):
        return grid
    least, preferred = np.inf, 0
    for count, alpha in enumerate(grid.alphas[:, None], 1):
        run = task.loop.descend(None, strengths_at(task, alpha))
        size = int(np.count_nonzero(run.theta))
        least, preferred = min(
            (least, preferred), (LogLoss("ebic").score(task, alpha, run).values[0], size)
        )
        if size > max(LARGE, 4 * preferred):
            return Grid(grid.alphas[:count], null=grid.null)
    return grid


def _same_rows(first: Data, second: Data) -> bool:
    """One fitter sees one table, whose rows differ only in their weights and in which are kept."""
    return first is second or (
        np.array_equal(first.weights, second.weights)
        and np.array_equal(first.y, second.y)
        and np.array_equal(first.observed, second.observed)
        and (first.X is second.X or not (first.X != second.X).sum())
    )


def prepare(
    model: Model,
    data: Data,
    settings: Settings,
    start: Any = None,
    may_choose: bool = False,
    fitter: PilotFitter | None = None,
) -> Task:
    """Bind a model to data, and build its objective.

    The model is taken literally, unless ``may_choose`` lets better pilots replace its own.
    """
    check_model(model)
    model = model.under(data.formula)
    if data.names:
        model = model.with_penalties(part.on_columns(data) for part in model.penalties)
    bound = bind(model, data, fitter or PilotFitter(settings.random_state), may_choose)
    if bound.has_collapsed:
        warn_collapsed(data.y)
    return Task(bound, data, settings, start)
