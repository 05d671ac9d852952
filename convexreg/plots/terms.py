"""A loss as a function of a residual, and a penalty as a function of a coefficient."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from convexreg.core.types import Array
from convexreg.plots.style import COLORS, DASHES, GREY, Style, axes, legend_above, short
from convexreg.terms.base import (
    ConcaveLoss,
    ConcaveVectorLoss,
    ConvexPenalty,
    Loss,
    Penalty,
    Shrinkage,
)
from convexreg.terms.nonconvex import NonconvexLoss, NonconvexPenalty
from convexreg.terms.outputs import AtLevels
from convexreg.terms.robust import Trimmed

Curve = Callable[[Array], Any]

#: A loss that ties the rows together is drawn in one residual, with the others held at these.
_OTHERS = stats.norm.ppf(np.arange(1, 200) / 200)
#: Stand-ins for the rules that are no multiple of the scale. γ = 9 is 95% efficient.
_TYPICAL = {"gamma": 9.0, "df": 0.0}


def shape(
    terms: Any, *, at: float | None = None, limit: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw losses against a residual, or penalties against a coefficient.

    Parameters
    ----------
    terms
        A term, a list of them, or a dict from labels to terms. An unset strength counts as 1, and
        so does the residual scale of an automatic parameter. A loss that ties the rows together,
        such as `Rank` or `Trimmed`, is drawn in one residual among standard normal ones. A loss of
        the predictor is drawn against that, at y = 1.
    at
        Also draw each non-convex term's majorizer, which touches it at this point.
    limit
        The axis runs from ``-limit`` to ``limit``.

    Examples
    --------
    >>> import convexreg as cr
    >>> cr.plots.shape([cr.L1(1), cr.SCAD(1)], at=2.0).get_xlabel()
    'coefficient'
    """
    return _draw(terms, at, limit, axes(ax), derivative=False)


def slope(
    terms: Any, *, at: float | None = None, limit: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the derivatives of what `shape` draws. For a loss this is a residual's influence.

    >>> import convexreg as cr
    >>> cr.plots.slope([cr.Huber(), cr.ExpSquared()]).get_ylabel()
    'slope of the loss'
    """
    return _draw(terms, at, limit, axes(ax), derivative=True)


@dataclass
class _Graph:
    value: Curve
    #: For a non-convex term, the majorizer that touches it at a point.
    majorizer: Callable[[float], Curve] | None
    #: How far from zero the term has features.
    reach: float


def _draw(terms: Any, at: float | None, limit: float | None, ax: Axes, derivative: bool) -> Axes:
    if not isinstance(terms, dict):
        terms = {repr(t): t for t in (terms if isinstance(terms, list | tuple) else [terms])}
    if not terms:
        raise ValueError("terms is empty.")
    graphs = [_graph(term) for term in terms.values()]
    if limit is None:
        limit = max(*(graph.reach for graph in graphs), 1.3 * abs(at or 0))
    if not 0 < limit < np.inf:
        raise ValueError(f"limit must be a positive number, not {limit!r}.")
    x = np.linspace(-limit, limit, 801)

    def shown(curve: Curve, points: Array = x) -> Array:
        if not derivative:
            return curve(points)
        step = 1e-6 * limit
        return (curve(points + step) - curve(points - step)) / (2 * step)

    def drawn(curve: Curve) -> Array:
        """With a gap at each jump, where a line would suggest values that are never taken."""
        y = shown(curve)
        if derivative:
            steps = np.abs(np.diff(y, prepend=y[0]))
            y[steps > 0.1 * np.ptp(y) + 1e-6 * np.abs(y).max()] = np.nan
        return y

    for k, (label, graph) in enumerate(zip(terms, graphs, strict=True)):
        style: Style = {"color": COLORS[k % len(COLORS)], "linestyle": DASHES[k % len(DASHES)]}
        ax.plot(x, drawn(graph.value), linewidth=2, label=short(label, 40), **style)
    # A majorizer soon leaves the picture; the terms set its range.
    low, high = ax.get_ylim()
    bent = [(k, g.value, g.majorizer) for k, g in enumerate(graphs) if g.majorizer]
    for k, value, majorizer in bent if at is not None else ():
        assert at is not None
        color = COLORS[k % len(COLORS) if len(graphs) > 1 else 1]
        ax.plot(x, drawn(majorizer(at)), color=color, linewidth=1, label=f"majorizer at {at:g}")
        ax.plot(at, shown(value, np.array([float(at)])), "o", color=color)
    room = 0.3 * (high - low) * (at is not None)
    ax.set_ylim(low - room * derivative, high + room)
    ax.axhline(0, color=GREY, linewidth=0.5, zorder=0)
    kinds = {isinstance(term, Loss) for term in terms.values()}
    argument = " or ".join(sorted(set(map(_argument, terms.values()))))
    kind = " or ".join("loss" if loss else "penalty" for loss in sorted(kinds))
    ax.set(xlabel=argument, ylabel=f"slope of the {kind}" if derivative else kind)
    legend_above(ax)
    return ax


def _argument(term: Any) -> str:
    if not isinstance(term, Loss):
        return "coefficient"
    return "linear predictor, at y = 1" if term.of_predictor else "residual"


def _graph(term: Any) -> _Graph:
    if getattr(term, "is_multiclass", False) or (isinstance(term, AtLevels) and np.ndim(term.tau)):
        raise ValueError(f"{term!r} is a function of several outputs. Draw one at a time.")
    if isinstance(term, Loss):
        return _loss_graph(_at_unit_scale(term))
    if not (isinstance(term, Penalty) and all(isinstance(p, Shrinkage) for p in term.parts)):
        raise TypeError(f"terms must be losses, or penalties with a strength; not {term!r}.")
    parts = [_at_unit_scale(part.unchecked(weights=None, scale=1.0)) for part in term.parts]
    parts = [part.unchecked(alpha=1.0) if part.alpha is None else part for part in parts]

    def majorizer(at: float) -> Curve:
        t = np.array([abs(at)], float)
        with np.errstate(invalid="ignore"):
            lines = [(p, _penalty(p, t), p.tangent(t)[0]) for p in parts if not p.convex]
        if not all(np.isfinite(rise).all() for *_, rise in lines):
            raise ValueError(f"{term!r} is vertical at {at}: choose another point.")
        return lambda x: (
            sum(_penalty(p, x) for p in parts if p.convex)
            + sum(height + rise * (np.abs(x) - t) for _, height, rise in lines)
        )

    reach = max(_reach(part) for part in parts)
    return _Graph(
        lambda x: sum(_penalty(part, x) for part in parts),
        None if term.convex or any(isinstance(p, NonconvexPenalty) for p in parts) else majorizer,
        reach,
    )


def _penalty(term: Any, x: Array) -> Array:
    if isinstance(term, ConvexPenalty):
        return np.array([term.expression(cp.Constant([each])).value for each in x], float)
    return term.value(np.abs(x))


def _reach(term: Any) -> float:
    """Half as far again as where a concave penalty has lost nearly all of its slope."""
    if term.convex or not term.alpha:
        return 1.0
    if isinstance(term, NonconvexPenalty):
        return 3.0
    t = np.geomspace(1e-9, 1e9, 2000)
    slopes = np.broadcast_to(term.tangent(t)[0], t.shape)
    flat = t[slopes < 0.02 * slopes[0]]
    is_vertical = slopes[1] < 0.9999 * slopes[0]
    return 3.0 if is_vertical or not len(flat) else min(1.5 * flat[0], 6 * max(term.alpha, 1))


def _at_unit_scale(term: Any) -> Any:
    """The term with numbers for its rules, as for residuals whose scale is 1."""
    changes = {}
    for name in term.parameters():
        if rule := term.rule(name):
            unit = getattr(rule, "multiple", _TYPICAL.get(name))
            if unit is None:
                raise ValueError(
                    f"{type(term).__name__}: {name} depends on the data. Give it a number, or "
                    "draw the bound term of a fit, such as fit.model.loss."
                )
            changes[name] = unit
    return term.unchecked(**changes)


def _loss_graph(loss: Any) -> _Graph:
    if not loss.of_predictor:
        return _residual_graph(loss)
    if loss.takes_weights:
        raise ValueError(f"{type(loss).__name__} ties the rows together, so it has no one shape.")
    # Such a loss's residual is minus the predictor.
    value, bound = (graph := _residual_graph(loss)).value, graph.majorizer
    flipped = bound and (lambda at: lambda eta: bound(-at)(-eta))
    return _Graph(lambda eta: value(-eta), flipped, min(graph.reach, 3.0 if loss.convex else 6.0))


def _residual_graph(loss: Any) -> _Graph:
    if any(np.ndim(getattr(loss, name)) for name in loss.per_row):
        raise ValueError(f"{type(loss).__name__} differs from row to row, so it has no one shape.")
    if isinstance(loss, Trimmed) and (loss.h or 0) > 1:
        raise ValueError("Trimmed: to be drawn, h must be a fraction of the rows, not a count.")
    if isinstance(loss, NonconvexLoss):
        return _difference_graph(loss)
    if isinstance(loss, ConcaveLoss):
        value, weight = (lambda r: loss.value(r**2)), (lambda r: loss.slope(r**2))
    elif isinstance(loss, ConcaveVectorLoss) or not loss.atom().is_entrywise:
        value, weight = _among_others(loss)
    elif not loss.convex:
        raise ValueError(f"{type(loss).__name__} is not a function of the residuals alone.")
    else:
        atom, variance = loss.atom(), getattr(loss, "cov", None) or 1.0

        def value(r: Array) -> Array:
            return loss.multiple * np.atleast_2d(atom.value(r)).sum(axis=0) / variance

        return _Graph(value, None, max(4.0, 2 * getattr(loss, "delta", 0.0)))

    def majorizer(at: float) -> Curve:
        point = np.array([float(at)])
        return lambda r: value(point) + weight(point) * (r**2 - at**2)

    if loss.convex:
        return _Graph(value, None, 4.0)
    # Far enough to see a redescending slope fall to a tenth of its peak.
    r = np.geomspace(1e-9, 1e9, 800)
    pull = r * weight(r)
    fallen = (pull < 0.1 * np.maximum.accumulate(pull)) & (r > r[np.argmax(pull)])
    peak = r[np.argmax(pull)]
    return _Graph(value, majorizer, min(1.4 * r[fallen][0], 6 * peak) if fallen.any() else 6.0)


def _difference_graph(loss: NonconvexLoss) -> _Graph:
    function = loss.difference_on(np.full(2, 0.5))
    if not function.is_entrywise:
        raise ValueError(f"{type(loss).__name__} is not a traced function of one residual.")

    def majorizer(at: float) -> Curve:
        point, g = np.array([float(at)]), function.subtracted
        return lambda r: function.convex.value(r) - g.value(point) - g.slope(point) * (r - at)

    reach = np.abs([function.low, function.high]).max()
    return _Graph(function.value, majorizer, 1.4 * reach if reach < np.inf else 6.0)


def _among_others(loss: Any) -> tuple[Curve, Curve]:
    """What one more residual adds to n times the loss, and the derivative of that in its square."""
    n = len(_OTHERS) + 1
    weights = np.full(n, 1 / n)

    def residuals(r: Array) -> Array:
        return np.column_stack([r, np.broadcast_to(_OTHERS, (len(r), n - 1))])

    def total(r: Array) -> Array:
        if loss.convex:
            return n * loss.atom().total(residuals(r), weights)
        return n * loss.total(residuals(r) ** 2, weights)

    return (
        lambda r: total(r) - total(np.zeros(1)),
        lambda r: n * loss.gradient(residuals(r) ** 2, weights)[:, 0],
    )
