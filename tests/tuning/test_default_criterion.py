"""QBIC: its dispersion against closed forms, and its choices in scenes that defeat plain BIC."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import comb, expit
from sklearn.model_selection import KFold

import convexreg as cr
from benchmarks.literature import LogCosh, Tilted
from benchmarks.tuning import battery, real
from benchmarks.tuning.scenes import DESIGN, GENERALIZED, HELD_OUT, Cauchy, Scene
from problems.survey.simulation import generate
from tests.samples import base, differences


def at_normal_errors(slope, curvature):
    return stats.norm.expect(lambda r: slope(r) ** 2) / stats.norm.expect(curvature)


DISPERSIONS = [
    (cr.Squared(), 1.0),
    (cr.SquareRoot(), 1.0),
    (cr.Expectile(0.5), 1.0),
    (cr.Absolute(), 1 / (2 * stats.norm.pdf(0))),
    (cr.Quantile(0.8), 0.16 / stats.norm.pdf(stats.norm.ppf(0.8))),
    (cr.Rank(), 2 * np.sqrt(np.pi) / 3),
    (cr.Huber(1.0), (1 - 2 * stats.norm.pdf(1)) / (2 * stats.norm.cdf(1) - 1)),
    (LogCosh(), at_normal_errors(np.tanh, lambda r: 1 - np.tanh(r) ** 2)),
    (
        Cauchy(2.0),
        at_normal_errors(
            lambda r: r / (1 + r**2 / 4), lambda r: (1 - r**2 / 4) / (1 + r**2 / 4) ** 2
        ),
    ),
]


@pytest.mark.parametrize(("loss", "dispersion"), DISPERSIONS, ids=repr)
def test_the_dispersion_at_normal_errors(loss, dispersion):
    """The errors are exact quantiles, which leaves only the kernel's bias."""
    errors = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    X, y = np.repeat([[-1.0], [1.0]], 2000, axis=0), np.tile(errors, 2)
    tuning = cr.tune(cr.Model(loss, cr.L1()), X, y, alphas=[1.0])
    assert tuning.dispersion == pytest.approx(dispersion, rel=0.04)


def test_the_formula_under_squares():
    X, y, _ = base(0, n=60, p=12)
    tuning = cr.tune(cr.Model(cr.Squared(), cr.L1()), X, y, n_alphas=9)
    variance = np.linalg.lstsq(np.c_[np.ones(60), X], y)[1][0] / (60 - 13)
    squares = np.sum((y - tuning.path.coefs @ X.T - tuning.path.intercepts[:, None]) ** 2, axis=1)
    df, gamma = np.count_nonzero(tuning.path.coefs, axis=1), 1 - np.log(60) / (2 * np.log(12))
    wanted = squares / variance + df * np.log(60) + 2 * gamma * np.log(comb(12, df))
    np.testing.assert_allclose(tuning.scores, wanted)


def test_the_search_among_groups_is_priced_by_groups():
    X, y, _ = base(0, n=60, p=24)
    groups = np.arange(24) // 2
    tuning = cr.tune(cr.Model(cr.Squared(), cr.L1(groups=groups)), X, y, n_alphas=9)
    squares = np.sum((y - tuning.path.coefs @ X.T - tuning.path.intercepts[:, None]) ** 2, axis=1)
    df, gamma = np.count_nonzero(tuning.path.coefs, axis=1), 1 - np.log(60) / (2 * np.log(12))
    price = df * np.log(60) + 2 * gamma * np.log(comb(12, df // 2))
    np.testing.assert_allclose(tuning.scores, squares / tuning.dispersion + price)


def test_the_composite_dispersion_does_not_grow_with_the_columns():
    """Under normal errors it is the variance of the mean score over the mean density."""
    taus = np.arange(1, 10) / 10
    variance = np.mean(np.minimum.outer(taus, taus) - np.outer(taus, taus))
    rng, model = np.random.default_rng(0), cr.Model(cr.CompositeQuantile(9), cr.L1())
    found = [
        cr.tune(model, rng.normal(size=(200, 55)), rng.normal(size=200), alphas=[9.0]).dispersion
        for _ in range(6)
    ]
    wanted = variance / stats.norm.pdf(stats.norm.ppf(taus)).mean()
    assert np.mean(found) == pytest.approx(wanted, rel=0.1)


def test_a_loss_may_state_its_dispersion():
    class Known(cr.ConvexLoss):
        dispersion = 4.0

        def expression(self, residual):
            return cp.square(residual) / 2

    X, y, _ = base(1, n=20, p=10)
    tuning = cr.tune(cr.Model(Known(), cr.L1()), X, y, alphas=[1e3])
    assert tuning.scores[0] == pytest.approx(20 * np.var(y) / 4)


@pytest.mark.parametrize(
    "scene",
    [
        Scene("huber_lasso()", 100, 30, 10, 2, "outliers"),
        Scene("Model(Huber(), L1())", 100, 30, 10, 2, "outliers"),
        Scene("Model(LogCosh(), L1())", 100, 30, 10, 2, "outliers"),
        Scene("lasso()", 24, 14, 14, 3),
        Scene("lasso()", 70, 300, 6, 1.5),
        Scene("quantile_scad()", 150, 25, 6, 2, "Cauchy"),
        Scene("quantile_lasso(tau=0.95)", 200, 20, 3, 2),
        Scene("huber_lasso()", 100, 30, 0, 0, "outliers"),
        Scene("Model(Poisson(), L1())", 200, 20, 0, 0, "overdispersed"),
        Scene("Model(Squared(), L1(weights=Adaptive()))", 100, 20, 5, 1, "3 correlated"),
    ],
    ids=lambda scene: f"{scene.source} {scene.n}x{scene.p} {scene.effects}",
)
def test_the_choice_is_near_the_best_on_its_path(scene):
    assert not battery.misses(scene, battery.measure(scene, runs=5))


def test_every_scene_of_the_battery_draws_its_effects():
    for scene in DESIGN + HELD_OUT + GENERALIZED:
        sample = scene.draw(np.random.default_rng(0))
        assert sample.X.shape == (scene.n, scene.p)
        assert sample.coef.reshape(scene.p, -1).any(axis=1).sum() == scene.effects


def test_the_battery_names_each_goal_that_is_missed():
    row = {"ratio": 2.2, "worst": 9.0, "false": 2.0, "empty": 0.5}
    assert battery.misses(Scene("huber_lasso()", 50, 5, 0, 0), row) == list(row)
    assert battery.misses(Scene("quantile_lasso(tau=0.99)", 50, 5, 1, 1), row) == ["worst"]


def test_bad_leverage_points_let_no_useless_column_in():
    """With all rows counted in full, ESL keeps two a run."""
    samples = [generate(np.random.default_rng(seed), 200, "d*") for seed in range(30)]
    fits = [cr.tune(cr.methods.esl_lasso(), each.X, each.y).best for each in samples]
    assert all(fit.coef[:3].all() for fit in fits)
    assert np.mean([np.count_nonzero(fit.coef[3:]) for fit in fits]) <= 0.5


def test_good_leverage_points_still_show_weak_effects():
    """The other rows put each effect at under two standard errors."""
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(5, 5, (40, 6)), rng.normal(size=(160, 6))])
    y = 0.15 * X[:, :3].sum(axis=1) + rng.normal(size=200)
    assert cr.tune(cr.methods.mm_lasso(), X, y).best.coef[:3].all()


def test_outliers_that_break_the_unpenalised_fit_do_not_empty_the_model():
    row = battery.measure(Scene("huber_lasso()", 100, 45, 8, 2, "more outliers"), runs=10)
    assert row["empty"] == 0 and row["worst"] < 2.5


def test_a_likelihood_keeps_its_dispersion_unless_the_data_belie_it():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    mean, share = np.exp(1 + X[:, 0] / 3), expit(X[:, 0])

    def dispersion(loss, y):
        return cr.tune(cr.Model(loss, cr.L1()), X, y, n_alphas=10).dispersion

    assert dispersion(cr.Poisson(), rng.poisson(mean)) == 1
    assert dispersion(cr.Logistic(), rng.random(2000) < share) == 1
    assert dispersion(cr.Poisson(), 4 * rng.poisson(mean)) == pytest.approx(4, rel=0.1)
    assert dispersion(cr.Logistic(), rng.binomial(20, share) / 20) == pytest.approx(0.05, rel=0.1)


def test_a_tail_quantile_keeps_few_columns_and_covers():
    sizes, covered = [], []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        sample = cr.studies.linear(rng, 2200, np.r_[2, -2, 2, np.zeros(17)])
        tuning = cr.tune(cr.methods.quantile_lasso(tau=0.99), sample.X[:200], sample.y[:200])
        sizes.append(len(tuning.best.selected))
        covered.append(np.mean(sample.y[200:] <= tuning.predict(sample.X[200:])))
    assert np.mean(sizes) < 8 and np.mean(covered) > 0.95


def test_the_huber_lasso_on_a_chemical_process():
    """cv.glmnet's held-out RMSE on these folds is 1.43."""
    X, y = real.load("modeldata/chem_proc_yield")
    residuals = [
        y[test] - cr.tune(cr.methods.huber_lasso(), X[train], y[train]).predict(X[test])
        for train, test in KFold(5, shuffle=True, random_state=0).split(X)
    ]
    assert np.sqrt(np.mean(np.concatenate(residuals) ** 2)) < 1.1 * 1.43


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([8, 30]), st.floats(2, 12))
def test_neither_the_order_of_rows_nor_an_outliers_size_moves_the_choice(seed, p, digits):
    X, y, rng = base(seed, p=p)
    model, order = cr.Model(cr.Huber(1.0), cr.L1()), rng.permutation(60)
    y[0] = 50
    near = cr.tune(model, X, y, n_alphas=25).best
    y[0] = 10**digits
    far = cr.tune(model, X[order], y[order], n_alphas=25).best
    np.testing.assert_allclose(far.coef, near.coef, atol=1e-6)


def test_a_users_fused_penalty_is_tuned_as_its_twin():
    class Fused(cr.ConvexPenalty):
        def expression(self, coef):
            return self.alpha * cp.norm1(cp.diff(coef))

    sample = cr.studies.linear(np.random.default_rng(0), 50, np.repeat([2.0, 0, -1], 10))
    own, twin = (
        cr.tune(cr.Model(cr.Squared(), penalty), sample.X, sample.y, n_alphas=20).best
        for penalty in (Fused(), cr.L1(operator=differences(30)))
    )
    np.testing.assert_allclose(own.coef, twin.coef, atol=1e-5)


def test_a_penalty_of_unknown_df_is_cross_validated():
    class Soft(cr.ConvexPenalty):
        def expression(self, coef):
            return self.alpha * cp.log_sum_exp(cp.abs(coef))

    X, y, _ = base(2, n=20, p=2)
    assert cr.tune(cr.Model(cr.Squared(), Soft()), X, y, alphas=[1, 0.1]).criterion == "cv"


def test_a_loss_may_take_the_logarithm_of_its_weights():
    X, y, _ = base(3, n=30)
    assert cr.tune(cr.Model(Tilted(), cr.L1()), X, y, alphas=[5, 0.05]).alpha == 0.05
