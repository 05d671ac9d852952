"""The losses of several outputs, each on its own rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from convexreg.atoms import proximal
from convexreg.atoms.base import Atom
from convexreg.atoms.check import Check
from convexreg.atoms.envelope import CLIPPED, INTERPRETED, Compiled
from convexreg.core.types import Array, Expression, Matrix


class Stacked(Atom):
    """Entrywise atoms on consecutive runs of ``height`` entries."""

    def __init__(self, parts: Sequence[Atom], height: int) -> None:
        self.parts, self.height = tuple(parts), height
        self.is_smooth = all(part.is_smooth for part in parts)
        self.is_piecewise_linear = all(part.is_piecewise_linear for part in parts)
        self.degree = parts[0].degree if len({part.degree for part in parts}) == 1 else None
        self.obstacle = next((part.obstacle for part in parts if part.obstacle), None)
        self.cones = parts[0].cones
        tails: list[Any] = [part.tails for part in parts]
        if all(each is not None for each in tails):
            self.tails = np.concatenate([np.broadcast_to(each, height) for each in tails])

    @property
    def levels(self) -> tuple[float, ...]:
        """Those of the parts, if they are all check functions."""
        taus = tuple(part.taus[0] for part in self.parts if isinstance(part, Check))
        return taus if len(taus) == len(self.parts) else ()

    def runs(self) -> Iterator[tuple[Atom, slice]]:
        for k, part in enumerate(self.parts):
            yield part, slice(k * self.height, (k + 1) * self.height)

    def _each(self, method: str, *arrays: Any) -> list[Any]:
        return [
            getattr(part, method)(*(None if each is None else each[..., rows] for each in arrays))
            for part, rows in self.runs()
        ]

    def expression(self, z: Expression) -> Expression:
        return cp.hstack([part.expression(z[rows]) for part, rows in self.runs()])

    def value(self, z: Array) -> Array:
        return np.concatenate(self._each("value", z), axis=-1)

    def slope(self, z: Array) -> Array:
        return np.concatenate(self._each("slope", z), axis=-1)

    def curvature(self, z: Array) -> Array:
        return np.concatenate(self._each("curvature", z), axis=-1)

    def gap(self, z: Array, u: Array, weights: Array) -> float:
        return sum(self._each("gap", z, u, weights))

    def dual_guess(self, z: Array, weights: Array, proposal: Array | None) -> Array:
        return np.concatenate(self._each("dual_guess", z, weights, proposal))

    def summands(self, rows: Array, weights: Array) -> list[tuple[Atom, Matrix, Array]]:
        eye = sparse.eye_array(len(rows), format="csr")
        places = (np.flatnonzero(rows // self.height == k) for k in range(len(self.parts)))
        return [
            (part.take(rows[own] % self.height), eye[own], weights[own])
            for part, own in zip(self.parts, places, strict=True)
            if len(own)
        ]

    def compiled(self, size: int) -> Compiled:
        """Clipped lines differ only in their limits, which one compiled map takes row by row."""
        maps = [part.compiled(self.height) for part in self.parts]
        if any(each.kind != CLIPPED or each.numbers[-1] != self.is_smooth for each in maps):
            return Compiled(INTERPRETED)
        limits = np.hstack([each.numbers[:-1].reshape(2, -1) for each in maps])
        return Compiled(CLIPPED, np.append(limits, float(self.is_smooth)))

    def prox(self, v: Array, weights: Array, step: Array | float) -> Array:
        sigma = np.broadcast_to(1 / step, len(v))
        gradients = [
            proximal.envelope(part, v[rows], 0 * v[rows], sigma[rows], weights[rows]).gradient
            for part, rows in self.runs()
        ]
        return v - step * np.concatenate(gradients)

    def has(self, part: str) -> bool:
        if part == "prox":
            return self.has_prox and self.compiled(0).kind == INTERPRETED
        return super().has(part) and all(each.has(part) for each in self.parts)

    @property
    def has_prox(self) -> bool:
        return all(part.has_prox for part in self.parts)
