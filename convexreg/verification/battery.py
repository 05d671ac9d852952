"""Small seeded data sets of the kinds on which solvers go wrong."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from convexreg.core.types import Array
from convexreg.model import Model

#: Rows and columns. Wide data has them the other way round.
SHAPES = ((12, 3), (30, 6), (60, 12))

Maker = Callable[[np.random.Generator, int, int], tuple[Array, Array]]


def _response(rng: np.random.Generator, X: Array) -> Array:
    effects = np.array([2.0, -1.0, 0.5])[: X.shape[1]]
    return 3 + X[:, :3] @ effects + rng.normal(size=len(X))


def _plain(rng: np.random.Generator, n: int, p: int) -> tuple[Array, Array]:
    X = rng.normal(size=(n, p))
    return X, _response(rng, X)


def _collinear(rng: np.random.Generator, n: int, p: int) -> tuple[Array, Array]:
    X = rng.normal(size=(n, 1)) + 0.1 * rng.normal(size=(n, p))
    X[:, -1] = X[:, 0]
    return X, _response(rng, X)


def _tied(rng: np.random.Generator, n: int, p: int) -> tuple[Array, Array]:
    X, y = _plain(rng, n, p)
    rows = rng.integers(n, size=n)
    return X[rows].round(), y[rows].round()


def _badly_scaled(rng: np.random.Generator, n: int, p: int) -> tuple[Array, Array]:
    X, y = _plain(rng, n, p)
    return (X + rng.uniform(0, 3, p)) * rng.permutation(np.geomspace(1e-4, 1e4, p)), y


def _outlying(rng: np.random.Generator, n: int, p: int) -> tuple[Array, Array]:
    X, y = _plain(rng, n, p)
    y[0] += 1e4
    X[1] *= 20
    return X, y


def _constant_column(rng: np.random.Generator, n: int, p: int) -> tuple[Array, Array]:
    X, y = _plain(rng, n, p)
    X[:, -1] = 7.3
    return X, y


KINDS: dict[str, Maker] = {
    "plain": _plain,
    "wide": _plain,
    "collinear": _collinear,
    "tied": _tied,
    "badly scaled": _badly_scaled,
    "outlying": _outlying,
    "constant column": _constant_column,
}


def battery(kinds: list[str], columns: int | None, seed: Any) -> Iterator[tuple[str, Array, Array]]:
    """Each kind in each shape, the smallest first. ``columns`` fixes their number."""
    streams = np.random.default_rng(seed).spawn(len(KINDS))
    generators = dict(zip(KINDS, streams, strict=True))
    for n, p in SHAPES:
        for kind in kinds:
            if columns is None:
                shape = (p + 2, n) if kind == "wide" else (n, p)
            else:
                shape = (min(p + 2, columns - 1) if kind == "wide" else n + 2 * columns, columns)
            if shape[0] > 1:
                yield kind, *KINDS[kind](generators[kind], *shape)


def fixed_columns(model: Model) -> int | None:
    """The number of columns that a model's arguments tie it to, if they do."""
    for term in (*model.penalties, *model.constraints):
        for name in ("operator", "R", "A", "groups", "weights", "lower", "upper"):
            value: Any = getattr(term, name, None)
            if shape := np.shape(value):
                return shape[-1]
    shape = np.shape(getattr(model.loss, "x_var", ()))
    return shape[0] if len(shape) == 1 and shape[0] else None
