"""The groups, as runs of scaled columns."""

from typing import NamedTuple

import numpy as np

from convexreg.core.types import Array


class Partition(NamedTuple):
    """All of θ as groups: group g is the norm of ``(factor * θ[columns])[ends[g]:ends[g + 1]]``."""

    columns: Array
    factor: Array
    ends: Array

    def places(self, groups: Array) -> tuple[Array, Array]:
        """The places in ``columns`` of some groups, and the ends of the groups among those."""
        sizes = self.ends[groups + 1] - self.ends[groups]
        ends = np.concatenate([[0], sizes.cumsum()])
        return np.repeat(self.ends[groups] - ends[:-1], sizes) + np.arange(ends[-1]), ends
