"""Users' convex terms on the hand-written solvers, against plain CVXPY and built-in twins."""

import pickle
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import convexreg as cr
from benchmarks import literature

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate", "ignore:.*SOC constr")

RNG = np.random.default_rng(0)
N, P = 40, 6
X = RNG.normal(size=(N, P)) * RNG.uniform(0.3, 5, P) + 1
Y = X[:, :3] @ [1, -1, 0.5] + RNG.standard_t(4, N)
EQUAL = np.full(N, 1 / N)
NEED_CVXPY = {"ConcomitantHuber": "quad_over_lin", "Tilted": "log_sum_exp"}
GROUPS = [[0, 1, 2], [2, 3], [3, 4, 5]]


def plain(loss, penalty, weights=EQUAL):
    """The minimum of a loss of the residuals and a penalty of the coefficients, by CVXPY alone."""
    level, coef = cp.Variable(), cp.Variable(P)
    residual = Y - level - X @ coef
    whole = loss.takes_weights
    total = loss.expression(residual, weights) if whole else weights @ loss.expression(residual)
    problem = cp.Problem(cp.Minimize(total + penalty(coef)))
    return problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)


class Squares(cr.ConvexLoss):
    def expression(self, residual):
        return cp.square(residual) / 2


class Given(cr.ConvexPenalty):
    """A penalty that is a function of the strength and the coefficients."""

    function: Any = None

    def expression(self, coef):
        return self.function(self.alpha, coef)


def assert_solved(model, least, name):
    fit = cr.fit(model, X, Y)
    assert fit.objective == pytest.approx(least, rel=1e-8)
    assert (fit.solver == "cvxpy") == (name in NEED_CVXPY)
    assert cr.verify(model, X, Y, fit).status == "optimal"
    if name in NEED_CVXPY:
        assert NEED_CVXPY[name] in cr.explain(model, X, Y).declined["admm"]
    else:
        assert cr.crosscheck(model, X, Y, solvers=[fit.solver, "clarabel"]).agrees
    return fit


BUILT_IN = [
    cr.Expectile(0.8),
    cr.SmoothedQuantile(0.3, 0.2),
    cr.EpsilonInsensitive(0.3),
    cr.SquareRoot(),
]


@pytest.mark.parametrize("loss", [*(kind() for kind in literature.LOSSES), *BUILT_IN], ids=repr)
def test_a_loss_from_the_literature(loss):
    least = plain(loss, lambda coef: 0.05 * cp.norm1(coef))
    assert_solved(cr.Model(loss, cr.L1(0.05)), least, type(loss).__name__)


@pytest.mark.parametrize("kind", [*literature.PENALTIES, cr.SLOPE])
def test_a_penalty_from_the_literature(kind):
    least = plain(Squares(), kind(0.2).expression)
    assert_solved(cr.Model(cr.Squared(), kind(0.2)), least, kind.__name__)


@pytest.mark.parametrize(
    ("loss", "kind"),
    [
        (cr.EpsilonInsensitive(0.3), cr.SLOPE),
        (literature.LpQuantile(), literature.Berhu),
        (cr.SquareRoot(), literature.Lava),
        (literature.Superquantile(), literature.ExclusiveLasso),
    ],
)
def test_own_terms_combine_under_row_weights(loss, kind):
    weights = np.arange(N) % 4 + 1.0
    fit = cr.fit(cr.Model(loss, kind(0.05)), X, Y, sample_weight=weights)
    assert fit.solver == "admm"
    assert fit.objective == pytest.approx(
        plain(loss, kind(0.05).expression, weights / weights.sum()), 1e-8
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: cp.norm1(a * b),
        lambda a, b: cp.dotsort(cp.abs(b), a * np.arange(P)) + a**2 * cp.sum_squares(b),
        lambda a, b: np.sqrt(a) * cp.norm(b),
        lambda a, b: min(a, 0.1) * cp.norm1(cp.cumsum(b)),
        lambda a, b: a * cp.sum(cp.pos(cp.abs(b) - a)),
        lambda a, b: a * (cp.max(b) - cp.min(b) + cp.sum(b) / 4),
        lambda a, b: a * cp.mixed_norm(cp.reshape(b, (2, 3), order="F") @ np.tri(3), 2, 1),
        lambda a, b: a * cp.sum(cp.abs(b[:, None] - b[None, :])),
        lambda a, b: (
            a * cp.norm(b[:4] - 1) ** 3 + cp.transforms.indicator([b[4] >= 1, cp.sum(b) == 0])
        ),
    ],
)
def test_a_path_holds_however_the_strength_enters(function):
    model, alphas = cr.Model(cr.Squared(), Given(function=function)), [0.9, 0.3, 0.05]
    least = [plain(Squares(), Given(alpha, function).expression) for alpha in alphas]
    path = cr.path(model, X, Y, alphas=alphas, solver="handwritten")
    np.testing.assert_allclose(path.objectives, least, rtol=1e-8)


@pytest.mark.parametrize("loss", [cr.Squared(), cr.Quantile(0.3), cr.SquareRoot()], ids=repr)
@pytest.mark.parametrize(
    "kind", [cr.SLOPE, literature.Berhu, literature.SparseGroup, literature.AsymmetricLasso]
)
def test_the_grid_begins_where_the_first_coefficient_enters(loss, kind):
    model = cr.Model(loss, kind())
    top = cr.path(model, X, Y, n_alphas=1).alphas[0]
    at, below = cr.path(model, X, Y, alphas=[top * (1 + 1e-6), top * (1 - 1e-4)]).coefs
    assert below.any() and not at.any()


@pytest.mark.parametrize(
    ("function", "twin", "solver"),
    [
        (lambda a, b: a * cp.norm1(b), cr.L1(), "active_set"),
        (
            lambda a, b: a * (cp.norm1(b) / 2 + cp.sum_squares(b) / 4),
            cr.ElasticNet(scale=1.0),
            "active_set",
        ),
        (lambda a, b: a * cp.norm1(cp.diff(b)), cr.L1(operator=np.diff(np.eye(P), axis=0)), None),
        (
            lambda a, b: a * (cp.norm(b[:2]) + cp.norm(b[2:])),
            cr.L1(groups=[0, 0, 1, 1, 1, 1], size_weights=False),
            "block_descent",
        ),
    ],
)
def test_a_retyped_penalty_has_its_twins_grid_kernel_and_degrees_of_freedom(function, twin, solver):
    own = cr.Model(cr.Squared(), Given(function=function))
    alphas = cr.path(cr.Model(cr.Squared(), twin), X, Y, n_alphas=12).alphas
    np.testing.assert_allclose(cr.path(own, X, Y, n_alphas=12).alphas, alphas, rtol=1e-5)
    ours, theirs = (
        cr.tune(m, X, Y, alphas=alphas[1:]) for m in (own, cr.Model(cr.Squared(), twin))
    )
    np.testing.assert_allclose(ours.df, theirs.df, atol=1e-6)
    np.testing.assert_allclose(ours.best.coef, theirs.best.coef, atol=1e-7)
    assert ours.best.solver == (solver or theirs.best.solver)


@pytest.mark.parametrize(
    "kind",
    [cr.SLOPE, literature.Berhu, literature.ExclusiveLasso, literature.Lava, literature.Oscar],
)
@pytest.mark.parametrize("alpha", [0.1, 1.5])
def test_the_degrees_of_freedom_are_the_trace_of_the_jacobian(kind, alpha):
    model = cr.Model(cr.Squared(), kind(alpha))
    fitted = cr.fit(model, X, Y).predict(X)
    # Only the span of the columns counts, and the intercept takes one more.
    basis = np.linalg.qr(X - X.mean(axis=0)).Q.T
    trace = sum(q @ (cr.fit(model, X, Y + 1e-4 * q).predict(X) - fitted) / 1e-4 for q in basis)
    assert cr.tune(model, X, Y, alphas=[alpha]).df[0] == pytest.approx(trace, abs=1e-3)


def test_auxiliary_variables_are_reported_and_stored():
    fit = pickle.loads(pickle.dumps(cr.fit(cr.Model(cr.Squared(), literature.Lava(0.4)), X, Y)))
    np.testing.assert_allclose(fit.auxiliary["dense"], fit.coef.clip(-0.2, 0.2), atol=1e-8)
    fit = cr.fit(cr.Model(literature.MeanShift()), X, Y)
    shifts = fit.residuals - fit.residuals.clip(-1.2, 1.2)
    np.testing.assert_allclose(fit.auxiliary["shift"], shifts, atol=1e-8)
    fit = cr.fit(cr.Model(literature.ConcomitantHuber()), X, Y)
    clipped = (fit.residuals / fit.auxiliary["scale"]).clip(-1.35, 1.35)
    assert np.mean(clipped**2) == pytest.approx(1, abs=1e-4)
    assert cr.fit(cr.Model(cr.Squared(), cr.SLOPE(0.1)), X, Y).auxiliary == {}


@pytest.mark.parametrize("alpha", [0.1, 1.0])
@pytest.mark.parametrize("latent", [False, True])
def test_overlapping_groups(latent, alpha):
    def penalty(coef):
        if not latent:
            return alpha * sum(np.sqrt(len(g)) * cp.norm(coef[g]) for g in GROUPS)
        parts = [cp.Variable(len(g)) for g in GROUPS]
        pairs = list(zip(GROUPS, parts, strict=True))
        summed = cp.transforms.indicator([coef == sum(np.eye(P)[:, g] @ v for g, v in pairs)])
        return alpha * sum(np.sqrt(len(g)) * cp.norm(v) for g, v in pairs) + summed

    model = cr.Model(cr.Squared(), cr.L1(alpha, groups=GROUPS, latent=latent))
    fit = assert_solved(model, plain(Squares(), penalty), "")
    if alpha == 1:
        assert fit.selected == (["x0", "x1", "x2"] if latent else fit.selected[:3])
    assert list(fit.auxiliary) == ["latent"] * latent
    table = pd.DataFrame(X, columns=list("abcdef"))
    named = model.with_params(penalty__groups=[[*"abc"], [*"cd"], [*"def"]])
    np.testing.assert_allclose(cr.fit(named, table, Y).coef, fit.coef, atol=1e-9)
    first, second = cr.path(model, X, Y, n_alphas=30).coefs[:2]
    assert second.any() and not first.any()


class Margins(cr.ConvexLoss):
    margin: Any

    def expression(self, residual):
        return cp.huber(cp.pos(cp.abs(residual) - self.margin))


@pytest.mark.parametrize("holder", [np.array, list, pd.Series])
def test_data_with_an_entry_a_row_is_cut_with_the_rows(holder):
    margin, alphas = np.linspace(0, 2, N), [0.3, 0.03]
    model = cr.Model(Margins(holder(margin)), cr.L1())
    cr.check_term(model.loss)
    expected = []
    for train, test in KFold(4).split(X):
        path = cr.path(cr.Model(Margins(margin[train]), cr.L1()), X[train], Y[train], alphas=alphas)
        residuals = Y[test] - path.intercepts[:, None] - path.coefs @ X[test].T
        expected.append([Margins(margin[test]).expression(r).value.mean() for r in residuals])
    tuning = cr.tune(model, X, Y, alphas=alphas, criterion="cv", cv=KFold(4))
    np.testing.assert_allclose(tuning.scores, np.mean(expected, axis=0), rtol=1e-6)


def test_a_series_with_an_entry_a_column_is_read_by_name():
    class Costs(cr.ConvexPenalty):
        costs: Any = None

        def expression(self, coef):
            return self.alpha * self.costs @ cp.abs(coef)

    table, costs = pd.DataFrame(X, columns=[*"abcdef"]), np.arange(1.0, P + 1)
    own = Costs(0.1, pd.Series(costs, table.columns)[::-1])
    fit, twin = (
        cr.fit(cr.Model(cr.Squared(), p), table, Y) for p in (own, cr.L1(0.1, weights=costs))
    )
    np.testing.assert_allclose(fit.coef, twin.coef, atol=1e-10)


def test_a_square_root_loss_is_certified_without_a_penalty():
    model = cr.Model(cr.SquareRoot())
    assert cr.verify(model, X, Y, cr.fit(model, X, Y)).status == "optimal"


class Nuclear(cr.ConvexPenalty):
    def expression(self, coef):
        return self.alpha * cp.normNuc(cp.reshape(coef, (2, -1), order="C"))

    def prox(self, v, step):
        U, sizes, V = np.linalg.svd(v.reshape(2, -1), full_matrices=False)
        return (U * np.maximum(sizes - step * self.alpha, 0) @ V).ravel()


@pytest.mark.parametrize("loss", [Squares(), cr.EpsilonInsensitive(0.2)], ids=repr)
def test_a_given_proximal_map_reaches_a_hand_written_solver(loss):
    cr.check_term(Nuclear(0.3))
    assert_solved(cr.Model(loss, Nuclear(0.3)), plain(loss, Nuclear(0.3).expression), "")


def test_a_term_is_probed_at_its_own_size():
    class Fusion(cr.ConvexPenalty):
        edges: Any = ((0, 16), (3, 4))

        def expression(self, coef):
            return self.alpha * sum(cp.abs(coef[i] - coef[j]) for i, j in self.edges)

    cr.check_term(Fusion())
    cr.check_term(cr.SLOPE(sequence=np.arange(9, 0, -1)))
    outside = Given(function=lambda a, b: a * cp.norm1(np.ones((2, 23)) @ b))
    cr.check_term(outside, size=23)
    with pytest.raises(ValueError, match=r"Given\.expression fails on a vector of 6 entries"):
        cr.fit(cr.Model(cr.Squared(), outside.with_params(alpha=1)), X, Y)


class WrongProx(Nuclear):
    def prox(self, v, step):
        return v / 2


class Summed(cr.ConvexLoss):
    def expression(self, residual):
        return cp.sum_squares(residual)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: cr.check_term(WrongProx()), "prox is not the proximal map"),
        (lambda: cr.check_term(Summed()), r"expression\(self, residual, weights\)"),
        (
            lambda: cr.check_term(Given(1, lambda a, b: cp.sum(cp.Variable(3, boolean=True)))),
            "integer",
        ),
        (lambda: cr.SLOPE(sequence=[1, 2]), "never rise"),
        (lambda: cr.SCAD(groups=GROUPS, latent=True), "latent=True needs"),
        (lambda: cr.fit(cr.Model(cr.Squared(), cr.L1(1, groups=[[0], [9]])), X, Y), "groups"),
        (lambda: cr.fit(cr.Model(cr.Squared(), cr.SLOPE(1, [2, 1])), X, Y), "sequence has 2"),
    ],
)
def test_a_term_that_cannot_work_is_refused_with_the_reason(make, reason):
    with pytest.raises(ValueError, match=reason):
        make()


class RoundaboutLasso(cr.ConvexPenalty):
    def expression(self, coef):
        bound = cp.Variable(coef.shape, nonneg=True)
        return self.alpha * cp.sum(bound + 2 * cp.pos(cp.abs(coef) - bound))


@pytest.mark.parametrize("alpha", [0.02, 0.3, 10.0])
def test_a_penalty_with_variables_of_its_own_has_exact_zeros(alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 12)).cumsum(axis=1)
    y = X[:, 3] - X[:, 8] + rng.normal(size=60)
    ours, lasso = (
        cr.fit(cr.Model(cr.Squared(), penalty(alpha)), X, y) for penalty in (RoundaboutLasso, cr.L1)
    )
    assert ours.selected == lasso.selected
