"""Cross-validation. Training fits bind on their own fold; one loss scores every held-out fold."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from convexreg.core.data import Data
from convexreg.core.parallel import in_batches
from convexreg.core.types import Array
from convexreg.fitting.dispatch import objective_of
from convexreg.fitting.run import Run
from convexreg.fitting.task import Task
from convexreg.model import Model
from convexreg.results.path import standard_errors
from convexreg.terms.base import Loss
from convexreg.tuning.folds import Fold
from convexreg.tuning.grid import Grid
from convexreg.tuning.losses import comparable_losses
from convexreg.tuning.paths import fit_grid, report_path
from convexreg.tuning.scorers import scorer_losses
from convexreg.tuning.selection import Criterion, Scores


def asks_for_folds(cv: Any, groups: Any, scoring: Any = None, rule: str = "min") -> bool:
    """Whether any argument of cross-validation was given, which makes it the default criterion."""
    return cv is not None or groups is not None or scoring is not None or rule != "min"


@dataclass
class CrossValidation(Criterion):
    folds: list[Fold]
    #: Binds a model on a fold's training rows.
    prepare: Callable[[Model, Data], Task]
    #: A bound loss, or a scikit-learn scorer or its name. By default the judge's own loss.
    scoring: Any = None
    rule: str = "min"
    n_jobs: int | None = None
    max_df: float | None = None
    #: The bound model that scores and weighs the held-out rows. By default the one that is tuned.
    judge: Model | None = None
    progress: bool = True

    name = "cv"

    def score(self, task: Task, alphas: Array, run: Run) -> Scores:
        return self.of_model(task.bound.declared, task, alphas)

    def of_model(self, model: Model, task: Task, alphas: Array) -> Scores:
        """The scores of a model that stands for the task's own on the folds."""
        data, judge, scorer = task.data, self.judge or task.model, self.scoring
        judge = judge.unchecked(penalty=None, constraints=(), fit_intercept=True)
        if isinstance(scorer, Loss):
            judge, scorer = judge.unchecked(loss=scorer), None
        weights = judge.weigh(data).weights
        folds = [fold for fold in self.folds if all(weights[rows].any() for rows in fold)]
        if not folds:
            raise ValueError("cv has no fold with rows of positive weight on both sides.")
        job = _Folds(folds, self.prepare, model, judge, scorer, data, alphas)
        table = np.concatenate(in_batches([job.scores], len(folds), self.n_jobs, self.progress))
        means = table.mean(axis=0)
        # A held-out score has the error of the coefficients, far above that of the objective.
        return Scores(means, 1e-8 * abs(means.min()), folds=table)

    def choose(self, scores: Scores, alphas: Array) -> int:
        best = scores.lowest
        if self.rule == "min" or scores.folds is None:
            return best
        within = scores.values <= scores.values[best] + standard_errors(scores.folds[:, best])
        within &= (alphas >= alphas[best]).all(axis=1)
        return int(np.argmax(np.where(within, np.prod(alphas, axis=1), -1)))


@dataclass
class _Folds:
    """All that a worker needs to score folds along a grid."""

    folds: list[Fold]
    prepare: Callable[[Model, Data], Task]
    model: Model
    judge: Model
    scorer: Any
    data: Data
    alphas: Array

    def scores(self, batch: range) -> list[Array]:
        return [self._score(*self.folds[k]) for k in batch]

    def _score(self, train: Array, test: Array) -> Array:
        task = self.prepare(*self.model.resample(self.data, train))
        path = report_path(task, self.alphas, fit_grid(task, Grid(self.alphas)))
        intercepts = path.intercepts.reshape(len(self.alphas), -1)
        central = intercepts[:, [task.model.loss.central_level]]
        judge, held_out, _ = Model.counted(*self.judge.resample(self.data, test))
        is_judged = self.scorer is None and judge.entries(held_out).shape == path.coefs.shape[1:]
        if getattr(path.outputs, "name", None) == "level" and not is_judged:
            raise ValueError("At several levels, scoring must be a loss with as many levels.")
        if self.scorer is not None:
            own = central[:, 0] if path.outputs is None else intercepts
            return scorer_losses(self.scorer, path.coefs, own, held_out, task.model.loss)
        if not is_judged:
            raise ValueError("scoring must be a loss with as many outputs as the model's own.")

        def losses(judge: Model, data: Data) -> Array:
            objective = objective_of(judge, data)
            levels = intercepts if intercepts.shape[1] == objective.intercepts else central
            points = np.concatenate(list(map(objective.to_theta, path.coefs, levels)))
            return comparable_losses(objective, points)

        if not judge.loss.has_risk_sets:
            return losses(judge, held_out)
        # A few held-out rows make poor risk sets. So they are scored by what they add to the loss
        # of the training rows (Verweij and van Houwelingen 1993).
        weights = self.judge.weigh(self.data).weights
        both, trained = (
            weights[rows].sum() * losses(*Model.counted(*self.judge.resample(self.data, rows))[:2])
            for rows in (np.append(train, test), train)
        )
        return (both - trained) / weights[test].sum()
