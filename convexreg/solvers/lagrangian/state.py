"""What the compiled method reads and writes. Python allocates all of it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from convexreg.core.blas import new_scalars
from convexreg.core.jit import floats
from convexreg.core.types import Array, Matrix

#: The rows that are gathered for one update of a Gram matrix.
BAND = 128


class Compressed(NamedTuple):
    """A matrix by columns, and if it is sparse also by rows. A dense one has no ``rows``."""

    height: int
    is_dense: bool
    starts: Array
    rows: Array
    values: Array
    row_starts: Array
    columns: Array
    row_values: Array

    @classmethod
    def of(cls, matrix: Matrix) -> Compressed:
        height, none = matrix.shape[0], np.zeros(0, np.int64)
        if not sparse.issparse(matrix):
            starts, values = height * np.arange(matrix.shape[1] + 1), floats(matrix.ravel("F"))
            return cls(height, True, starts, none, values, none, none, np.zeros(0))
        parts = (
            (form.indptr.astype(np.int64), form.indices.astype(np.int64), floats(form.data))
            for form in (matrix.tocsc(), matrix.tocsr())
        )
        return cls(height, False, *(part for three in parts for part in three))


class Terms(NamedTuple):
    """Atoms of the rows ``offset − Zθ``, once for each level, and then ``offset + matrix @ θ``."""

    Z: Compressed
    levels: int
    matrix: Compressed
    #: The row of each of the matrix's entries, in their order by rows. The loss's rows count too.
    owners: Array
    offset: Array
    #: Each row's norm, and its multiple of the penalty parameter.
    lengths: Array
    metric: Array
    #: For each term its kind of map, and where its rows, numbers, integers and weights begin.
    places: Array
    numbers: Array
    integers: Array
    weights: Array
    ridge: Array
    linear: Array
    #: One view of all these but the loss's weights.
    penalties: Array
    lower: Array
    upper: Array
    #: The key under which Python keeps the atoms whose maps are not compiled.
    key: int


#: The columns of `Terms.places`. A last row holds the ends.
KIND, ROW, NUMBER, INTEGER, WEIGHT = range(5)

SCALARS = np.dtype(
    [
        # The spread of y, the loss at residuals of that size, and the least objective that counts.
        *((name, np.float64) for name in ("spread", "typical", "floor")),
        # The size of the point and of the objective, and the gradient that rounding can leave.
        *((name, np.float64) for name in ("point", "objective", "noise")),
        # The gradient that the last answer was allowed to leave.
        ("allowed", np.float64),
        # The penalty parameter, and the one at which the Newton matrix was factored, or 0.
        *((name, np.float64) for name in ("sigma", "factored")),
        *((name, np.int64) for name in ("count", "cached", "capacity")),
    ]
)


class State(NamedTuple):
    """A point, its rows z and their multipliers u, and the working set of ``count`` coordinates."""

    scalars: Array
    theta: Array
    z: Array
    u: Array
    working: Array
    #: Each coordinate's place in the working set, or -1.
    position: Array
    #: The rows whose multipliers are subgradients at zero, in a kink; and those nearly there.
    inactive: Array
    near: Array
    gradient: Array
    direction: Array
    candidate: Array
    is_fixed: Array
    #: The point and the multipliers of the member before the last.
    older_theta: Array
    older_u: Array
    #: Room for a list of rows or of coordinates.
    listed: Array
    #: Three vectors with an entry a row.
    work: Array
    #: The loss's Gram matrix on ``cached`` coordinates, their places in it, and its rows' weights.
    gram: Array
    members: Array
    slots: Array
    gram_weights: Array
    #: The Newton matrix, or its factor.
    factor: Array
    band: Array
    blas: Array

    @classmethod
    def empty(cls, size: int, rows: int) -> State:
        theta, gradient, direction, candidate = np.zeros((4, size))
        working, position, members, slots = np.full((4, size), -1)
        z, u, gram_weights = np.zeros((3, rows))
        inactive, near = np.zeros((2, rows), bool)
        return cls(
            np.zeros(1, SCALARS), theta, z, u, working, position, inactive, near, gradient,
            direction, candidate, np.zeros(size, bool), np.zeros(size), np.zeros(rows),
            np.zeros(max(rows, size + 4), np.int64), np.zeros((3, rows)), z[:0], members, slots,
            gram_weights, z[:0], z[:0], new_scalars(),
        )  # fmt: skip

    def with_room(self, capacity: int) -> State:
        self.scalars["capacity"], self.scalars["cached"], self.slots[:] = capacity, 0, -1
        gram, factor = np.empty((2, capacity**2))
        return self._replace(gram=gram, factor=factor, band=np.empty(BAND * capacity))


#: Where a member starts: on the line through the last two; at its own point; at its own point and
#: multipliers; or where the state stands, as the same member.
FOLLOW, AT_POINT, AT_BOTH, GO_ON = range(4)


class Batch(NamedTuple):
    """Members that are solved one after another, with a row for each in all but ``places``."""

    #: The entries of `Terms.penalties` that differ between members, and their values.
    places: Array
    values: Array
    starts: Array
    #: A member's step in the weights, as a multiple of the step before.
    ratios: Array
    #: The starts that are given, and then the answers, with the gradient that each may leave.
    theta: Array
    u: Array
    allowed: Array

    @classmethod
    def of(cls, places: Array, values: Array, state: State, start: int = FOLLOW) -> Batch:
        """Members whose points and multipliers are copies of the state's."""
        count = len(values)
        theta, u = (np.repeat(each[None], count, axis=0) for each in (state.theta, state.u))
        ratios, allowed = np.zeros((2, count))
        return cls(places, floats(values), np.full(count, start), ratios, theta, u, allowed)

    def take(self, members: slice) -> Batch:
        """A view of some members."""
        return Batch(self.places, *(part[members] for part in self[1:]))
