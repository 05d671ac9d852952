"""Numerical checks of a term's own claims."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.core.labels import are_lists
from convexreg.core.types import Array, Expression
from convexreg.terms.base import (
    ConcaveLoss,
    ConcavePenalty,
    ConcaveVectorLoss,
    ConvexLoss,
    ConvexPenalty,
    Loss,
    Penalty,
    Shrinkage,
)
from convexreg.terms.expressions import at_own_size


def check_term(term: Any, size: int | None = None) -> None:
    """Raise ValueError if a term's slope is not its value's derivative, or its curvature is wrong.

    Parameters
    ----------
    term
        A loss or a penalty.
    size
        The length of the vector that a convex term's expression is tried on. By default it is one
        that the term's parameters suggest.

    Examples
    --------
    >>> import convexreg as cr
    >>> class Wrong(cr.ConcavePenalty):
    ...     def value(self, t): return self.alpha * t / (1 + t)
    ...     def slope(self, t): return self.alpha / (1 + t)
    >>> cr.check_term(Wrong(0.1))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    ValueError: Wrong: slope is not the derivative of value near t = ...
    """
    if not isinstance(term, Loss | Penalty):
        raise TypeError(f"term must be an instance of a loss or a penalty, not {term!r}.")
    if isinstance(term, Penalty) and len(term.parts) > 1:
        for part in term.parts:
            check_term(part, size)
        return
    name = type(term).__name__
    if isinstance(term, Loss):
        if term.is_multiclass or term.has_risk_sets:
            return
        term = term.of_output(0)
        # Any number will do for a scale that the data would set.
        term = term.unchecked(**{key: 1.0 for key in term.parameters() if term.rule(key)})
    if isinstance(term, Shrinkage):
        term = term.unchecked(alpha=term.alpha or 0.7)

    check_slope(term)
    if isinstance(term, ConcaveLoss):
        _check_concave(name, "u", term.value, term.slope)
    elif isinstance(term, ConcaveVectorLoss) and term.atom().is_quadratic:
        _check_vector(name, term)
    elif isinstance(term, ConcavePenalty) and not term.convex:
        _check_concave(name, "t", term.value, term.slope)
        _check_batch(name, term)
    elif isinstance(term, ConvexPenalty):
        size = size or _count_entries(term)
        _check_penalty(term, size) if size else at_own_size(term, partial(_check_penalty, term))
    elif isinstance(term, ConvexLoss):
        _check_loss(term, size) if size else at_own_size(term, partial(_check_loss, term))
    elif isinstance(term, Loss):
        term.atom()


def _count_entries(term: Shrinkage) -> int | None:
    """The length of what a penalty's expression sees, if its operator or its groups settle that."""
    if term.operator is not None and not term.rule("operator"):
        return np.shape(term.operator)[0]
    if term.groups is None or term.rule("groups") or isinstance(term.groups, str):
        return None
    labels = term.groups.values() if isinstance(term.groups, dict) else term.groups
    return len(labels) if are_lists(labels) else len(set(labels) - {None})


def _check_penalty(term: ConvexPenalty, size: int) -> None:
    _check_prox(term, term.formula(point := cp.Variable(size), term.alpha), point)


def _check_loss(term: ConvexLoss, size: int) -> None:
    _check_prox(
        term, cp.sum(term.formula(point := cp.Variable(size), np.full(size, 1 / size))), point
    )


def _check_prox(term: Any, expression: Expression, point: Expression) -> None:
    """Compare a proximal map that a user has given with CVXPY's."""
    for step in (0.3, 2.0) if hasattr(term, "prox") else ():
        v = 3 * np.cos(step * np.arange(point.size) ** 2)
        cp.Problem(cp.Minimize(step * expression + cp.sum_squares(point - v) / 2)).solve(
            cp.CLARABEL
        )
        if not np.allclose(term.prox(v, step), point.value, atol=1e-3):
            raise ValueError(f"{type(term).__name__}: prox is not the proximal map of expression.")


def check_slope(term: Any) -> None:
    """Refuse a user's concave term whose slope is plainly wrong: its fits would be no minima.

    This runs before every fit, so unlike `check_term` it heeds only sizes at which two difference
    quotients agree. Rounding and overflow, in whatever units, then accuse no sound term.
    """
    is_own = not type(term).__module__.startswith("convexreg.")
    if not (is_own and isinstance(term, ConcaveLoss | ConcavePenalty)):
        return
    if isinstance(term, ConcavePenalty):
        term = term.unchecked(alpha=term.alpha or 0.7)
    points, steps = np.geomspace(1e-12, 1e12, 97), 1e-3 * np.c_[[-1, 1, -2.71828, 2.71828]]
    around = points * (1 + steps)
    with np.errstate(all="ignore"):
        values, slopes = term.value(around), np.broadcast_to(term.slope(around), around.shape)
        if np.shape(values) != around.shape:
            return
        near, far = (values[1::2] - values[::2]) / (around[1::2] - around[::2])
        apart = np.maximum(slopes.min(axis=0) - near, near - slopes.max(axis=0)) > 0.05 * abs(near)
        wrong = apart & (np.abs(far - near) < 1e-4 * np.abs(near))
    if (places := np.flatnonzero(wrong[:-1] & wrong[1:])).size:
        k = places[np.argmin(np.abs(np.log(points[places])))]
        raise ValueError(
            f"{type(term).__name__}: slope is not the derivative of value near "
            f"{'u' if isinstance(term, Loss) else 't'} = {points[k]:.3g}: it is "
            f"{slopes[:, k].mean():.3g}, but value rises at {near[k]:.3g}."
        )


def _check_concave(
    name: str, letter: str, value: Callable[[Array], Array], slope: Callable[[Array], Array]
) -> None:
    points = np.geomspace(1e-8, 1e8, 8001)
    with np.errstate(over="ignore"):
        values, slopes = value(points), np.broadcast_to(slope(points), points.shape)
    if np.shape(values) != points.shape:
        raise ValueError(f"{name}: value must return an entry for each entry of {letter}.")

    def refuse(wrong: Array, claim: str) -> None:
        if wrong.any():
            raise ValueError(f"{name}: {claim} near {letter} = {points[np.argmax(wrong)]:.3g}.")

    refuse(~np.isfinite(values + slopes), "value or slope is not finite")
    # Between two points the secant of a function with a monotone slope lies between their slopes.
    secants, steps = np.diff(values) / np.diff(points), np.diff(points)
    rounding = 1e-14 * (np.abs(values[1:]) + np.abs(value(np.ones(1)))) / steps
    slack = (
        rounding + 1e-5 * np.abs(secants) + 1e-14 * np.abs(slopes[np.abs(np.log(points)) < 9]).max()
    )
    low, high = np.minimum(slopes[:-1], slopes[1:]), np.maximum(slopes[:-1], slopes[1:])
    refuse(
        (secants < low - slack) | (secants > high + slack), "slope is not the derivative of value"
    )
    refuse(slopes < 0, "value is not increasing")
    refuse(np.diff(slopes) > 1e-9 * slopes[1:] + 1e-14 * slopes[0], "value is not concave")


def _check_batch(name: str, term: ConcavePenalty) -> None:
    alphas, t = term.alpha * np.array([[1.0], [2.0]]), np.array([[0.1, 1.0, 3.0]] * 2)
    for method in ("value", "slope"):
        singly = [getattr(term.unchecked(alpha=a.item()), method)(t[0]) for a in alphas]
        try:
            right = np.allclose(
                getattr(term.at(alphas, 1.0), method)(t), np.reshape(singly, (2, -1))
            )
        except TypeError, ValueError:
            right = False
        if not right:
            raise ValueError(f"{name}: {method} must also work when self.alpha is an array.")


def _check_vector(name: str, term: ConcaveVectorLoss) -> None:
    rng = np.random.default_rng(0)
    n = max(200, 2 * int(getattr(term, "h", None) or 0))
    weights = np.full(n, 1 / n)
    u, other = rng.standard_t(3, size=(2, 20, n)) ** 2
    total, gradient = term.total(u, weights), term.gradient(u, weights)
    if (gradient < 0).any():
        raise ValueError(f"{name}: total is not increasing.")
    nudge = 1e-6 * u * rng.uniform(size=u.shape)
    change = (term.total(u + nudge, weights) - term.total(u - nudge, weights)) / 2
    if np.median(np.abs(change / np.vecdot(gradient, nudge) - 1)) > 1e-4:
        raise ValueError(f"{name}: gradient is not the derivative of total.")
    if (
        term.total(other, weights) > total + np.vecdot(gradient, other - u) + 1e-9 * abs(total)
    ).any():
        raise ValueError(f"{name}: total is not concave.")
