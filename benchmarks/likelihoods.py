"""Lasso paths under the logistic, Poisson and Cox losses, and under a user's smoothed quantile."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

import convexreg as cr
from benchmarks import data
from benchmarks.comparison import Comparison, Goal
from benchmarks.routes import adelie, in_r
from convexreg.core.types import Array

SIZES = (1000, 100), (200, 2000), (10_000, 50)
#: The rows, the columns and the share of entries that are not zero.
SPARSE = (5000, 500, 0.02), (1000, 10_000, 0.01), (50_000, 200, 0.02)
#: For each family, its loss and some tables. A second response is a time's event.
FAMILIES: dict[str, tuple[Any, tuple[str, ...]]] = {
    "binomial": (cr.Logistic(), ("breast_cancer", "openintro/email:spam")),
    "poisson": (cr.Poisson(), ("AER/NMES1988:visits", "AER/DoctorVisits:visits")),
    "cox": (cr.Cox(), ("survival/rotterdam:dtime:death", "survival/gbsg:rfstime:status")),
}


def drawn(loss: Any, signal: Array, seed: int) -> Array:
    """A response whose linear predictor is a multiple of the standardised signal."""
    rng, eta = np.random.default_rng(seed), (signal - signal.mean()) / signal.std()
    if isinstance(loss, cr.Cox):
        events, censoring = rng.exponential(np.exp(-eta)), rng.exponential(2, len(eta))
        return np.column_stack([np.minimum(events, censoring), events <= censoring])
    if isinstance(loss, cr.Logistic):
        return 1.0 * (rng.logistic(size=len(eta)) < 2 * eta)
    if isinstance(loss, cr.Gamma):
        return rng.gamma(2, np.exp(eta / 2))
    return 1.0 * rng.poisson(np.exp(eta.clip(max=6) / 2))


@dataclass(frozen=True)
class Family(Comparison):
    family: str = "binomial"
    #: "dense", "sparse" or "real".
    kind: str = "dense"

    def _data(self, options: Namespace) -> Iterator[tuple[Any, Array]]:
        loss, tables = FAMILIES[self.family]
        if self.kind == "real":
            yield from (data.real(name, scale_response=False) for name in tables)
            return
        sizes = [(*size, 1.0) for size in options.sizes or SIZES]
        for n, p, density in SPARSE if self.kind == "sparse" else sizes:
            X, signal = data.simulated(
                n, p, options.correlation, options.seed, density, options.common
            )
            yield X, drawn(loss, signal, options.seed)


def comparisons(kind: str) -> list[Comparison]:
    return [
        Family(
            f"{type(loss).__name__} lasso path, {kind} data",
            lambda p, loss=loss: cr.Model(loss, cr.L1()),  # type: ignore[misc]
            [adelie(1, family), in_r(f"glmnet::{family}")],
            [Goal(1, mean=2)],
            n_alphas=100,
            family=family,
            kind=kind,
        )
        for family, (loss, _) in FAMILIES.items()
    ]


class OwnSmoothedMedian(cr.ConvexLoss):
    """conquer's logistic kernel, as a user would write it."""

    def expression(self, residual: Any) -> Any:
        return residual / 2 + 0.3 * cp.logistic(-residual / 0.3)


SMOOTHED = Comparison(
    "Lasso path of a user's smoothed quantile loss",
    lambda p: cr.Model(OwnSmoothedMedian(), cr.L1()),
    [in_r("conquer::logistic")],
    [Goal(1, mean=4)],
    n_alphas=100,
    sizes=SIZES,
)
