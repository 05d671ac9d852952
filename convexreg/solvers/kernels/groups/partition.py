"""The groups, as runs of scaled columns."""

from typing import NamedTuple

import numpy as np

from convexreg.core.types import Array
from convexreg.problem.subproblem import Subproblem


class Partition(NamedTuple):
    """All of θ as groups: group g is the norm of ``(factor * θ[columns])[ends[g]:ends[g + 1]]``."""

    columns: Array
    factor: Array
    ends: Array

    @classmethod
    def of(cls, problem: Subproblem) -> Partition:
        """The entries outside the first block with groups, one by one, and then its groups."""
        size = problem.design.size
        block = next((b for b in problem.blocks if b.groups is not None), None)
        if block is None:
            return cls(np.arange(size), np.ones(size), np.arange(size + 1))
        grouped = 1 + block.matrix.indices.astype(np.intp)
        single = np.flatnonzero(np.bincount(grouped, minlength=size) == 0)
        ones = np.ones(len(single))
        return cls(
            np.concatenate([single, grouped]),
            np.concatenate([ones, block.matrix.data]),
            np.concatenate([np.arange(len(ones)), len(ones) + np.asarray(block.groups, np.intp)]),
        )
