"""From proposed duals to feasible ones.

With every kink rounded off, each dual is a continuous function of a small move of θ. Newton's
method finds the move at which the pulls balance, which is one step of the method of multipliers.
Nothing here needs to be trusted: `Dual.gap` checks the result.
"""

from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.sparse.linalg import LinearOperator, cg

from convexreg.core.matrices import dense, scale_rows
from convexreg.core.types import Array, Matrix
from convexreg.verification.conjugates import Function, Kinks, Quadratics
from convexreg.verification.dual import Dual, rounding

MAX_STEPS = 60
#: With more columns than this, Newton's equations are solved by conjugate gradients.
MAX_FACTORED = 3000


class Spring:
    """One function's duals, as they follow a move of the chosen coordinates."""

    def __init__(self, response: tuple[Function, Array, Array], matrix: Matrix) -> None:
        self.function, self.v, self.rate = response
        #: None for a function of the coordinates themselves.
        self.matrix = matrix

    def push(self, u: Array) -> Array:
        return u if self.matrix is None else u @ self.matrix

    def stretch(self, move: Array) -> Array:
        return move if self.matrix is None else self.matrix @ move


def repair(
    dual: Dual, theta: Array, duals: list[Array], chosen: Array, width: float, force: float
) -> tuple[Array, list[Array]]:
    """Move the chosen coordinates until their pulls balance. Returns the new point and duals.

    Kinks are rounded off over a ``width`` of θ, and ``force`` is the size of a large pull.
    """
    springs = []
    for k, ((function, rows), u) in enumerate(zip(dual.parts, duals, strict=True)):
        norms = np.sqrt((rows.matrix * rows.matrix).sum(axis=1)) if k else np.ones(())
        norms = np.where(norms > 0, norms, 1.0)
        response = function.response(rows.at(theta), u, width * norms, force / norms)
        springs.append(Spring(response, rows.columns(chosen)))
    magnitudes = [abs(spring.matrix) for spring in springs]
    springs += _separable(dual, theta, dual.pull(duals)[chosen], chosen, width, force)
    theta, radius = theta.copy(), dual.radius(theta)
    for _ in range(MAX_STEPS):
        responses = [spring.function.project(spring.v) for spring in springs]
        duals = responses[: len(duals)]
        gradient: Any = sum(spring.push(u) for spring, u in zip(springs, responses, strict=True))
        unmet = np.abs(gradient) > rounding(duals, magnitudes) / 4
        if not unmet.any() or not np.isfinite(gradient).all():
            break
        step = _newton(springs, gradient, np.abs(gradient[unmet]).max() / radius)
        stretches = [spring.stretch(step) for spring in springs]
        if not (length := _search(springs, responses, stretches, gradient @ step)):
            break
        theta[chosen] += length * step
        for spring, stretch in zip(springs, stretches, strict=True):
            spring.v = spring.v + length * spring.rate * stretch
    return theta, duals


def _separable(
    dual: Dual, theta: Array, pull: Array, chosen: Array, width: float, force: float
) -> list[Spring]:
    """The springs of the L1 and ridge weights and of the bounds."""
    at, l1, ridge = theta[chosen], dual.l1[chosen], dual.ridge[chosen]
    functions: list[tuple[Function, Array]] = []
    if ridge.any():
        functions.append((Quadratics(ridge), at))
    if l1.any():
        functions.append((Kinks(-l1, l1), at))
    for bound, side in ((dual.lower[chosen], -np.inf), (dual.upper[chosen], np.inf)):
        if (bounded := np.isfinite(bound)).any():
            wall = np.where(bounded, side, 0.0)
            walls = Kinks(np.minimum(wall, 0), np.maximum(wall, 0))
            functions.append((walls, np.where(bounded, at - bound, 0.0)))
    springs = []
    for function, z in functions:
        u = function.guess(z, pull)
        springs.append(Spring(function.response(z, u, width, force), None))
        pull = pull - function.project(springs[-1].v)
    return springs


def _newton(springs: list[Spring], gradient: Array, damping: float) -> Array:
    """The damping keeps the step within the size of θ where nothing resists it."""
    size = len(gradient)
    diagonal, factors = np.full(size, damping), []
    for spring in springs:
        rates, pooled = spring.function.jacobian(spring.v, spring.rate)
        if spring.matrix is None:
            diagonal += rates
            continue
        live = np.flatnonzero(rates)
        factors.append((1.0, scale_rows(spring.matrix[live], np.sqrt(rates[live]))))
        if pooled is not None:
            factors.append((-1.0, pooled @ spring.matrix))
    gross = diagonal + sum((F * F).sum(axis=0) for sign, F in factors if sign > 0)
    if size > MAX_FACTORED:

        def product(x: Array) -> Any:
            return diagonal * x + sum(sign * ((F @ x) @ F) for sign, F in factors)

        operator = LinearOperator((size, size), product, dtype=float)
        return -cg(operator, gradient, rtol=1e-8, maxiter=500, M=sparse.diags_array(1 / gross))[0]
    hessian = sum(sign * dense(F.T @ F) for sign, F in factors)
    for jitter in (1e-15, 1e-13, 1e-10):
        root, failed = linalg.lapack.dpotrf(hessian + np.diag(diagonal + jitter * gross))
        if not failed:
            return -linalg.lapack.dpotrs(root, gradient)[0]
    return -gradient / gross


def _search(
    springs: list[Spring], responses: list[Array], stretches: list[Array], first: float
) -> float:
    """The share of a step at which the pulls along it balance, or all of it."""

    def slope(length: float) -> float:
        total = first
        for spring, u, stretch in zip(springs, responses, stretches, strict=True):
            moved = spring.function.project(spring.v + length * spring.rate * stretch)
            total += (moved - u) @ stretch
        return 0.0 if abs(total) <= -1e-2 * first else total

    if not first < 0 or np.isnan(last := slope(1.0)):
        return 0.0
    return 1.0 if last <= 0 else optimize.brentq(slope, 0, 1, xtol=1e-30, maxiter=80, disp=False)
