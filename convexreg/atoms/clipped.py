"""The atoms whose slope is a clipped line: squares, kinks at zero, Huber's function, and walls."""

import numpy as np

from convexreg.atoms.base import ROUNDING, Atom
from convexreg.atoms.envelope import CLIPPED, Compiled, Envelope
from convexreg.core.elementary import ordered
from convexreg.core.types import Array


class Clipped(Atom):
    """The slope is z if the atom is smooth, and otherwise a step at zero, cut to `limits`."""

    def limits(self, size: int) -> tuple[Array | float, Array | float]:
        """The least and the greatest slope of each row. After a step, an infinite one is a wall."""
        raise NotImplementedError

    def curvature(self, z: Array) -> Array:
        if not self.is_smooth:
            return np.zeros(np.shape(z))
        low, high = self.limits(np.shape(z)[-1])
        return ((z >= low) & (z <= high)) * 1.0

    def compiled(self, size: int) -> Compiled:
        limits = np.empty((2, size))
        limits[0], limits[1] = self.limits(size)
        return Compiled(CLIPPED, np.append(limits, float(self.is_smooth)))

    def _weighted(self, size: int, weights: Array) -> tuple[Array, Array, Array]:
        weights = weights if np.size(weights) == size else np.resize(weights, size)
        (low, high), is_used = self.limits(size), weights > 0
        return (
            weights,
            np.where(is_used, weights * low, 0.0),
            np.where(is_used, weights * high, 0.0),
        )

    def gap(self, z: Array, u: Array, weights: Array) -> float:
        weights, low, high = self._weighted(len(z), weights)
        if (u < low).any() or (u > high).any():
            return np.inf
        if not self.is_smooth:
            slope = np.where(z > 0, high, low)
            slope[np.isinf(slope)] = 0
            slack = slope - u
            return float(z @ (slack * (np.abs(slack) > ROUNDING * np.abs(slope))))
        inner, held = self.slope(z), np.isinf(weights)
        slack = np.where(held, 0.0, weights * inner - u)
        move = slack / (weights + (weights == 0))
        return float(slack @ (move / 2 + (z - inner)) - u[held] @ z[held])

    def dual_guess(self, z: Array, weights: Array, proposal: Array | None) -> Array:
        weights, low, high = self._weighted(len(z), weights)
        u = np.zeros(len(z)) if proposal is None else proposal
        u = np.where(np.isfinite(weights), weights * z, u) if self.is_smooth else u
        return u.clip(low, high)


@ordered
def envelope(numbers: Array, weights: Array, out: Envelope) -> None:
    size, inverse_curvature = len(out.z), numbers[-1]
    lows, highs = numbers[:size], numbers[size:]
    for i in range(size):
        weight, sigma = weights[i], out.sigma[i]
        low, high = weight * lows[i], weight * highs[i]
        share = 1 / (1 + sigma * inverse_curvature / weight) if inverse_curvature else 1.0
        free = (out.u[i] + sigma * out.z[i]) * share
        out.gradient[i] = min(max(free, low), high) if weight > 0 else 0.0
        out.diagonal[i] = sigma * share if (weight > 0) & (low <= free) & (free <= high) else 0.0
