"""A bound model on its data: the objective and its tangents, in the solvers' variables.

Everything here works on a batch: points θ with a row a member, and ``strengths`` with a row a
member and a column for each penalty that has one. Either may have one row that all members share.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from convexreg.atoms import Atom, Square
from convexreg.core.data import Data
from convexreg.core.location import weighted_median
from convexreg.core.types import Array
from convexreg.fitting.placement import Placed, Separable, place
from convexreg.fitting.region import build_region, refuse_bounds
from convexreg.model import Model
from convexreg.problem.expansion import traced_totals
from convexreg.problem.scaling import Scaling, column_spreads, constant_columns, scaled_design
from convexreg.problem.subproblem import Block, Design, Subproblem, Weights
from convexreg.terms.base import ConcaveVectorLoss, Shrinkage
from convexreg.terms.prior import Prior


class Objective:
    """Takes a model and data as `Model.counted` returns them, with no rule left in the model.

    Without ``scale`` the variables are the user's own intercepts and coefficients. ``like`` is an
    objective on the same X, whose copy of it this one shares.
    """

    raw: Design
    scaling: Scaling
    #: Whether θ is laid out for several outputs, and whether nothing then ties them together.
    is_stacked = is_separable = False
    #: If it is, the objective that each output would have by itself.
    alone: Sequence[Objective] = ()
    #: Whether the tangent at a kink of a concave part is taken on the side where the loss falls.
    leaves_kinks = True

    def __init__(
        self, model: Model, data: Data, scale: bool = True, like: Objective | None = None
    ) -> None:
        self.model, self.data = model, data
        #: The loss on these rows.
        self.term: Any = model.loss.on(data)
        #: The data as the terms see them.
        self.entries = data
        self._lay_out(scale, like)

        #: Where in ``model.penalties`` the columns of ``strengths`` belong.
        self.places = [k for k, part in enumerate(model.penalties) if isinstance(part, Shrinkage)]
        # Standardising multiplies a coefficient by its column's deviation, which may be zero.
        centred = model.fit_intercept or model.loss.ignores_shift
        free = self._constant_columns() if model.standardize and not centred else None
        self.placed = [self.place(model.penalties[k], free) for k in self.places]
        self.priors = [self._prior(part) for part in model.penalties if isinstance(part, Prior)]
        blocks = [block for placed in self.placed for block in placed.blocks]
        blocks += [block for block, _ in self.priors]
        held_rows = [placed.held_rows for placed in self.placed if placed.held_rows is not None]
        self.problem = self._subproblem(blocks, held_rows)
        self.held = self._held()

    def _lay_out(self, scale: bool, like: Objective | None) -> None:
        data, loss = self.data, self.term
        self.location = loss.location(data) if loss.of_predictor else None
        #: The entries of θ that come before the coefficients.
        self.levels = loss.levels
        centred = self.model.fit_intercept or loss.ignores_shift
        columns = None if like is None else (like.raw, like.scaling)
        self.raw, self.scaling = scaled_design(
            data, self.levels, centred, scale, self.location, columns
        )
        self.design, weights = self._whiten()
        #: The row weights, as a batch of one.
        self.rows = (weights * loss.multiple)[None]

    def _constant_columns(self) -> Array:
        return constant_columns(self.raw)

    def _subproblem(self, blocks: list[Block], held_rows: list[Array]) -> Subproblem:
        region = build_region(self.model.constraints, self.data, self.scaling, held_rows)
        return Subproblem(self.design, self._loss_atom(), tuple(blocks), region)

    @property
    def outputs(self) -> pd.Index | None:
        return getattr(self.entries, "outputs", None)

    @property
    def intercepts(self) -> int:
        """How many there are."""
        return self.levels - self.is_stacked

    @property
    def parts(self) -> list[Objective]:
        """An objective for each output, which holds its design and its loss."""
        return [self]

    @property
    def losses(self) -> list[Objective]:
        """The same, or just this one if its loss is no sum over the outputs."""
        return self.parts

    def split(self, theta: Array) -> list[Array]:
        """The points of `parts`."""
        return [theta]

    def redundant(self, theta: Array) -> Array | int:
        """How many of each point's non-zero coefficients the loss cannot tell from the others."""
        return 0

    def identify(self, theta: Array, strengths: Array) -> None:
        """Move points, in place, to those that are reported among all of the same objective."""

    def refuse(self, term: Any) -> NoReturn:
        """Raise for a term that a stacked objective does not take, or for a name."""
        case = "a constraint on the intercept" if self.outputs is None else "several outputs"
        name = term if isinstance(term, str) else type(term).__name__
        raise ValueError(f"{name} does not apply to a model with {case}.")

    def _loss_atom(self) -> Atom:
        """The subproblem's loss."""
        #: The loss as a function of the residuals, unless it is concave in their squares.
        self.function: Any = self.term.atom_on(self.rows[0])
        return self.function

    def _whiten(self) -> tuple[Design, Array]:
        return self.model.loss.whiten(self.raw, self.data.weights)

    @cached_property
    def spread(self) -> float:
        """The spread of y, in the units in which the loss measures residuals."""
        loss = self.model.loss
        return self.raw.spread * float(self.rows.sum() / loss.multiple) ** (1 / loss.degree)

    def size(self, value: Any) -> Any:
        """A scale for differences between objectives that is not zero at a perfect fit."""
        degree = self.model.loss.degree
        return np.abs(value) + 1e-4 ** abs(degree) * self.spread**degree

    @cached_property
    def units(self) -> Array:
        """The factors that turn slopes into the coefficients that are penalised."""
        if not self.model.standardize:
            return 1 / self.scaling.scale
        return column_spreads(self.raw, self.data.weights, self.model.standardize == "robust")

    def place(self, term: Any, free: Array | None = None) -> Placed:
        degree = self.model.loss.degree
        return place(term, self.entries, self.units, degree, self.levels, self.raw.spread, free)

    def _prior(self, prior: Prior) -> tuple[Block, Array]:
        R, r = prior.rows(self.entries)
        weights = np.full((1, len(r)), prior.noise_var / self.data.n)
        R, root = R / self.scaling.scale, np.sqrt(weights[0, 0] / self.parts[0].rows.sum())
        # A belief about one coefficient alone may be far tighter than one that ties several.
        ties = (np.abs(R) * root > 1e7).sum(axis=1) > 1
        if ties.any() or np.abs(r).max() * root > 1e11 * self.raw.spread:
            raise ValueError(
                f"Prior: cov is so small beside noise_var={prior.noise_var:.3g} that the data are "
                "lost in rounding. State an exact belief as Equality(R, r). If an outlier in y has "
                "inflated noise_var, give it a value or use a robust loss."
            )
        return Block(Square(), R, r), weights

    def _held(self) -> Array:
        """The entries of θ that stay at zero."""
        model, region = self.model, self.problem.region
        held = np.zeros(self.design.size, bool)
        held[: self.levels] = not model.fit_intercept or model.loss.ignores_shift
        slopes = held[self.levels :]
        for placed in self.placed:
            if len(placed.held):
                slopes[placed.held] = True
        # The data say nothing about a constant column; unless something else does, it gets 0.
        idle = self.scaling.empty
        if model.constraints:
            barred = ((region.lower > 0) | (region.upper < 0))[self.levels :]
            refuse_bounds(slopes & barred, self.entries, "no room for an infinite weight's zero")
            idle = idle & ~barred
        if region.is_box and all(block.groups is not None for block in self.problem.blocks):
            slopes |= idle
        return held.nonzero()[0]

    @property
    def strengths(self) -> Array:
        return self.model.strengths

    @cached_property
    def concave(self) -> Array:
        """Which columns of ``strengths`` belong to concave penalties."""
        return np.array([not placed.term.convex for placed in self.placed], bool)

    def removes(self, used: Array) -> bool:
        """Whether an infinite weight removes one of the non-zero entries of a single θ."""
        return any(len(each.held) and used[self.levels + each.held].any() for each in self.placed)

    @property
    def smooth(self) -> bool:
        """Whether solutions move gradually with the point at which the tangent is taken."""
        return not self.problem.loss.is_piecewise_linear and self.model.loss.smooth

    def loss(self, theta: Array, residuals: Array | None = None) -> Array:
        """Each point's loss. ``residuals`` stand in for its own, and may be overwritten."""
        loss = self.model.loss
        residuals = self.design.residuals(theta) if residuals is None else residuals
        if isinstance(loss, ConcaveVectorLoss):
            return loss.total(np.square(residuals, out=residuals), self.rows[0])
        return self.function.total(residuals, self.rows)

    @property
    def is_linear(self) -> bool:
        """Whether the loss grows linearly with a far residual."""
        return self.problem.loss.tails is not None

    def prior(self, theta: Array) -> Array | float:
        slopes = theta[:, self.levels :]
        return sum(block.atom.total(block.entries(slopes), w) for block, w in self.priors)

    def penalty(self, theta: Array, strengths: Array) -> Array | float:
        """The penalties, priors included."""
        total = self.prior(theta) if self.priors else 0.0
        for column, placed in enumerate(self.placed):
            total = total + placed.value(theta, strengths[:, column, None])
        return total

    def value(self, theta: Array, strengths: Array) -> Array:
        return self.loss(theta) + self.penalty(theta, strengths)

    def row_weights(self, theta: Array | None) -> Array:
        """The row weights of the loss's tangent; without a point, those of the data."""
        loss = self.model.loss
        if theta is None or not isinstance(loss, ConcaveVectorLoss):
            return self.rows
        residuals = self.design.residuals(theta)
        gradient = loss.gradient(np.square(residuals, out=residuals), self.rows[0])
        weights = np.multiply(2.0, np.broadcast_to(gradient, residuals.shape), order="C")
        if not (weights.min() >= 0 and weights.max() < np.inf):
            raise ValueError(f"The slope of {loss!r} must be finite and not negative.")
        return weights

    def with_loss_at(self, weights: Weights, theta: Array) -> Weights:
        """The weights of penalties, together with those of the loss's tangent at θ."""
        return weights._replace(rows=self.row_weights(theta))

    def descent(self, theta: Array) -> Array:
        """The loss's negative gradient, or a guess at it, in the slopes that can follow it."""
        atom, region, none = self.problem.loss, self.problem.region, np.zeros((1, 0))
        weights = self.with_loss_at(Weights(self.rows, none, none), theta)
        residuals = self.design.residuals(theta)
        scores = atom.slope(residuals) if atom.has("slope") else residuals
        scores = scores.reshape(len(theta), self.design.levels, -1).sum(axis=1) * weights.rows
        descent = np.pad(self.design.transposed(scores), [(0, 0), (self.design.levels - 1, 0)])
        descent -= 0 if weights.linear is None else weights.linear
        descent[:, self.held] = 0
        descent[theta == np.where(descent > 0, region.upper, region.lower)] = 0
        return descent[:, self.levels :] * self.leaves_kinks

    def tangent(self, theta: Array | None, strengths: Array, rows: Array | None = None) -> Weights:
        """The convex majorizer at θ, unless ``rows`` stand in for the loss's part of it.

        Without a point, each concave penalty counts as its lasso, and a difference as its convex
        part.
        """
        l1 = ridge = linear = None
        blocks: list[Array] = []
        for column, placed in enumerate(self.placed):
            alpha = strengths[:, column, None]
            if len(alpha) > 1 and alpha[0, 0] == alpha[-1, 0] and (alpha == alpha[0]).all():
                alpha = alpha[:1]
            parts = placed.tangent(theta, alpha)
            if not placed.term.convex and not parts[0].min() >= 0:
                raise ValueError(f"The slope of {placed.term!r} must not be negative or NaN.")
            if not isinstance(placed, Separable):
                blocks += parts
                more = None if theta is None else placed.linear(theta, alpha, self.descent)
                linear = more if linear is None else linear if more is None else linear + more
                continue
            for kink, part in zip(placed.kinks, parts, strict=True):
                if kink:
                    l1 = part if l1 is None else l1 + part
                else:
                    ridge = part if ridge is None else ridge + part
        l1 = np.zeros((1, self.design.size)) if l1 is None else l1
        ridge = np.zeros((1, self.design.size)) if ridge is None else ridge
        if len(self.held):
            l1[:, self.held] = np.inf
        blocks += [weights for _, weights in self.priors]
        found = Weights(self.rows if rows is None else rows, l1, ridge, tuple(blocks), linear)
        return self.with_loss_at(found, theta) if rows is None and theta is not None else found

    def majorizer(self, theta: Array | None, strengths: Array) -> tuple[Subproblem, Weights]:
        """The whole subproblem at one point."""
        return self.problem, self.tangent(theta, strengths)

    def feasible(self, theta: Array) -> Array:
        return self.problem.region.contains(theta, self.design) & ~theta[:, self.held].any(axis=1)

    def auxiliary(self, theta: Array, strengths: Array) -> dict[str, Any]:
        """The values of the terms' own variables at one point, by name."""
        if not (places := traced_totals(self.problem)):
            return {}
        weights, found = self.tangent(None, strengths), {}
        for k, atom in places.items():
            z, given = self.problem.argument(k, theta)[0], weights.of(k)[0]
            for name, value in atom.minimum(z, given)[1] if atom.has_variables else ():
                while name in found:
                    name += "'"
                found[name] = value if value.ndim else float(value)
        return found

    def fault(self, theta: Array, strengths: Array) -> str | None:
        """Why one of these resting points is no minimum, if the loss knows a reason."""
        return None

    def own_starts(self, tangent: Any, strengths: Array) -> Array | None:
        """Starts for a non-convex loss that has no use for a high-breakdown search."""
        return None

    def more_starts(self, points: Array, tangent: Any, strengths: Array) -> Array:
        """The starts for a non-convex loss, given those of the high-breakdown search."""
        return points

    def to_user(self, theta: Array, overwrite: bool = False) -> tuple[Array, Array]:
        """The coefficients, and the intercepts with a column a level."""
        coefs, intercepts = self.scaling.to_user(
            theta, overwrite and not self.model.loss.ignores_shift
        )
        if not self.model.fit_intercept:
            intercepts[:] = 0
        elif self.model.loss.ignores_shift:
            for member, point in enumerate(theta):
                residuals = self.raw.residuals(point[None])[0]
                intercepts[member] += weighted_median(residuals, self.data.weights)
        return coefs, intercepts

    def to_theta(self, coef: Array, intercept: Any = None) -> Array:
        """One point. Without an intercept, the one that makes the median residual zero."""
        theta = self.scaling.to_theta(coef, 0.0 if intercept is None else intercept)
        if self.model.loss.ignores_shift:
            theta[:, : self.levels] = 0
        elif intercept is None and self.model.fit_intercept:
            theta[:, : self.levels] = 0
            if self.location is not None:
                return theta
            residuals = self.raw.residuals(theta).reshape(-1, self.data.n)[0]
            theta[:, : self.levels] = weighted_median(residuals, self.data.weights)
        return theta
