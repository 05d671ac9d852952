"""Simulated scenes in which the default criterion must find the model."""

from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np

import convexreg as cr
from benchmarks import literature
from convexreg import methods
from convexreg.core.types import Array
from convexreg.studies import Sample, linear


class Ramp(cr.NonconvexLoss):
    def expression(self, residual):
        return cp.abs(residual) - cp.pos(cp.abs(residual) - 4)


class Cauchy(cr.ConcaveLoss):
    scale: float = cr.ResidualScale(2.385)

    def value(self, u):
        return self.scale**2 / 2 * np.log1p(u / self.scale**2)

    def slope(self, u):
        return 1 / (2 + 2 * u / self.scale**2)


NOISES: dict[str, Callable[[np.random.Generator, int], Array]] = {
    "t3": lambda rng, n: rng.standard_t(3, n),
    "Cauchy": lambda rng, n: rng.standard_cauchy(n),
    "skewed": lambda rng, n: rng.exponential(size=n) - 1,
}
#: The share of the rows whose y is shifted by 20, and of those whose x is shifted by 5 afterwards.
CORRUPTIONS = {
    "outliers": (0.1, 0.0),
    "more outliers": (0.15, 0.0),
    "30% outliers": (0.3, 0.0),
    "20% leverage": (0.0, 0.2),
    "leverage": (0.0, 0.1),
}


def _survival(rng: np.random.Generator, eta: Array) -> Array:
    death, censoring = rng.exponential(np.exp(-eta)), rng.exponential(3, len(eta))
    return np.column_stack([np.minimum(death, censoring), death < censoring])


#: Responses that are no sum of the predictor and noise.
FAMILIES: dict[str, Callable[[np.random.Generator, Array], Array]] = {
    "binary": lambda rng, eta: eta + rng.logistic(size=len(eta)) > 0,
    "counts": lambda rng, eta: rng.poisson(np.exp(eta + 0.5)),
    "overdispersed": lambda rng, eta: rng.poisson(np.exp(eta + 0.5) * rng.gamma(1, 1, len(eta))),
    "gamma": lambda rng, eta: np.exp(eta) * rng.gamma(3, 1 / 3, len(eta)),
    "survival": _survival,
}
#: Three outputs, whose coefficients are these multiples of the scene's.
MULTIPLES = np.array([1.0, 0.0, -1.0])
OUTPUTS: dict[str, Callable[[np.random.Generator, Array], Array]] = {
    "3 classes": lambda rng, eta: np.argmax(eta + rng.gumbel(size=eta.shape), axis=1),
    "3 responses": lambda rng, eta: eta + rng.standard_t(5, eta.shape) * [0.5, 1, 2],
    "3 correlated": lambda rng, eta: eta + rng.normal(size=(len(eta), 4)) @ CORRELATING,
}
CORRELATING = np.vstack([np.full(3, 0.8**0.5), 0.2**0.5 * np.eye(3)])


class Scene(NamedTuple):
    #: An expression in the names of `convexreg`, of its methods, of `literature` and of this file.
    source: str
    n: int
    p: int
    effects: int
    size: float
    errors: str = "normal"
    correlation: float = 0.3

    @property
    def model(self) -> cr.Model:
        return eval(self.source, vars(literature) | vars(cr) | vars(methods) | globals())

    @property
    def is_tail(self) -> bool:
        return np.abs(np.subtract(getattr(self.model.loss, "tau", 0.5), 0.5)).max() >= 0.4

    @property
    def selects_consistently(self) -> bool:
        """Whether the penalty is adaptive or concave, and so need not keep false columns."""
        return any(not part.convex or part.rule("weights") for part in self.model.penalties)

    def draw(self, rng: np.random.Generator) -> Sample:
        coef = np.zeros(self.p)
        places = rng.choice(self.p, self.effects, replace=False)
        signs = 1 if self.model.constraints else rng.choice([-1, 1], self.effects)
        coef[places] = self.size * signs
        noise = NOISES.get(self.errors, np.random.Generator.standard_normal)
        sample = linear(rng, self.n, coef, self.correlation, noise=noise)
        if self.errors in FAMILIES:
            return Sample(sample.X, FAMILIES[self.errors](rng, sample.X @ coef), coef)
        if self.errors in OUTPUTS:
            coefs = np.outer(coef, MULTIPLES)
            return Sample(sample.X, OUTPUTS[self.errors](rng, sample.X @ coefs), coefs)
        in_y, in_x = CORRUPTIONS.get(self.errors, (0.0, 0.0))
        sample.y[: round(in_y * self.n)] += 20
        sample.X[: round(in_x * self.n)] += 5
        return sample


#: The criterion was developed on these.
DESIGN = [
    Scene("huber_lasso()", 100, 30, 10, 2, "outliers"),
    Scene("Model(Huber(), L1())", 100, 30, 10, 2, "outliers"),
    Scene("cqr_lasso()", 100, 30, 10, 2, "more outliers"),
    Scene("lasso()", 24, 14, 14, 3),
    Scene("lasso()", 70, 300, 6, 1.5),
    Scene("lasso()", 100, 1000, 5, 2),
    Scene("lasso()", 100, 200, 20, 1),
    Scene("lasso()", 400, 20, 12, 0.3, "t3"),
    Scene("adaptive_lasso()", 100, 60, 6, 1),
    Scene("adaptive_lasso()", 100, 40, 6, 1),
    Scene("adaptive_lasso()", 70, 300, 6, 1.5),
    Scene("Model(Squared(), MCP())", 100, 500, 8, 1),
    Scene("Model(Squared(), SCAD())", 100, 50, 25, 1),
    Scene("huber_lasso()", 100, 200, 5, 2, "outliers"),
    Scene("lad_lasso()", 100, 45, 8, 2, "outliers"),
    Scene("lad_lasso()", 60, 600, 4, 2, "outliers"),
    Scene("quantile_lasso()", 100, 200, 5, 2, "t3"),
    Scene("quantile_scad()", 150, 25, 6, 2, "Cauchy"),
    Scene("quantile_scad()", 100, 200, 5, 2, "t3"),
    Scene("quantile_lasso(tau=0.95)", 200, 20, 3, 2),
    Scene("quantile_lasso(tau=0.99)", 200, 20, 3, 2),
    Scene("quantile_lasso(tau=0.9)", 200, 20, 3, 2, "t3"),
    Scene("rank_lasso()", 60, 10, 4, 1.5, "outliers"),
    Scene("mm_lasso()", 100, 30, 10, 2, "leverage"),
    Scene("mm_lasso()", 100, 45, 6, 2, "leverage"),
    Scene("mm_lasso()", 80, 160, 5, 2, "outliers"),
    Scene("Model(Tukey(), SCAD())", 100, 20, 5, 1.5, "t3"),
    Scene("sparse_lts(reweighted=False)", 100, 20, 5, 2, "leverage"),
    Scene("pense()", 100, 30, 8, 2, "outliers"),
    Scene("density_power_lasso()", 100, 20, 5, 2, "leverage"),
    Scene("huber_lasso()", 100, 30, 0, 0, "outliers"),
    Scene("lasso()", 100, 300, 0, 0),
    Scene("adaptive_lasso()", 200, 10, 0, 0),
    Scene("Model(Squared(), MCP())", 60, 100, 0, 0),
    Scene("lad_lasso()", 100, 20, 0, 0, "t3"),
    Scene("mm_lasso()", 100, 20, 0, 0),
]
#: These played no part in that.
HELD_OUT = [
    Scene("lasso()", 200, 10, 4, 0.5, correlation=0.8),
    Scene("lasso()", 50, 500, 3, 2, "t3"),
    Scene("lasso()", 60, 40, 30, 1, "skewed"),
    Scene("Model(Squared(), ElasticNet())", 80, 120, 8, 1.5, correlation=0.7),
    Scene("adaptive_lasso()", 300, 15, 5, 0.4, "skewed"),
    Scene("nonnegative_adaptive_lasso()", 60, 45, 5, 1.5),
    Scene("Model(Squared(), SCAD())", 80, 800, 4, 1.5, "t3"),
    Scene("best_subset()", 80, 25, 6, 1),
    Scene("huber_lasso()", 150, 50, 20, 1.5, "more outliers"),
    Scene("huber_lasso(adaptive=False)", 120, 150, 6, 2, "Cauchy"),
    Scene("Model(Huber(), MCP())", 120, 60, 8, 1.5, "outliers"),
    Scene("lad_lasso()", 200, 20, 6, 1, "30% outliers"),
    Scene("lq_lasso()", 100, 12, 4, 1, "t3"),
    Scene("cqr_scad()", 100, 15, 4, 1.5, "skewed"),
    Scene("quantile_lasso(tau=0.1)", 300, 30, 5, 1),
    Scene("quantile_scad(tau=0.75)", 200, 40, 5, 1, "skewed"),
    Scene("tukey_lasso()", 150, 15, 5, 1, "20% leverage"),
    Scene("esl_lasso()", 120, 25, 12, 1.5, "outliers"),
    Scene("wnexp()", 150, 12, 4, 1.5, "leverage"),
    Scene("sparse_lts()", 100, 60, 5, 2, "outliers"),
    Scene("minimum_distance_lasso()", 120, 20, 5, 1.5, "Cauchy"),
    Scene("Model(TauScale(), L1())", 100, 15, 4, 2, "leverage"),
    Scene("Model(Cauchy(), SCAD())", 120, 20, 6, 1.5, "leverage"),
    Scene("Model(Cauchy(), L1(weights=Adaptive()))", 100, 50, 5, 2, "outliers"),
    Scene("Model(LogCosh(), SCAD())", 120, 30, 6, 1.5, "outliers"),
    Scene("Model(Ramp(), L1(weights=Adaptive()))", 100, 10, 4, 1.5, "outliers"),
    Scene("Model(Expectile(0.8), L1(weights=Adaptive()))", 150, 20, 5, 1, "skewed"),
    Scene("Model(SmoothedQuantile(0.9), L1())", 200, 20, 4, 1.5, "t3"),
    Scene("Model(EpsilonInsensitive(0.5), L1())", 100, 60, 5, 2, "outliers"),
    Scene("Model(SquareRoot(), L1())", 100, 20, 5, 1),
    Scene("Model(Squared(), SCAD())", 100, 30, 0, 0, "skewed"),
    Scene("quantile_lasso(tau=0.9)", 200, 20, 0, 0),
    Scene("huber_lasso()", 60, 120, 0, 0, "t3"),
    Scene("cqr_lasso()", 100, 10, 0, 0, "Cauchy"),
    Scene("Model(Cauchy(), L1())", 100, 15, 0, 0, "outliers"),
]
#: Nor did these likelihoods, and models of several outputs.
GENERALIZED = [
    Scene("Model(Logistic(), L1())", 300, 20, 5, 1, "binary"),
    Scene("Model(Logistic(), L1())", 150, 300, 3, 2, "binary"),
    Scene("Model(Logistic(), MCP())", 300, 30, 5, 1, "binary"),
    Scene("Model(Poisson(), L1(weights=Adaptive()))", 200, 20, 4, 0.4, "counts"),
    Scene("Model(Poisson(), L1(weights=Adaptive()))", 200, 20, 4, 0.4, "overdispersed"),
    Scene("Model(Gamma(), SCAD())", 150, 20, 4, 0.4, "gamma"),
    Scene("Model(Cox(), L1(weights=Adaptive()))", 200, 20, 4, 0.7, "survival"),
    Scene("Model(Multinomial(), L1(groups='columns'))", 300, 20, 4, 1, "3 classes"),
    Scene("Model(Squared(), L1(groups='columns'))", 100, 200, 5, 1, "3 responses"),
    Scene("Model(Huber(), MCP(groups='columns'))", 100, 20, 5, 1, "3 responses"),
    Scene("Model(Squared(), L1(weights=Adaptive()))", 100, 20, 5, 1, "3 correlated"),
    Scene("Model(Squared(), L1(weights=Adaptive()))", 100, 20, 5, 1, "3 responses"),
    Scene("Model(Quantile([0.25, 0.5, 0.75]), L1(weights=Adaptive()))", 150, 15, 4, 1, "t3"),
    Scene("Model(Logistic(), L1())", 100, 200, 0, 0, "binary"),
    Scene("Model(Poisson(), L1())", 200, 20, 0, 0, "counts"),
    Scene("Model(Poisson(), L1())", 200, 20, 0, 0, "overdispersed"),
    Scene("Model(Gamma(), L1())", 150, 20, 0, 0, "gamma"),
    Scene("Model(Cox(), L1())", 150, 20, 0, 0, "survival"),
    Scene("Model(Multinomial(), L1())", 200, 20, 0, 0, "3 classes"),
    Scene("Model(Squared(), L1(groups='columns'))", 100, 20, 0, 0, "3 correlated"),
    Scene("Model(Quantile([0.25, 0.5, 0.75]), L1())", 150, 15, 0, 0),
]
