"""The kinds of term. Built-in terms and users' own are written against the same classes."""

import inspect
from dataclasses import KW_ONLY
from functools import reduce
from typing import Any, ClassVar, Self

import cvxpy as cp
import numpy as np
import pandas as pd

from convexreg import atoms
from convexreg.atoms import Atom
from convexreg.atoms.traced.entrywise import entrywise
from convexreg.atoms.traced.total import TracedTotal
from convexreg.core.arguments import as_floats
from convexreg.core.context import Context
from convexreg.core.data import Data, Names
from convexreg.core.declaration import Declaration, Rule, changed, numbered
from convexreg.core.labels import by_label, sorted_labels
from convexreg.core.types import Array, Expression
from convexreg.problem.subproblem import Design
from convexreg.terms.expressions import at_own_size, checked

#: The highest power in a loss or penalty. It magnifies relative errors that many times.
MAX_POWER = 100


class PerOutput(Rule):
    """As a parameter of a loss: ``values[k]`` is its value for output k.

    A rule such as Huber's ``delta="auto"`` is bound to this where the outputs differ.

    Parameters
    ----------
    values
        One for each column of y, or for each level.

    Examples
    --------
    >>> import convexreg as cr
    >>> model = cr.Model(cr.Huber(cr.PerOutput([1.0, 50.0])))
    >>> cr.fit(model, [[0], [0], [0]], [[0, 0], [0, 0], [9, 9]]).intercept.round(6).tolist()
    [0.5, 3.0]
    """

    values: Any

    provenance = "one value for each output"

    def check_for(self, term: Declaration, name: str, outputs: pd.Index | None) -> None:
        """Raise unless this suits a term's parameter, in a model with these outputs."""
        owner = f"{type(term).__name__}: {name}"
        if not isinstance(term, Loss) or name == "tau" or outputs is None:
            raise ValueError(f"{owner} takes no PerOutput, which is for a loss of several outputs.")
        if not isinstance(self.values, tuple | np.ndarray) or len(self.values) != len(outputs):
            raise ValueError(f"{owner} needs a value for each output: {outputs.tolist()}.")
        for value in self.values:
            term.replace(**{name: value})

    def take(self, rows: Array, n: int) -> Self:
        cut = (each[rows] if np.shape(each)[:1] == (n,) else each for each in self.values)
        return self.unchecked(values=tuple(cut))


class Loss(Declaration):
    """A function of the residuals. Unless it says otherwise, the weighted mean of an atom."""

    convex: ClassVar[bool] = True
    #: Whether the loss ignores a shift of all residuals, and so leaves the intercept open.
    ignores_shift: ClassVar[bool] = False
    #: Whether the high-breakdown search minimises this very loss, so that no pilot replaces it.
    searched: ClassVar[bool] = False
    #: Whether a row can cease to count, once its residual is large.
    may_drop_rows: ClassVar[bool] = False
    #: Whether a non-convex loss's gradient changes gradually, so that extrapolating the steps pays.
    smooth: ClassVar[bool] = True
    #: E ψ² / E ψ′ for the loss's slope ψ, if it is known, as it is 1 for a log-likelihood.
    dispersion: ClassVar[float | None] = None
    #: Whether it is a function of y and the linear predictor, and not of their difference.
    of_predictor: ClassVar[bool] = False
    has_intercept: ClassVar[bool] = True
    #: Whether it can be the loss of each of several outputs, given that its atom is entrywise.
    is_stackable: ClassVar[bool] = True
    #: Whether it is one function of a predictor for each of many classes.
    is_multiclass: ClassVar[bool] = False
    #: Whether a row's loss depends on the other rows that are still at risk.
    has_risk_sets: ClassVar[bool] = False

    @property
    def degree(self) -> float:
        """The power of the units of y that the loss is measured in."""
        return 2

    @property
    def levels(self) -> int:
        """The number of intercepts."""
        return 1

    @property
    def central_level(self) -> int:
        """The intercept that predicts."""
        return 0

    @property
    def multiple(self) -> float:
        """The loss is this many times the weighted mean of its atom."""
        return 1.0

    def outputs(self, data: Data) -> pd.Index | None:
        """The labels of the outputs, if the coefficients are a matrix with a column for each."""
        if data.y.ndim == 1:
            return None
        outputs = pd.Index(data.responses or range(data.y.shape[1]), name="response")
        if outputs.has_duplicates:
            raise ValueError(f"y has more than one column {outputs[outputs.duplicated()][0]!r}.")
        return outputs

    def of_output(self, k: int) -> Self:
        """The loss of one of several outputs."""
        parameters = self.parameters().items()
        own = {name: each.values[k] for name, each in parameters if isinstance(each, PerOutput)}
        return self.unchecked(**own) if own else self

    def atom(self) -> Atom:
        raise NotImplementedError

    def atom_on(self, weights: Array) -> Atom:
        """The atom on rows with these weights, which a user's expression may need to know."""
        return self.atom()

    def on(self, data: Data) -> Self:
        """The loss with whatever it needs to know of these rows' response."""
        if data.outcome is not None:
            raise ValueError(
                f"{type(self).__name__} is a loss of the residuals, which a model with a loss of "
                "the predictor does not have. It cannot serve there as a pilot, a rule or a score."
            )
        return self

    def check_fits(self, data: Data) -> None:
        """Raise if the response of these training rows leaves nothing to fit."""

    def mean(self, eta: Array) -> Array:
        """The fitted value at a linear predictor."""
        return eta

    def whiten(self, design: Design, weights: Array) -> tuple[Design, Array]:
        """Rows, and their weights, whose residuals are independent."""
        return design, weights

    def residual_scale(self, context: Context) -> float:
        """The robust residual scale s, from which automatic arguments follow."""
        return context.scale_of(context.median_fit())

    def residual_variances(self, coef: Array, names: Names) -> Array | float:
        """The residuals' variances up to a factor, as far as the loss states them."""
        return 1.0

    def rows_counted(self, n: int) -> int:
        """How many of n rows a fit must pass through for the loss to vanish."""
        return n

    def misfit(self, loss: Array, spread: float) -> Array:
        """The first term of BIC and its kin. Rounding errors count as a perfect fit."""
        logs = 2 / self.degree * np.log(np.maximum(np.abs(loss), np.finfo(float).tiny))
        return np.maximum(logs, 2 * np.log(1e-10 * spread))


class ConvexLoss(Loss):
    """Σ w_i ℓ(r_i) for a convex ℓ of your own: give its CVXPY expression, one entry a row.

    ``expression(self, residual, weights)`` may instead return the whole loss, as a scalar, given
    the rows' weights with sum 1. Either may make variables of its own, which are minimised out. A
    parameter with an entry a row is cut with the rows. A method ``prox(self, v, step)`` may give
    the entrywise proximal map, for an expression that cannot be traced.

    >>> import cvxpy as cp, numpy as np, convexreg as cr
    >>> class LogCosh(cr.ConvexLoss):
    ...     def expression(self, residual):
    ...         return cp.logistic(2 * residual) - residual - np.log(2)
    >>> cr.check_term(LogCosh())
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.per_row = {field.name: 1 for field in cls._fields} | cls.per_row

    def expression(self, residual: Expression) -> Expression:
        raise NotImplementedError(f"{type(self).__name__} must define expression(self, residual).")

    @property
    def takes_weights(self) -> bool:
        """Whether the expression is the whole loss."""
        return "weights" in inspect.signature(self.expression).parameters

    def holds_rows(self, name: str, n: int) -> bool:
        value = getattr(self, name)
        return isinstance(value, np.ndarray | tuple) and len(value) == n

    def arguments(self, residual: Expression) -> tuple[Any, ...]:
        """What `expression` is given, for the solvers' residuals."""
        return (residual,)

    def formula(self, residual: Expression, weights: Array) -> Expression:
        """`expression`, checked."""
        given = self.arguments(residual)
        if self.takes_weights:
            return checked(self, (), "a scalar", *given, weights=np.atleast_1d(weights))
        needs = "one entry a row. For a scalar, define expression(self, residual, weights)"
        return checked(self, residual.shape, needs, *given)

    def atom(self) -> Atom:
        return at_own_size(self, lambda size: self.atom_on(np.full(size, 1 / size)))

    def atom_on(self, weights: Array) -> Atom:
        if self.takes_weights:
            return TracedTotal(self.formula, len(weights), weights)
        expression = self.formula(residual := cp.Variable(len(weights)), weights)
        if len(expression.variables()) > 1:
            return TracedTotal(lambda z, w: self.formula(z, w) @ w, len(weights), weights)
        atom = entrywise(lambda z: self.formula(z, weights), residual, expression)
        if (prox := getattr(self, "prox", None)) and atom.obstacle:
            atom.given_prox = lambda v, w, step: prox(v, w * step)
        return atom


class ConcaveVectorLoss(Loss):
    """A loss of your own that is a concave, increasing function of the whole vector u = r².

    Give its value as ``total`` and its derivative as ``gradient``. Both take u with a row for each
    member of a batch, and row weights with sum 1.

    Examples
    --------
    >>> import numpy as np, convexreg as cr
    >>> class LogMean(cr.ConcaveVectorLoss):
    ...     def total(self, u, weights): return np.log1p(u @ weights)
    ...     def gradient(self, u, weights): return weights / (1 + u @ weights)[:, None]
    >>> cr.check_term(LogMean())
    """

    convex = False
    may_drop_rows = True

    def total(self, u: Array, weights: Array) -> Array:
        """The loss of each member."""
        raise NotImplementedError

    def gradient(self, u: Array, weights: Array) -> Array:
        """The derivative of `total` in u."""
        raise NotImplementedError

    def atom(self) -> Atom:
        return atoms.Square()

    def residual_scale(self, context: Context) -> float:
        return context.s_scale()


class ConcaveLoss(ConcaveVectorLoss):
    """A loss of your own that is a concave, increasing function of ``u = residual**2``.

    >>> import numpy as np, convexreg as cr
    >>> class Cauchy(cr.ConcaveLoss):
    ...     def value(self, u): return np.log1p(u)
    ...     def slope(self, u): return 1 / (1 + u)
    >>> cr.check_term(Cauchy())
    """

    def value(self, u: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} must define value(self, u).")

    def slope(self, u: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} must define slope(self, u).")

    def total(self, u: Array, weights: Array) -> Array:
        return self.value(u) @ weights

    def gradient(self, u: Array, weights: Array) -> Array:
        return self.slope(u) * weights


class Penalty(Declaration):
    """A function of the coefficients. Penalties add."""

    @property
    def convex(self) -> bool:
        return True

    @property
    def parts(self) -> tuple[Penalty, ...]:
        return (self,)

    def on_columns(self, data: Data) -> Self:
        """This penalty with what it holds by the columns' names put in their order."""
        return self

    def __add__(self, other: Any) -> Penalty:
        return Sum(self.parts + other.parts) if isinstance(other, Penalty) else NotImplemented


class Sum(Penalty):
    """Several penalties. Their parameters are named ``0__alpha``, ``1__alpha`` and so on."""

    terms: tuple[Penalty, ...]

    @property
    def convex(self) -> bool:
        return all(term.convex for term in self.terms)

    @property
    def parts(self) -> tuple[Penalty, ...]:
        return self.terms

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        parameters = numbered(self.terms)
        for place, term in enumerate(self.terms if deep else ()):
            parameters |= {f"{place}__{name}": value for name, value in term.get_params().items()}
        if deep and len(keys := self._strength_keys()) == 1:
            parameters["alpha"] = parameters[keys[0]]
        return parameters

    def with_params(self, **changes: Any) -> Self:
        if "alpha" in changes:
            if len(keys := self._strength_keys()) != 1:
                raise ValueError(f"This sum has {len(keys)} strengths: name one of {keys}.")
            changes[keys[0]] = changes.pop("alpha")
        terms = changed(numbered(self.terms), changes, "This sum").values()
        return type(self)(tuple(part for term in terms if term is not None for part in term.parts))

    def _strength_keys(self) -> list[str]:
        alphas = {k: term.alpha for k, term in enumerate(self.terms) if isinstance(term, Shrinkage)}
        return [f"{k}__alpha" for k, alpha in alphas.items() if not isinstance(alpha, Shared)]

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))


class ResidualScale(Rule):
    """``multiple * s**power``, for the robust residual scale s.

    Parameters
    ----------
    multiple, power
        As in the formula.

    Examples
    --------
    >>> import convexreg as cr
    >>> X, y = [[0], [1], [2], [3], [4], [5], [6]], [1, 4, 4, 7, 10, 10, 27]
    >>> loss = cr.Huber(cr.ResidualScale(2))
    >>> round(cr.fit(cr.Model(loss), X, y).model.loss.delta, 2)
    4.45
    """

    multiple: float = 1.0
    power: float = 1.0

    provenance = "a pilot's residual scale"

    def resolve(self, context: Context) -> float:
        return self.multiple * context.scale() ** self.power


class Shared(Rule):
    """As a penalty's ``alpha``: a multiple of the first strength in the sum that is not shared.

    The parts are then tuned as one.

    Parameters
    ----------
    multiple
        The factor on that strength.

    Examples
    --------
    >>> import convexreg as cr
    >>> model = cr.Model(cr.Squared(), cr.L1(0.2) + cr.Ridge(cr.Shared(0.5)))
    >>> cr.fit(model, [[0], [1], [2]], [0, 1, 3]).model
    Model(Squared(), L1(0.2) + Ridge(0.1))
    """

    multiple: float = 1.0

    provenance = "the first strength in the sum"

    def check(self) -> None:
        self.check_number("multiple", closed="left")

    def resolve(self, context: Context) -> Any:
        alpha = context.model.penalties[context.model.own_strengths[0]].alpha
        return self if alpha is None else self.multiple * alpha


class Unstated(float):
    """A penalty's default scale: 1 at a stated strength, and otherwise for `tune` to choose."""


class Shrinkage(Penalty):
    """A penalty with a strength: a sum over the sizes t of coefficients, groups or contrasts.

    Parameters
    ----------
    alpha
        The strength. None leaves it to `path` and `tune`; `Shared` ties it to another's.
    weights
        A factor on the strength of each column, group or row of ``operator``: a sequence, a
        mapping from names, or `Adaptive`. 0 leaves an entry free and ``inf`` removes it.
    groups
        A label for each column, None for a free one; or lists of columns, which may overlap. t is
        then each group's Euclidean norm. With several outputs each has these groups of its own,
        while ``"columns"`` makes one group of each column's coefficients in all outputs.
    latent
        Under `L1`, whether the coefficients are a sum of vectors, one on each group, whose norms
        are penalised. What is selected is then a union of groups; otherwise what is removed is.
    size_weights
        Whether a group's strength grows with the root of its size.
    column_scales
        With ``groups``, a positive factor on each column's coefficient inside its group's norm.
    operator
        A matrix D; t is then ``|D @ coef|``.
    scale
        c turns the penalty p(t) into ``c**q * p(t / c)``, for a loss of degree q. ``"auto"`` is
        the robust residual scale, which frees the strength from the units of y. If none is
        stated, it is 1, and `tune` on its own grid picks one where the units would matter.
    """

    alpha: Any = None
    _: KW_ONLY
    weights: Any = None
    groups: Any = None
    latent: bool = False
    size_weights: bool = True
    column_scales: Any = None
    operator: Any = None
    scale: Any = Unstated(1.0)

    automatic: ClassVar = {"scale": ResidualScale()}
    has_latent_form: ClassVar[bool] = False

    def check(self) -> None:
        name = type(self).__name__
        if self.alpha is not None:
            self.check_number("alpha", closed="left")
        self.check_number("scale")
        if self.groups is not None and self.operator is not None:
            raise ValueError(f"{name} takes groups or an operator, not both.")
        if self.column_scales is not None:
            scales = as_floats(self.column_scales, f"{name}: column_scales")
            if self.groups is None or not ((scales > 0) & (scales < np.inf)).all():
                raise ValueError(f"{name}: column_scales must be positive, and needs groups.")
        if self.latent and (self.groups is None or not self.has_latent_form):
            raise ValueError(f"{name}: latent=True needs the penalty L1, with groups.")
        if self.weights is not None and self.rule("weights") is None:
            values = list(self.weights.values()) if isinstance(self.weights, dict) else self.weights
            if (as_floats(values, f"{name}: weights") < 0).any():
                raise ValueError(f"{name}: weights must not be negative.")
            if np.ndim(self.weights) and np.unique(values).size > 1 and sorted_labels(self.groups):
                raise ValueError(
                    f"{name}: the labels of groups do not appear in their sorted order, so a list "
                    "of weights could follow either. Give weights as a mapping from the labels."
                )

    def resolved(self, name: str, value: Any) -> Self:
        return super().resolved(name, by_label(value, self.groups) if name == "weights" else value)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"version": 2}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Release 0.1.0 stored the weights of groups in the sorted order of their labels, and the
        # default scale as a plain 1.
        state["weights"] = by_label(state["weights"], state["groups"])
        if state.pop("version", 1) == 1 and state["scale"] == 1:
            state["scale"] = Unstated(1.0)
        super().__setstate__(state)

    @property
    def selects(self) -> bool:
        """Whether the penalty has a kink at zero, and so sets entries to zero."""
        return atoms.Abs() in self.atoms()

    def at(self, alpha: Array, weights: Array | float) -> Self:
        """This penalty with a strength for each member of a batch and for each entry."""
        return self.unchecked(alpha=alpha * weights)

    def atoms(self) -> tuple[Atom, ...]:
        """The atoms of t that the penalty, or its tangent, is a weighted sum of."""
        return (atoms.Abs(),)

    def tangent(self, t: Array | float) -> tuple[Array, ...]:
        """The weights of `atoms` at t."""
        raise NotImplementedError

    def value(self, t: Array) -> Array:
        parts = zip(self.atoms(), self.tangent(t), strict=True)
        return reduce(np.add, [weight * atom.value(t) for atom, weight in parts])


class ConcavePenalty(Shrinkage):
    """A penalty of your own that is a concave, increasing function of ``t = |coef|``.

    ``self.alpha`` may be an array that broadcasts against t, so use NumPy's functions on both.

    >>> import numpy as np, convexreg as cr
    >>> class Log(cr.ConcavePenalty):
    ...     def value(self, t): return self.alpha * np.log1p(t)
    ...     def slope(self, t): return self.alpha / (1 + t)
    >>> cr.check_term(Log(0.1))
    """

    @property
    def convex(self) -> bool:
        return False

    def value(self, t: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} must define value(self, t).")

    def slope(self, t: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} must define slope(self, t).")

    def tangent(self, t: Any) -> tuple[Array, ...]:
        # An infinite slope at zero is legitimate: it holds the entry there.
        with np.errstate(divide="ignore"):
            slope = self.slope(t)
        if type(self).__module__.startswith("convexreg."):
            return (slope,)
        # So does a jump at zero, whatever slope is stated there.
        with np.errstate(all="ignore"):
            jumps = self.value(np.full((1, 1), 1e-300)) - self.value(np.zeros((1, 1))) > 1e-150
        return (np.where(jumps & (t == 0), np.inf, slope) if jumps.any() else slope,)


class ConvexPenalty(Shrinkage):
    """A convex penalty of your own: give its scalar CVXPY expression, strength included.

    The expression sees ``operator @ coef`` if there is an operator, and otherwise the
    coefficients times their ``weights``, or the weighted norms of their ``groups``. It may make
    variables of its own, which are minimised out. A method ``prox(self, v, step)`` may give the x
    that minimises ``step · expression(x) + ‖x − v‖²/2``, for an expression that cannot be traced.

    >>> import cvxpy as cp, convexreg as cr
    >>> class Largest(cr.ConvexPenalty):
    ...     def expression(self, coef):
    ...         return self.alpha * cp.norm(coef, "inf")
    >>> cr.check_term(Largest(0.1))
    """

    def expression(self, coef: Expression) -> Expression:
        raise NotImplementedError(f"{type(self).__name__} must define expression(self, coef).")

    def on_columns(self, data: Data) -> Self:
        """A parameter of its own that names every column becomes an array."""
        shared, names = Shrinkage().parameters(), set(data.names or ())
        changes = {
            name: data.per_column(value, f"{type(self).__name__}: {name}")
            for name, value in self.parameters().items()
            if name not in shared and isinstance(value, dict) and names and value.keys() == names
        }
        return self.replace(**changes) if changes else self

    def formula(self, coef: Expression, alpha: Any) -> Expression:
        """`expression` at another strength, checked."""
        return checked(self.unchecked(alpha=alpha), (), "a scalar", coef)
