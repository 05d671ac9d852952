"""The table of workloads: each one's model, peers, sizes and goal."""

from argparse import Namespace
from collections.abc import Callable

import cvxpy as cp
import numpy as np

import convexreg as cr
from benchmarks import leverage, likelihoods, own_terms, peers, resources, varying, verifying
from benchmarks.comparison import Comparison, Goal, our_path
from benchmarks.matrix import matrix
from benchmarks.report import Table
from benchmarks.resources import Case
from benchmarks.routes import adelie, in_r
from benchmarks.sweep import sweep
from benchmarks.tuning import battery, cost, real
from convexreg.core.types import Array

GAMMA = 20.0


class OwnExpSquared(cr.ConcaveLoss):
    """``cr.ExpSquared(GAMMA)`` as a user would write it."""

    def value(self, u: Array) -> Array:
        return GAMMA / 2 * (1 - np.exp(-u / GAMMA))

    def slope(self, u: Array) -> Array:
        return np.exp(-u / GAMMA) / 2


class OwnMCP(cr.ConcavePenalty):
    """``cr.MCP(gamma=3)`` as a user would write it."""

    def value(self, t: Array) -> Array:
        t = np.minimum(t, 3 * self.alpha)
        return self.alpha * t - t**2 / 6

    def slope(self, t: Array) -> Array:
        return np.maximum(self.alpha - t / 3, 0)


MEDIAN = cr.Model(cr.Quantile(0.5), cr.L1())
LASSO = cr.Model(cr.Squared(), cr.L1())
SCAD = cr.Model(cr.Squared(), cr.SCAD())
HUBER = cr.Model(cr.Huber(1.0), cr.L1())

CVXPY_SIZES = [(1000, 100), (200, 2000)]
OWN_TERM_SIZES = [(200, 10), (1000, 100)]
OWN_TERM_GOALS = [Goal(1 / 1.5, against="built-in"), Goal(30, against="plain CVXPY")]
LMROB_SIZES = [(200, 10), (1000, 20), (10_000, 10)]


def _elastic_net(l1_ratio: float) -> Comparison:
    return Comparison(
        f"Elastic-net path, l1_ratio={l1_ratio}",
        lambda p: cr.Model(cr.Squared(), cr.ElasticNet(l1_ratio=l1_ratio)),
        [adelie(group_size=1), in_r("glmnet"), peers.sklearn_path],
        [Goal(2)],
        n_alphas=100,
    )


def _memory(options: Namespace) -> Table:
    paths = [("median lasso", MEDIAN, 50), ("lasso", LASSO, 100)]
    paths += [("SCAD", SCAD, 100), ("Huber lasso", HUBER, 100)]
    sizes = options.sizes or [(50_000, 50), (250, 10_000)]
    return resources.memory([Case(*path, *size) for path in paths for size in sizes], options)


def _scale(options: Namespace) -> Table:
    cases = [
        Case("median lasso path", MEDIAN, 50, 1_000_000, 50),
        *(
            Case(f"{type(loss).__name__} lasso path", cr.Model(loss, cr.L1()), 100, 1_000_000, 50)
            for loss in (cr.Logistic(), cr.Poisson(), cr.Cox())
        ),
        Case("lasso path", LASSO, 100, 500, 100_000),
        Case("median lasso path", MEDIAN, 50, 500, 100_000),
        Case("sparse lasso path", LASSO, 100, 100_000, 100_000, density=0.0005),
        Case("rank lasso fit", cr.Model(cr.Rank(), cr.L1(0.05)), None, 20_000, 50),
    ]
    return resources.scale(cases, options)


WORKLOADS: dict[str, list[Callable[[Namespace], Table]]] = {
    "matrix": [matrix],
    "quantile": [
        Comparison(
            "Median lasso path",
            lambda p: MEDIAN,
            [
                in_r("hqreg::quantile"),
                in_r("conquer"),
                in_r("quantreg", estimated=True, tall_only=True),
                peers.sklearn_median,
            ],
            [Goal(2, mean=4)],
            n_alphas=50,
        )
    ],
    "likelihoods": [*likelihoods.comparisons("dense")],
    "likelihoods-sparse": [*likelihoods.comparisons("sparse")],
    "likelihoods-real": [*likelihoods.comparisons("real")],
    "smoothed": [likelihoods.SMOOTHED],
    "lasso": [
        Comparison(
            "Lasso path",
            lambda p: LASSO,
            [
                adelie(group_size=1),
                in_r("glmnet"),
                peers.sklearn_path,
                peers.celer_lasso,
                peers.skglm_lasso,
            ],
            [Goal(2)],
            n_alphas=100,
        )
    ],
    "elastic-net": [_elastic_net(0.5), _elastic_net(0.1)],
    "scad": [
        Comparison(
            "SCAD path",
            lambda p: SCAD,
            [in_r("ncvreg"), peers.skglm_scad],
            [Goal(2, floor=0.02)],
            n_alphas=100,
        )
    ],
    "huber": [
        Comparison(
            "Huber lasso path",
            lambda p: HUBER,
            [in_r("hqreg::huber"), peers.skglm_huber],
            [Goal(2, mean=4)],
            n_alphas=100,
        )
    ],
    "group": [
        Comparison(
            f"Group lasso path, groups of {peers.GROUP_SIZE}",
            lambda p: cr.Model(cr.Squared(), cr.L1(groups=np.arange(p) // peers.GROUP_SIZE)),
            [adelie(peers.GROUP_SIZE), peers.skglm_groups],
            [Goal(1, mean=2)],
            sizes=likelihoods.SIZES,
            n_alphas=100,
        )
    ],
    "varying": [varying.boston],
    "cvxpy": [
        Comparison(
            'Median lasso path, solver="cvxpy"',
            lambda p: MEDIAN,
            [peers.plain_cvxpy(lambda r: cp.abs(r) / 2)],
            [Goal(3, wide=10)],
            n_alphas=50,
            sizes=CVXPY_SIZES,
            solver="cvxpy",
        ),
        Comparison(
            'Lasso path, solver="cvxpy"',
            lambda p: LASSO,
            [peers.plain_cvxpy(lambda r: r**2 / 2)],
            [Goal(3, wide=10)],
            n_alphas=100,
            sizes=CVXPY_SIZES,
            solver="cvxpy",
        ),
    ],
    "slope": [
        Comparison(
            "SLOPE path",
            lambda p: cr.Model(cr.Squared(), cr.SLOPE()),
            [peers.sorted_l1],
            [Goal(1, mean=2)],
            n_alphas=100,
            sizes=[(1000, 100), (200, 2000), (10_000, 50)],
        )
    ],
    "literature": [own_terms.traced, own_terms.untraced],
    "own-term": [
        Comparison(
            "Path with a user's concave loss",
            lambda p: cr.Model(OwnExpSquared(), cr.L1()),
            [
                our_path("built-in", cr.Model(cr.ExpSquared(GAMMA), cr.L1())),
                peers.plain_reweighting(OwnExpSquared().slope, lambda t, alpha: alpha),
            ],
            OWN_TERM_GOALS,
            n_alphas=100,
            sizes=OWN_TERM_SIZES,
        ),
        Comparison(
            "Path with a user's concave penalty",
            lambda p: cr.Model(cr.Squared(), OwnMCP()),
            [
                our_path("built-in", cr.Model(cr.Squared(), cr.MCP(gamma=3.0))),
                peers.plain_reweighting(lambda u: 0.5, lambda t, alpha: OwnMCP(alpha).slope(t)),
            ],
            OWN_TERM_GOALS,
            n_alphas=100,
            sizes=OWN_TERM_SIZES,
        ),
    ],
    "small": [
        Comparison(
            "One small lasso fit",
            lambda p: cr.Model(cr.Squared(), cr.L1(0.1)),
            [peers.sklearn_lasso],
            [Goal(1)],
            sizes=[(50, 5)],
        )
    ],
    "median-fit": [
        Comparison(
            "One median lasso fit",
            lambda p: cr.Model(cr.Quantile(0.5), cr.L1(0.02)),
            [peers.sklearn_median],
            [Goal(20)],
            sizes=[(1000, 100)],
        )
    ],
    "sparse-lts": [
        Comparison(
            "One sparse LTS fit",
            lambda p: cr.Model(cr.Trimmed(), cr.L1(0.1)),
            [in_r("robustHD")],
            [Goal(5)],
            sizes=[(350, 14), (800, 60), (80, 300)],
        )
    ],
    "s": [
        Comparison(
            "One S fit",
            lambda p: cr.Model(cr.SScale()),
            [in_r("robustbase::lmrob.S")],
            [Goal(2)],
            sizes=LMROB_SIZES,
        )
    ],
    "mm": [
        Comparison(
            "One MM fit",
            lambda p: cr.Model(cr.Tukey()),
            [in_r("robustbase::lmrob")],
            [Goal(2)],
            sizes=LMROB_SIZES,
        )
    ],
    "verify": [verifying.cost],
    "wnexp": [leverage.wnexp],
    "startup": [resources.startup],
    "memory": [_memory],
    "scale": [_scale],
    "sweep": [sweep],
    "tuning": [battery.design, battery.held_out, battery.generalized],
    "tuning-real": [real.beside_glmnet],
    "tuning-cost": [cost.beside_cross_validation],
}
