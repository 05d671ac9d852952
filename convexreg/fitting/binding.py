"""Binding: before any solver runs, every rule in a model becomes numbers.

Row weights come first, then the constraints, the loss, priors and the other penalties, so that each
pilot shares what is already bound.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from convexreg.core.data import Data
from convexreg.core.declaration import Declaration
from convexreg.core.location import mads, typical_size, weighted_median
from convexreg.core.types import Array
from convexreg.fitting.criteria import REVEALING
from convexreg.fitting.objective import Objective
from convexreg.fitting.screening import screened, strong_effects
from convexreg.model import Model
from convexreg.results import Fit
from convexreg.terms.base import Loss, Penalty, Shrinkage
from convexreg.terms.errors_in_variables import ErrorsInVariables
from convexreg.terms.losses import Absolute, Squared
from convexreg.terms.penalties import L1, Ridge
from convexreg.terms.prior import Prior
from convexreg.terms.recipes import Screened

#: The columns per row from which data are wide for a robust loss, which may disregard half of them.
WIDE = 0.4


class Context:
    """What a `Rule` may look at: the training rows of positive weight, and pilot fits on them."""

    #: The model as far as it is bound, on `data`'s rows. Its row weights are in ``data.weights``.
    model: Model
    data: Data
    #: The term whose argument is being bound.
    term: Any
    #: The constraints that were declared without a rule.
    stated: tuple[Any, ...]

    def __init__(self, estimate: Callable[[Model, Data, Any], Fit], random_state: Any) -> None:
        self._estimate, self.random_state = estimate, random_state
        #: The fits from which a non-convex loss starts. Left empty, it searches for its own.
        self.starts: list[Fit] = []
        #: The strong effects among the `candidates`, if a rule has asked for those.
        self.effects: Array | None = None

    def fit(self, model: Model | Loss, start: Fit | None = None) -> Fit:
        """A pilot on `data`, tuned if it has an unset strength. Each is fitted only once.

        A loss stands for its fit within the stated constraints, without a penalty. Where the
        columns are too many for that, a convex loss gets a tuned lasso, and any other is fitted
        on those that a robust screen keeps.
        """
        if isinstance(model, Loss):
            model = self._model_of(model)
        return self._estimate(model, self.data, start)

    def _model_of(self, loss: Loss) -> Model:
        model = self.model.unchecked(loss=loss, constraints=self.stated, penalty=None)
        asked_whole = not self.model.penalties and self.data.p <= self.data.n - 2
        if asked_whole or self._identifies(loss):
            return model.unchecked(standardize=False)
        if loss.convex:
            return model.unchecked(penalty=L1(), standardize=model.standardize or True)
        removal = L1(0.0, weights=np.where(screened(self), 0.0, np.inf))
        return model.unchecked(penalty=removal, standardize=False)

    def _identifies(self, loss: Loss) -> bool:
        most = 0.75 if isinstance(loss, Squared) else 0.5 if loss.convex else WIDE
        return self.data.p <= self.data.n * most

    def candidates(self) -> Array | None:
        """A mask of the columns that the screen keeps, if they are too many for a robust loss."""
        if self.data.p <= WIDE * self.data.n:
            return None
        self.effects = strong_effects(self, robust=True)
        return screened(self)

    def start_from(self, fit: Fit) -> None:
        if not any(fit is start for start in self.starts):
            self.starts.append(fit)

    @property
    def spread(self) -> float:
        """A positive, robust size of y."""
        y = self.data.y
        center = weighted_median(y, self.data.weights) if self.model.fit_intercept else 0.0
        return typical_size(y - center) or abs(center) or 1.0

    def scale(self) -> float:
        """The robust residual scale s."""
        return self.floored(self.model.loss.residual_scale(self))

    def median_fit(self, row_weights: Any = None) -> Fit:
        """The LAD fit within the model's constraints; the tuned LAD-lasso when p > n/2."""
        wide = 2 * self.data.p > self.data.n
        changes = {"penalty": L1() if wide else None, "standardize": wide and "robust"}
        return self.fit(self.model.unchecked(loss=Absolute(), row_weights=row_weights, **changes))

    def scale_of(self, fit: Fit) -> float:
        """A fit's MAD about zero, without the residuals that its parameters can make zero."""
        sizes = np.abs(fit.residuals)
        rest = np.argsort(sizes)[min(np.count_nonzero(fit.coef) + 1, len(sizes) - 1) :]
        return self.floored(float(mads(sizes[rest], self.data.weights[rest])))

    def floored(self, scale: float) -> float:
        """A scale; where most rows lie on a plane, a small one that tells the others from them."""
        spread = self.spread
        return scale if scale > 1e-10 * spread else 1e-4 * spread

    def pilot(self, pilot: Any = None) -> Array:
        """The coefficients of a pilot, given as `Adaptive` takes it."""
        if isinstance(pilot, Penalty):
            pilot = self.model.unchecked(penalty=pilot)
        if pilot is None or isinstance(pilot, Model | Loss):
            pilot = self._default_pilot() if pilot is None else pilot
            shared = self.starts and getattr(pilot, "loss", None) is self.model.loss
            pilot = self.fit(pilot, self.starts[0] if shared else None)
            if not (self.model.loss.convex or self.model.loss.searched):
                self.starts = [pilot, *(fit for fit in self.starts if fit is not pilot)]
        return self.data.per_column(getattr(pilot, "coef", pilot), "pilot", 0.0)

    def _default_pilot(self) -> Model:
        model = self.model
        if isinstance(self.term, Shrinkage):
            others = [part for part in model.penalties if part is not self.term]
            equal = self.term.unchecked(alpha=None, weights=None)
        else:
            others, equal = [p for p in model.penalties if not isinstance(p, Shrinkage)], L1()
            model = model.unchecked(constraints=self.stated)
        if self._identifies(model.loss):
            return model.with_penalties(others)
        robust = model.loss.convex and not isinstance(model.loss, Squared)
        if robust and self.data.n < REVEALING and equal.groups is None and equal.operator is None:
            # Among few rows, outliers can keep a strong effect off the whole of a lasso's path.
            equal = equal.unchecked(weights=np.where(strong_effects(self, robust), 0.0, 1.0))
        return model.with_penalties([*others, equal])

    def sizes(self, coef: Array) -> Array:
        """The sizes t of some coefficients, as the penalty that is being bound measures them."""
        model, term = self.model, self.term
        if not model.standardize and term.groups is None and term.operator is None:
            return np.abs(coef) / term.scale
        plain = Model(Squared(), fit_intercept=model.fit_intercept, standardize=model.standardize)
        objective = Objective(plain, self.data)
        theta = objective.scaling.to_theta(coef, 0.0)
        return objective.place(term.unchecked(weights=None)).sizes(theta)[0]


def has_rule(term: Any) -> bool:
    return isinstance(term, Declaration) and any(term.rule(f.name) for f in term._fields)


class Binding:
    """A model with its rules resolved on some data."""

    def __init__(self, model: Model, data: Data, context: Context) -> None:
        self.model, self.data, self.context = model, data, context
        self._stated = tuple(each for each in model.constraints if not has_rule(each))
        if model.rule("row_weights"):
            # The screen needs all rows: a shrunken pilot sets aside those of largest signal.
            for k, part in enumerate(model.penalties):
                if isinstance(getattr(part, "weights", None), Screened):
                    self._bind_penalty(k)
            self._bind(lambda model: model, lambda model, bound: bound)
        for k in range(len(model.constraints)):
            if has_rule(model.constraints[k]):
                self._bind_constraint(k)
        if has_rule(model.loss):
            self._bind(lambda model: model.loss, lambda model, loss: model.unchecked(loss=loss))
        parts = model.penalties
        for k in sorted(range(len(parts)), key=lambda k: isinstance(parts[k], Shrinkage)):
            if has_rule(parts[k]):
                self._bind_penalty(k)

    def _bind_constraint(self, k: int) -> None:
        self._bind(
            lambda model: model.constraints[k],
            lambda model, new: model.unchecked(constraints=_with(model.constraints, k, new)),
        )

    def _bind_penalty(self, k: int) -> None:
        self._bind(
            lambda model: model.penalties[k],
            lambda model, new: model.with_penalties(_with(model.penalties, k, new)),
        )

    def _bind(self, get: Callable[[Model], Any], put: Callable[[Model, Any], Model]) -> None:
        """Resolve one term's rules. Weights come last, since they are in the units of the rest."""
        context = self.context
        for name in sorted(get(self.model).parameters(), key=lambda name: name == "weights"):
            if get(self.model).rule(name) is None:
                continue
            counted, data, rows = self.model.counted(self.data)
            context.term, context.stated = get(counted), self._stated
            rule = context.term.rule(name)
            context.model = counted.unchecked(row_weights=None)
            context.data = data if self.model.rule("row_weights") else self._counted_data
            value = rule.resolve(context)
            if rows is not None and np.ndim(value) >= context.term.per_row.get(name, 3):
                # The rows of no weight get a neighbour's entry, which nothing reads.
                neighbour = np.searchsorted(rows, np.arange(self.data.n)).clip(max=len(rows) - 1)
                value = np.asarray(value)[neighbour]
            self.model = put(self.model, get(self.model).replace(**{name: value}))

    @property
    def may_drop_effects(self) -> bool:
        """Whether a criterion needs a check on its choice.

        On wide data a coefficient's price is high, while shrinkage and outliers hide its gain.
        """
        model, loss, data = self.model, self.model.loss, self._counted_data
        if data.p <= WIDE * data.n or all(isinstance(p, Ridge | Prior) for p in model.penalties):
            return False
        # Least squares with a concave penalty is the yardstick, which assumes plain errors.
        if isinstance(loss, Squared):
            return model.convex and loss.cov is None
        return not isinstance(loss, ErrorsInVariables)

    def strong_effects(self) -> Array:
        context = self.context
        if context.effects is not None:
            return context.effects
        context.model = self.model.counted(self.data)[0].unchecked(row_weights=None)
        context.data, context.stated = self._counted_data, self._stated
        return strong_effects(context, robust=not isinstance(self.model.loss, Squared))

    @cached_property
    def _counted_data(self) -> Data:
        """One object for all rules after the row weights, by which they share their pilots."""
        return self.model.counted(self.data)[1]


def _with(parts: tuple[Any, ...], place: int, new: Any) -> tuple[Any, ...]:
    return (*parts[:place], new, *parts[place + 1 :])
