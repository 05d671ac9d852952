"""A subproblem's dual, which turns any proposed dual point into a checked bound.

The subproblem is Σ_k f_k(z_k) + h(θ), with each z_k affine in θ and h the separable rest. For any
duals u_k, the objective at θ exceeds the minimum by at most

    Σ_k [f_k(z_k) + f_k*(u_k) − u_k·z_k]  +  Σ_j [h_j(θ_j) + h_j*(v_j) − v_j θ_j],

where v = −Σ_k (∂z_k/∂θ)'u_k is the negative gradient. The bound is finite only if the duals are
feasible. Equations cannot hold exactly in floating point, so v may miss by `ROUNDING` of the terms
that it sums.
"""

import numpy as np
from scipy.sparse.linalg import lsmr

from convexreg.atoms.base import ROUNDING
from convexreg.core.matrices import scale_rows
from convexreg.core.types import Array
from convexreg.problem.subproblem import Subproblem, Weights, finite


def is_checkable(problem: Subproblem) -> bool:
    """Whether every atom has its gap, and the constraints are linear."""
    atoms = problem.loss, *(block.function for block in problem.blocks)
    return all(atom.has("gap") for atom in atoms) and not problem.region.functions


class Dual:
    """The dual of a batch of one at a point. ``duals`` is a list with a vector for each atom."""

    def __init__(self, problem: Subproblem, weights: Weights, theta: Array) -> None:
        self.design, self.theta, levels = problem.design, theta, problem.design.levels
        self.l1, self.ridge = weights.l1[0], weights.ridge[0]
        self.linear = 0.0 if weights.linear is None else weights.linear[0]
        self.lower, self.upper = problem.region.lower, problem.region.upper
        self.blocks = *problem.blocks, *problem.constraints
        #: The loss, the blocks and the constraints, with their weights and their arguments at θ.
        self.atoms = [problem.loss, *(block.function for block in self.blocks)]
        self.weights = [part[0] for part in (weights.rows, *weights.blocks)]
        self.weights += [np.ones(block.matrix.shape[0]) for block in problem.constraints]
        self.entries = [self.design.residuals(theta[None]).ravel()]
        self.entries += [block.matrix @ theta[levels:] - block.offset for block in self.blocks]

    def guess(self, proposals: list[Array | None]) -> list[Array]:
        parts = zip(self.atoms, self.entries, self.weights, proposals, strict=True)
        return [atom.dual_guess(z, weights, u) for atom, z, weights, u in parts]

    def negative_gradient(self, duals: list[Array]) -> Array:
        levels, Z = self.design.levels, self.design.Z
        table = duals[0].reshape(levels, -1)
        total = table.sum(axis=0) @ Z
        total = total if levels == 1 else np.append(table.sum(axis=1), total[1:])
        for block, u in zip(self.blocks, duals[1:], strict=True):
            total[levels:] -= u @ block.matrix
        return total - self.linear

    def absorb(self, duals: list[Array]) -> list[Array]:
        """The duals, with each norm of single slopes given what the separable terms leave."""
        theta, duals = self.theta, duals.copy()
        low = np.where(theta <= self.lower, -np.inf, np.where(theta > 0, self.l1, -self.l1))
        high = np.where(theta >= self.upper, np.inf, np.where(theta < 0, -self.l1, self.l1))
        for k, block in enumerate(self.blocks, 1):
            if block.function.is_norm and block.is_disjoint:
                duals[k] = np.zeros(len(duals[k]))
                left = self.negative_gradient(duals) - self.ridge * theta
                left = (left - np.clip(left, low, high))[self.design.levels + block.matrix.indices]
                duals[k] = block.function.dual_guess(
                    self.entries[k], self.weights[k], left / block.matrix.data
                )
        return duals

    def balanced(self, duals: list[Array]) -> list[Array]:
        """The duals, with a smooth loss's moved as little as makes the free entries' gradient 0."""
        is_free = (self.l1 + self.ridge == 0) & np.isinf(self.lower) & np.isinf(self.upper)
        roots = np.sqrt(self.atoms[0].hessian_diagonal(self.entries[0], self.weights[0]))
        rows, duals = scale_rows(self.design.Z[:, is_free], roots).T, duals.copy()
        # The second round is iterative refinement.
        for _ in range(2):
            miss = self.negative_gradient(duals)[is_free]
            duals[0] = duals[0] - roots * lsmr(rows, miss, atol=1e-10, btol=1e-10, maxiter=50)[0]
        return duals

    def gap(self, duals: list[Array], enough: float) -> float:
        """The bound. Rounding is excused where a coordinate adds over its share of ``enough``."""
        theta, v = self.theta, self.negative_gradient(duals)
        beyond = v - v.clip(-self.l1, self.l1)
        best = np.where(beyond == 0, 0.0, beyond / self.ridge).clip(self.lower, self.upper)
        costs = finite(self.l1) * (np.abs(theta) - np.abs(best))
        costs += (theta - best) * (self.ridge * (theta + best) / 2 - v)
        costs[np.isinf(best)] = np.inf
        doubtful = (~(costs <= enough / len(theta))).nonzero()[0]
        if len(doubtful):
            # The point's size stands for its distance from a minimiser.
            miss, at, radius = (
                beyond[doubtful],
                theta[doubtful],
                self.design.spread + abs(theta).max(),
            )
            forgiven = finite(self.l1[doubtful]) * np.abs(at) + np.abs(miss) * radius
            forgiven += at * (self.ridge[doubtful] * at / 2 - (v[doubtful] - miss))
            forgiven[np.abs(miss) > self._rounding(duals, doubtful)] = np.inf
            costs[doubtful] = np.fmin(costs[doubtful], forgiven)
        total = float(costs.sum())
        if total < np.inf:
            parts = zip(self.atoms, self.entries, duals, self.weights, strict=True)
            total += sum(atom.gap(z, u, weights) for atom, z, u, weights in parts)
        return np.inf if np.isnan(total) else total

    def _rounding(self, duals: list[Array], chosen: Array) -> Array:
        """By how much the negative gradient may miss in some coordinates."""
        levels, Z = self.design.levels, self.design.Z
        sizes = np.abs(duals[0]).reshape(levels, -1).sum(axis=0)
        # A band of columns at a time, so as not to copy X.
        columns, width = np.maximum(chosen - levels + 1, 0), max(2_000_000 // len(sizes), 1)
        bands = (columns[first : first + width] for first in range(0, len(columns), width))
        summed = np.concatenate([sizes @ abs(Z[:, band]) for band in bands])
        for block, u in zip(self.blocks, duals[1:], strict=True):
            summed += np.pad(np.abs(u) @ abs(block.matrix), (levels, 0))[chosen]
        # Where all of a column's duals should be zero, they are nothing but rounding themselves.
        return ROUNDING * (summed + 1e-3 * sizes.sum())
