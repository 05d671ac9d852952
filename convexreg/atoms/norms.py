"""Norms of groups of entries, and their powers: the group lasso and the exclusive lasso."""

from dataclasses import dataclass
from math import copysign, exp, inf, log, sqrt

import cvxpy as cp
import numpy as np

from convexreg.atoms.base import ROUNDING
from convexreg.atoms.envelope import NORMS, Compiled, Envelope
from convexreg.atoms.grouped import Grouped
from convexreg.atoms.power import Power, shrink
from convexreg.core.elementary import inlined, ordered
from convexreg.core.types import Array, Expression
from convexreg.core.vectors import span


@dataclass(frozen=True, eq=False)
class Norms(Grouped):
    """Each group's p-norm to the power q, over q. Both are finite, at least 1, and not both 1."""

    q: float = 1.0
    p: float = 2.0

    @property
    def degree(self) -> float:  # type: ignore[override]
        return self.q

    @property
    def is_norm(self) -> bool:  # type: ignore[override]
        return self.q == 1

    def norms(self, z: Expression) -> Expression:
        """The groups' norms, with one vectorised cone for each size where CVXPY has that."""
        starts, sizes = self.groups[:-1], np.diff(self.groups)
        if self.p != 2:
            pairs = zip(starts, sizes, strict=True)
            return cp.hstack([cp.norm(z[start : start + size], self.p) for start, size in pairs])
        parts = [
            cp.norm(z[starts[sizes == size] + np.arange(size)[:, None]], 2, axis=0)
            for size in np.unique(sizes)
        ]
        places = np.argsort(np.argsort(sizes, kind="stable"))
        return parts[0] if len(parts) == 1 else cp.hstack(parts)[places]

    def expression(self, z: Expression) -> Expression:
        return self.norms(z) if self.q == 1 else self.norms(z) ** self.q / self.q

    def _sizes(self, z: Array, p: float) -> Array:
        if p == np.inf:
            return np.maximum.reduceat(np.abs(z), self.groups[:-1], axis=-1)
        return self.sums(np.abs(z) ** p) ** (1 / p)

    def value(self, z: Array) -> Array:
        return self._sizes(z, self.p) ** self.q / self.q

    def gradient(self, z: Array, weights: Array) -> Array:
        sizes = self._sizes(z, self.p)
        factors = weights * sizes ** (self.q - 1)
        shares = z / self.per_row(np.where(sizes > 0, sizes, 1))
        if self.p != 2:
            shares = np.sign(z) * np.abs(shares) ** (self.p - 1)
        return self.per_row(factors) * shares

    def dual_norm(self, u: Array) -> Array:
        return self._sizes(u, np.inf if self.p == 1 else self.p / (self.p - 1))

    def compiled(self, size: int) -> Compiled:
        return Compiled(NORMS, np.array([self.q, self.p], float), self.groups)

    def metric(self, wanted: Array) -> Array:
        return wanted

    def gap(self, z: Array, u: Array, weights: Array) -> float:
        sizes, duals = self._sizes(z, self.p), self.dual_norm(u)
        if self.q > 1:
            return Power(self.q).gap(sizes, duals, weights) + float(sizes @ duals - z @ u)
        if (duals > weights * (1 + ROUNDING)).any():
            return np.inf
        return float(sizes @ np.where(np.isinf(weights), 0, weights) - z @ u)


@inlined
def _raised(x: float, power: float) -> float:
    """The group lasso's exponents need no call to pow."""
    return 1 / x if power == -1 else sqrt(x) if power == 0.5 else x**power


@inlined
def _dual_norm(y: Array, first: int, last: int, p: float) -> float:
    largest = total = 0.0
    for i in range(first, last):
        largest, total = max(largest, abs(y[i])), total + y[i] * y[i]
    if p == 2:
        return sqrt(total)
    if p == 1 or largest == 0:
        return largest
    total = 0.0
    for i in range(first, last):
        total += (abs(y[i]) / largest) ** (p / (p - 1))
    return largest * total ** (1 - 1 / p)


@inlined
def _shrink_group(
    out: Envelope, first: int, last: int, weight: float, q: float, p: float, size: float
) -> None:
    """The map of a group that ends away from zero. ``size`` estimates its norm there.

    It is the entrywise map of ``λ |x|^p / p``, for the λ that equals ``weight · ‖x‖^(q − p)``.
    A safeguarded Newton search in log λ finds it.
    """
    y, level = out.first_work, weight * _raised(size, q - p)
    below, above, is_last = 0.0, inf, False
    for _ in range(100):
        power, sensitivity, inverse = 0.0, 0.0, 1 / level
        for i in span(first, last):
            x, u, share = shrink(abs(y[i]), out.sigma[i], level, p)
            out.gradient[i], out.diagonal[i] = copysign(u, y[i]), share * out.sigma[i]
            out.vector[i] = (1 - share) * out.gradient[i] * inverse
            power += x * u * inverse
            sensitivity += out.vector[i] * out.gradient[i] * inverse / out.sigma[i]
        curvature = level * (q - p) / power
        miss = log(level / weight * _raised(power, 1 - q / p))
        rate = 1 + curvature * sensitivity
        out.scale[first] = curvature / rate if rate > 0 and power > 0 else 0.0
        if abs(miss) < 2e-15 or is_last:
            break
        below, above = (level, above) if miss < 0 else (below, level)
        trial, is_last = level * exp(-miss / rate), abs(miss) < 1e-9 * rate
        if below <= trial <= above and 0 < trial < inf:
            level = trial
        else:
            level = 8 * below if above == inf else max(sqrt(below * above), above / 8)
    # At the edge of the kink the rate is all rounding, which must not make the Hessian indefinite.
    reach = 0.0
    for i in span(first, last):
        reach += out.vector[i] ** 2 / max(out.diagonal[i], 1e-300)
    out.scale[first] = max(out.scale[first], -1 / reach)


@ordered
def envelope(numbers: Array, groups: Array, weights: Array, out: Envelope) -> None:
    q, p, y = numbers[0], numbers[1], out.first_work
    for i in range(len(y)):
        y[i] = out.u[i] + out.sigma[i] * out.z[i]
        out.gradient[i], out.diagonal[i], out.scale[i] = y[i], out.sigma[i], 0.0
    for g in range(len(weights)):
        first, last, weight = groups[g], groups[g + 1], weights[g]
        dual = _dual_norm(y, first, last, p)
        if weight > 0 and (weight == inf or dual <= (weight if q == 1 else 0.0)):
            for i in range(first, last if q >= 2 and weight < inf else first):
                out.diagonal[i] = (q == 2) * out.sigma[i] * weight / (out.sigma[i] + weight)
            continue
        sigma = 0.0
        for i in range(first, last):
            sigma += out.sigma[i] * (y[i] / dual) ** 2
            out.gradient[i], out.diagonal[i] = 0.0, 0.0
            out.following[i] = i + 1 if i + 1 < last else -1
        if weight > 0:
            _shrink_group(out, first, last, weight, q, p, shrink(dual, sigma, weight, q)[0])
