"""The criteria that score a fit by its own rows and its degrees of freedom."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import gammaln

from convexreg.binding.capacity import capacity
from convexreg.core.types import Array
from convexreg.fitting.objective import Objective
from convexreg.fitting.run import Run
from convexreg.fitting.task import Task
from convexreg.results import Fit
from convexreg.tuning.dispersion import Pilot, pilot_of
from convexreg.tuning.grid import model_at
from convexreg.tuning.leverage import discount
from convexreg.tuning.losses import comparable_losses
from convexreg.tuning.selection import Criterion, Scores, df_along

DEFAULT = "qbic"


def _search_price(size: Array, n: int, p: int) -> Array:
    """Chen and Chen's price of a choice among all of its size."""
    gamma = 1 - np.log(n) / (2 * np.log(p)) if p * p > n else 0.0
    size = np.minimum(size, p)
    return 2 * gamma * (gammaln(p + 1) - gammaln(size + 1) - gammaln(p - size + 1))


def _price(objective: Objective, run: Run, df: Array) -> Array:
    """QBIC's price of each fit. Where only whole groups are selected, it counts groups."""
    rows, size, count = _rows(objective), df, objective.entries.p
    selecting = [each for each in objective.placed if each.term.selects]
    if selecting and all(each.term.groups is not None for each in selecting):
        norms = np.hstack([each.sizes(run.theta) for each in selecting])
        size, count = np.count_nonzero(norms, axis=1), norms.shape[1]
    return df * np.log(rows) + _search_price(size, rows, count)


#: What a fit pays for its degrees of freedom, among n rows and p columns, in units of deviance.
PRICES: dict[str, Callable[[Array, int, int], Array]] = {
    "aic": lambda df, n, p: 2 * df,
    "bic": lambda df, n, p: df * np.log(n),
    "ebic": lambda df, n, p: df * np.log(n) + _search_price(df, n, p),
    "hbic": lambda df, n, p: df * np.log(np.log(max(n, 3))) * np.log(p),
}
CRITERIA = (DEFAULT, "cp", *PRICES, "gcv")


def in_sample(criterion: Any, max_df: float | None = None) -> Criterion:
    """The criterion of one of `CRITERIA`, or of a user's function."""
    if callable(criterion):
        return Own(getattr(criterion, "__name__", "own"), criterion, max_df)
    return (Deviance if criterion in (DEFAULT, "cp") else LogLoss)(criterion, max_df)


@dataclass
class Deviance(Criterion):
    """The deviance 2 n · mean loss / φ, for one dispersion φ, and a price: QBIC and Mallows' Cp."""

    name: str = DEFAULT
    max_df: float | None = None
    #: In place of that of the pilot.
    dispersion: Any = None
    #: The last task and its pilot, for when the grid grows.
    _last: tuple[Task, Pilot] | None = field(default=None, init=False)

    @property
    def is_final(self) -> bool:
        """Whether a longer grid would leave the last pilot as it is."""
        return self._last is not None and self._last[1].is_final

    def score(self, task: Task, alphas: Array, run: Run) -> Scores:
        objective, df = task.objective, df_along(task, alphas, run)
        n = objective.data.n
        if not (self._last and self._last[0] is task and self.is_final):
            self._last = task, pilot_of(task, alphas, run, self.name == "cp")
        pilot = self._last[1]
        dispersion = pilot.dispersion if self.dispersion is None else self.dispersion
        losses, rows = _of_outputs(comparable_losses, objective, run), _rows(objective)
        deviance = 2 * n * (losses.T / dispersion).sum(axis=1)
        if self.name == "cp":
            values = deviance + 2 * df + len(losses) * (2 * task.model.fit_intercept - rows)
        else:
            values = deviance + _price(objective, run, df)
            if task.model.loss.may_drop_rows:
                allowed = np.where(df <= max(pilot.df, df.min()), values, np.inf)
                factors = np.full(len(losses), 2 * n / dispersion)
                values += discount(objective, run.theta, allowed, factors)
        return Scores(values, n * _resolution(task), df, dispersion=dispersion, cap=pilot.df)


@dataclass
class LogLoss(Criterion):
    """The criteria that estimate the noise from each fit's own loss."""

    name: str
    max_df: float | None = None

    def score(self, task: Task, alphas: Array, run: Run) -> Scores:
        objective, df = task.objective, df_along(task, alphas, run)
        n, p, rows = objective.data.n, objective.entries.p, _rows(objective)
        losses = _of_outputs(_plain_losses, objective, run) * (n / rows)
        pairs, count = zip(objective.losses, losses, strict=True), len(losses)
        misfit = sum(part.model.loss.misfit(loss, part.spread) for part, loss in pairs)
        if self.name != "gcv":
            # Where a fit can interpolate, the log of its loss falls without a bound.
            interpolates = capacity(objective.model, objective.data).spare <= 0
            cap = count * sparse_limit(rows, objective.data.p) if interpolates else np.inf
            values = misfit + PRICES[self.name](df, rows, p) / rows
            return Scores(values, _resolution(task), df, cap=cap)
        left = 1 - (df / count + task.model.fit_intercept) / rows
        values = np.divide(
            np.exp(misfit / count), left**2, out=np.full(len(df), np.inf), where=left > 0
        )
        return Scores(values, _resolution(task) * values.min(), df)


@dataclass
class Own(Criterion):
    """A user's function of a `Fit` and its degrees of freedom."""

    name: str
    function: Callable[[Fit, float], float]
    max_df: float | None = None

    def score(self, task: Task, alphas: Array, run: Run) -> Scores:
        df = df_along(task, alphas, run)
        fits = (task.report(run.take([k]), model_at(task, alpha)) for k, alpha in enumerate(alphas))
        values = np.array(list(map(self.function, fits, df.tolist())), float)
        if values.shape != df.shape or np.isnan(values).any():
            raise ValueError("criterion must return one number for each fit, and never NaN.")
        return Scores(values, 0.0, df)


def sparse_limit(n: int, p: int) -> float:
    """The largest model that n rows can tell from the others among p columns."""
    return n / max(2.0, np.log(p) if p >= n else 0.0)


def _of_outputs(losses: Callable[..., Array], objective: Objective, run: Run) -> Array:
    """Each output's losses along a run, a row each, with a share of the priors."""
    if len(objective.losses) == 1:
        return (losses(objective, run.theta, run.loss) + objective.prior(run.theta))[None]
    each = list(map(losses, objective.losses, objective.split(run.theta)))
    return np.array(each) + objective.prior(run.theta) / len(each)


def _plain_losses(objective: Objective, theta: Array, known: Array | None = None) -> Array:
    return objective.loss(theta) if known is None else known


def _rows(objective: Objective) -> int:
    """Priors count as rows."""
    return objective.data.n + sum(each.size for _, each in objective.priors) // len(objective.parts)


def _resolution(task: Task) -> float:
    """The relative error of the losses, which is larger if the search is loose."""
    return max(1e-7, 2 * min(task.settings.tol or 0.0, 1e-3))
