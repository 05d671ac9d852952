"""The sandwich H⁻¹ S H⁻¹, held as a root: a matrix R whose ``R.T @ R`` is the covariance."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from convexreg.core.types import Array, Matrix
from convexreg.fitting.objective import Objective
from convexreg.inference.derivatives import Derivatives
from convexreg.terms.constraints import Equality
from convexreg.terms.losses import Squared
from convexreg.terms.prior import Prior

COV_TYPES = "HC0", "HC1", "HC3", "classical"
#: Columns count as dependent beyond this condition number.
CONDITION = 1e10
#: The least part of a null vector that is not put down to rounding.
ALIASED = 1e-7


class Unidentified(ValueError):
    """The Hessian is singular, or not positive, in some entries of θ."""

    def __init__(self, entries: Array) -> None:
        self.entries = entries


class Inverse(NamedTuple):
    """A generalised inverse. It serves the combinations that are orthogonal to ``null``."""

    matrix: Matrix
    #: A unit vector in each row: together they span the directions without curvature.
    null: Array

    @property
    def aliased(self) -> Array:
        """Whether each entry is one that the data do not determine."""
        return np.linalg.norm(self.null, axis=0) > ALIASED


@dataclass
class Hessian:
    """``basis.T * curvatures @ basis``, in the directions that keep ``tied @ θ`` as it is."""

    basis: Array
    curvatures: Array
    tied: Array

    def directions(self, entries: Array) -> Array:
        """An orthonormal basis of the steps in these entries that the equalities allow."""
        if not len(self.tied):
            return np.eye(len(entries))
        directions = linalg.null_space(self.tied[:, entries])
        return directions * (np.linalg.norm(directions, axis=1, keepdims=True) > 1 / CONDITION)

    def inverse(self, entries: Array) -> Inverse:
        """Of the block of these entries. The Hessian itself would square the condition number."""
        directions = self.directions(entries)
        if not directions.size:
            return Inverse(np.zeros((len(entries),) * 2), np.zeros((0, len(entries))))
        rows = np.sqrt(np.abs(self.curvatures))[:, None] * self.basis[:, entries] @ directions
        lengths = np.where(rows.any(axis=0), np.linalg.norm(rows, axis=0), 1)
        left, values, right = np.linalg.svd(rows / lengths, len(rows) < len(lengths))
        rank = np.count_nonzero(values > values[0] / CONDITION)
        right = right @ (directions / lengths).T
        left, root = left[:, :rank], right[:rank].T / values[:rank]
        spectrum, axes = np.linalg.eigh(left.T * np.sign(self.curvatures) @ left)
        if (spectrum <= 1 / CONDITION).any():
            raise Unidentified(entries[[np.abs(root @ axes[:, 0]).argmax()]])
        root = root @ axes / np.sqrt(spectrum)
        return Inverse(root @ root.T, np.linalg.qr(right[rank:].T)[0].T)


@dataclass
class Sandwich:
    """All that the estimating equations say at one fit."""

    hessian: Hessian
    gradient: Array
    #: The root of S, the gradient's covariance.
    noise: Array
    #: The number of parameters that were fitted.
    size: int
    #: The gradient of each row, or of each group of rows.
    scores: Array


def sandwich_at(
    objective: Objective,
    theta: Array,
    found: Derivatives,
    fitted: Array,
    cov_type: str,
    clusters: Array | None,
    count: float = 1.0,
) -> Sandwich:
    """For a point that minimises the loss and the priors over the entries ``fitted``.

    ``count`` is the number of observations that a row stands for on average, under a likelihood.
    """
    loss, n = objective.model.loss, objective.data.n
    tied = _equalities(objective)
    design = Hessian(found.basis, np.ones(len(found.basis)), tied)
    size = design.directions(fitted).shape[1]
    if not objective.priors:
        size -= len(design.inverse(fitted).null)
    is_stated = cov_type == "classical" and loss.dispersion is not None
    if size >= n and not is_stated:
        raise ValueError(f"X has {n} rows, too few for standard errors of {size} parameters.")
    scores = found.scores
    if cov_type == "classical":
        if found.pooled is None:
            raise ValueError(f'{type(loss).__name__} has no "classical" cov_type: use "HC0".')
        found = found.pooled(size)
    noise = found.scores if found.stated is None else found.stated
    if is_stated:
        noise = noise / np.sqrt(count)
    priors = [part for part in objective.model.penalties if isinstance(part, Prior)]
    if cov_type == "classical" and priors and isinstance(loss, Squared):
        # Theil and Goldberger's formula, in which the prior has stated the variance of the noise.
        noise = np.sqrt(priors[0].noise_var / n * found.curvatures)[:, None] * found.basis

    hessian, gradient = Hessian(found.basis, found.curvatures, tied), found.scores.sum(axis=0)
    beliefs = []
    for block, (weights,) in objective.priors:
        # Whitened, each belief is one more row, whose error has the variance 1.
        rows = np.pad(block.matrix, ((0, 0), (objective.levels, 0)))
        hessian.basis = np.vstack([hessian.basis, rows])
        hessian.curvatures = np.append(hessian.curvatures, weights)
        gradient += (weights * (rows @ theta[0] - block.offset)) @ rows
        beliefs.append(weights[:, None] * rows)

    if clusters is not None:
        scores = noise = sparse.csr_array((np.ones(n), (clusters, np.arange(n)))) @ found.scores
    if cov_type == "HC1":
        units = n if clusters is None else len(noise)
        noise = noise * np.sqrt(units / (units - 1) * (n - 1) / (n - size))
    if cov_type == "HC3":
        noise = _leave_one_out(found, noise, hessian, fitted, objective)
    return Sandwich(hessian, gradient, np.vstack([noise, *beliefs]), size, scores)


def _equalities(objective: Objective) -> Array:
    data, constraints = objective.entries, objective.model.constraints
    rows = [each.sides(data)[0] for each in constraints if isinstance(each, Equality)]
    tied = np.vstack([np.zeros((0, data.p)), *rows]) / objective.scaling.scale
    tied /= np.linalg.norm(tied, axis=1, keepdims=True).clip(1e-300)
    return np.pad(tied, ((0, 0), (objective.levels, 0)))


def _leave_one_out(
    found: Derivatives, noise: Array, hessian: Hessian, fitted: Array, objective: Objective
) -> Array:
    """Each row's score as if the fit had not seen that row."""
    if not found.has_leverage:
        name = type(objective.model.loss).__name__
        raise ValueError(f'Under {name} a row has no leverage, which "HC3" needs: use "HC1".')
    rows = found.basis[:, fitted]
    left = 1 - found.curvatures * np.vecdot(rows @ hessian.inverse(fitted).matrix, rows)
    # A row that has a coefficient to itself shows nothing of its variance, and takes the others'.
    alone = left < 1e-8
    noise = noise / np.where(alone, 1, left)[:, None]
    if alone.any() and found.pooled and (pooled := found.pooled(len(fitted)).stated) is not None:
        noise[alone] = pooled[alone]
    return noise
