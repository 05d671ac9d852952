"""Inputs on which a solver or a search can stop at a point that is no minimum, or never stop."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import convexreg as cr


def normal(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, X[:, :4] @ [1, 2, -1, 1] + rng.normal(size=n)


def assert_all_minima(path, X, y):
    for alpha, coef, intercept in zip(path.alphas, path.coefs, path.intercepts, strict=True):
        model = path.model.with_params(penalty__alpha=alpha)
        least = cr.fit(model, X, y, solver="cvxpy").objective
        assert cr.objective(model, X, y, coef, intercept) == pytest.approx(least, rel=1e-7)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", [cr.Absolute(), cr.Rank(), cr.Huber(1.0)], ids=repr)
@pytest.mark.parametrize("more", [{}, {"operator": np.eye(4)}, {"groups": range(4)}])
def test_a_path_in_mixed_units_begins_at_a_minimum(loss, more, seed):
    X, y = normal(30, 4, seed)
    X *= [1e-6, 1, 1, 1e6]
    path = cr.path(cr.Model(loss, cr.L1(weights=[1e3, 1, 1, 0.1], **more)), X, y, n_alphas=2)
    assert_all_minima(path, X, y)


@pytest.mark.parametrize("loss", [cr.Squared(), cr.Absolute()], ids=repr)
def test_a_path_on_which_no_strength_gives_the_empty_fit(loss):
    X, y = normal(50, 4)
    model = cr.Model(loss, cr.ElasticNet(weights=[0, 1, 1, 1]), [cr.Equality([[1, 1, 1, 1]], [2])])
    path = cr.path(model, X, y, n_alphas=4)
    np.testing.assert_allclose(path.coefs.sum(axis=1), 2)
    assert_all_minima(path, X, y)


@pytest.mark.parametrize("order", [2, 3, 4])
def test_trend_filtering_of_a_long_signal(order):
    n = 1000
    y = np.sin(np.linspace(0, 6, n)) + 0.3 * np.random.default_rng(0).normal(size=n)
    D = sparse.csr_array(np.diff(np.eye(n), order, axis=0))
    fit = cr.fit(cr.Model(cr.Squared(), cr.L1(10, operator=D)), sparse.eye_array(n), y)
    signal = cp.Variable(n)
    total = cp.sum_squares(y - signal) / (2 * n) + 10 * cp.norm1(D @ signal)
    cp.Problem(cp.Minimize(total)).solve(cp.CLARABEL)
    assert fit.status == "optimal"
    assert fit.objective <= total.value * (1 + 1e-8)


@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
@pytest.mark.parametrize("unit", [0.1, 10])
def test_the_highest_power_is_minimised(solver, unit):
    X, y = normal(40, 6)
    fit = cr.fit(cr.Model(cr.Power(100)), X, unit * y, solver=solver)
    # Newton's decrement estimates the excess over the minimum.
    A, r = np.c_[np.ones(40), X], fit.residuals / np.abs(fit.residuals).max()
    gradient = A.T @ r**99
    decrement = gradient @ np.linalg.solve(99 * (A.T * r**98) @ A, gradient)
    assert fit.status == "optimal"
    assert decrement < 1e-7 * np.sum(r**100) / 100


@pytest.mark.parametrize("solver", ["auto", "admm", "cvxpy"])
@pytest.mark.parametrize(("q", "noise"), [(6, 1e-5), (30, 1e-5), (30, 0.1), (100, 0.02)])
def test_a_high_power_is_minimised_where_the_fit_is_close(q, noise, solver):
    X, y = normal(40, 6)
    model = cr.Model(cr.Power(q))
    fit = cr.fit(model, X, X[:, 0] + noise * y, solver=solver)
    assert fit.status == "optimal"
    least = cr.fit(model, X, y, solver="cvxpy").objective
    assert fit.objective / noise**q == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("verb", [cr.fit, lambda *given: cr.verify(*given, np.zeros(6))])
@pytest.mark.parametrize("unit", [1e-5, 1e5])
def test_a_power_beyond_the_range_of_floats_is_refused(verb, unit):
    X, y = normal(40, 6)
    with pytest.raises(ValueError, match="units of y"):
        verb(cr.Model(cr.Power(100)), X, unit * y)


def test_a_close_fit_whose_power_underflows_is_refused():
    X, y = normal(40, 6)
    with pytest.raises(ValueError, match="units of y"):
        cr.fit(cr.Model(cr.Power(100)), X, X[:, 0] / 10 + 1e-5 * y, solver="cvxpy")


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_within_the_flat_bottom_of_its_loss_is_verified(seed):
    X, y = normal(30, 4, seed)
    model, y = cr.Model(cr.EpsilonInsensitive(0.25)), 1e6 + X[:, 0] + 0.01 * y
    assert cr.verify(model, X + 1e4, y, cr.fit(model, X + 1e4, y)).status == "optimal"
    assert cr.crosscheck(model, X + 1e4, y).agrees
    assert cr.verify(model, X, y, [0.5, 0, 0, 0], 1e6).status == "improvable"


@pytest.mark.parametrize("term", [cr.Power, lambda q: cr.Bridge(1, q)])
def test_a_higher_power_is_refused(term):
    with pytest.raises(ValueError, match=r"q .*100"):
        term(300)


@pytest.mark.parametrize("taus", [20_000, np.linspace(0.01, 0.99, 20_000).tolist()])
def test_too_many_levels_are_refused(taus):
    with pytest.raises(ValueError, match=r"taus .*1000"):
        cr.CompositeQuantile(taus)


@pytest.mark.parametrize("strengths", [[10], [20, 10]])
def test_median_trend_filtering_of_a_long_signal(strengths):
    n = 600
    y = np.sin(np.linspace(0, 6, n)) + 0.3 * np.random.default_rng(1).normal(size=n)
    D = sparse.csr_array(np.diff(np.eye(n), 3, axis=0))
    model = cr.Model(cr.Absolute(), cr.L1(operator=D))
    path = cr.path(model, sparse.eye_array(n), y, alphas=strengths)
    signal = cp.Variable(n)
    total = cp.norm1(y - signal) / n + 10 * cp.norm1(D @ signal)
    cp.Problem(cp.Minimize(total)).solve(cp.CLARABEL)
    assert set(path.statuses) == {"optimal"}
    assert path.objectives[-1] <= total.value * (1 + 1e-8)


def test_the_grid_of_a_median_trend_filter_begins_at_the_first_knot():
    n = 600
    y = np.sin(np.linspace(0, 6, n)) + 0.3 * np.random.default_rng(1).normal(size=n)
    D = sparse.csr_array(np.diff(np.eye(n), 2, axis=0))
    model = cr.Model(cr.Absolute(), cr.L1(operator=D))
    top = cr.path(model, sparse.eye_array(n), y, n_alphas=1).alphas[0]
    path = cr.path(model, sparse.eye_array(n), y, alphas=[top, 0.99 * top])
    assert (np.abs(path.coefs @ D.T).max(axis=1) > 1e-8).tolist() == [False, True]


@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
@pytest.mark.parametrize("loss", [cr.Quantile(0.8), cr.Rank(), cr.Huber(1.0)], ids=repr)
@pytest.mark.parametrize("seed", range(3))
def test_fusing_columns_in_mixed_units(seed, loss, solver):
    X, y = normal(21, 5, seed)
    model = cr.Model(loss, cr.L1(2e5, operator=np.diff(np.eye(5), axis=0)))
    fit = cr.fit(model, X * [1e-4, 1e6, 1e6, 1e6, 1e-5], y, solver=solver)
    # The outer coefficients equal their neighbours, and so add nothing to the fitted values.
    inner = cr.Model(loss, cr.L1(0.2, operator=np.diff(np.eye(3), axis=0)))
    assert fit.status == "optimal"
    assert fit.objective == pytest.approx(cr.fit(inner, X[:, 1:4], y).objective, rel=1e-7)


def test_free_columns_that_are_dependent_to_rounding_in_wide_data():
    model = cr.Model(cr.Absolute(), cr.L1(0.002, weights=np.arange(18) > 2))
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(12, 18))
        X[:, 2] = X[:, 0] + X[:, 1]
        y = X[:, 0] + X[:, 3] + rng.normal(size=12)
        fit = cr.fit(model, X + 10 ** rng.uniform(0, 7, 18), y)
        assert fit.status == "optimal"
        assert fit.objective == pytest.approx(cr.fit(model, X, y).objective, rel=2e-6)


def test_verify_measures_a_likelihood_against_its_own_value():
    X, _ = normal(40, 4)
    y = np.random.default_rng(0).poisson(500 * np.exp(X[:, 0]))
    model = cr.Model(cr.Poisson())
    fit = cr.fit(model, X, y)
    verdict = cr.verify(model, X, y, fit.coef, fit.intercept + 2e-4)
    assert verdict.status == "improvable"
    assert verdict.gap == pytest.approx(verdict.objective / fit.objective - 1, rel=1e-2)


def test_fusing_columns_in_mixed_units_under_the_hinge_loss():
    X, y = normal(29, 5)
    X, labels = X * [1e-3, 1e-6, 1e-6, 1e2, 1e-1], y > 0
    for alpha in 1e-9, 1e-7, 1e-5:
        model = cr.Model(cr.Hinge(), cr.L1(alpha, operator=np.diff(np.eye(5), axis=0)))
        slopes, level = cp.Variable(5), cp.Variable()
        coef = slopes / X.std(axis=0)
        margins = cp.multiply(2.0 * labels - 1, X @ coef + level)
        total = cp.mean(cp.pos(1 - margins)) + cp.norm1(alpha * cp.diff(coef))
        cp.Problem(cp.Minimize(total)).solve(cp.CLARABEL)
        assert cr.fit(model, X, labels).objective == pytest.approx(total.value, rel=1e-6)


@pytest.mark.parametrize("apart", [0, 1e-5])
@pytest.mark.parametrize("seed", range(3))
def test_a_constrained_cox_fit_on_dependent_columns(seed, apart):
    X, y = normal(30, 5, seed)
    X[:, 2] = X[:, 0] + X[:, 1] + apart * X[:, 2]
    times = np.c_[np.exp(-y / 3), np.arange(30) % 4 > 0]
    model = cr.Model(cr.Cox(), cr.Ridge(0.2, weights=[0, 0, 0, 1, 1]), [cr.Inequality([1] * 5, 0)])
    fit = cr.fit(model, X + 1e3, times)
    least = cr.fit(model, X, times, solver="cvxpy").objective
    assert fit.objective == pytest.approx(least, rel=1e-4)


def test_a_cox_path_through_cvxpy_where_no_row_has_an_offset():
    X, y = normal(30, 5)
    model, times = cr.Model(cr.Cox(), cr.Ridge()), np.c_[np.exp(-y / 3), np.ones(30)]
    ours, theirs = (
        cr.path(model, X, times, alphas=[1, 0.5, 0.2, 0.1], solver=solver).objectives
        for solver in ("auto", "cvxpy")
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-7)


@pytest.mark.parametrize("n", [120, 200])
@pytest.mark.parametrize("loss", [cr.Absolute(), cr.Quantile(0.9)], ids=repr)
def test_a_trend_filter_is_the_same_with_an_intercept_that_it_does_not_need(loss, n):
    rng = np.random.default_rng(0)
    X, y = np.eye(n), np.sin(np.linspace(0, 6, n)) + 0.3 * rng.standard_t(3, n)
    model = cr.Model(loss, cr.L1(operator=np.diff(X, 2, axis=0)))
    plain = cr.path(model.replace(fit_intercept=False), X, y, n_alphas=5, solver="simplex")
    assert cr.path(model, X, y, n_alphas=1).alphas[0] == pytest.approx(plain.alphas[0])
    for alpha, least in zip(plain.alphas, plain.objectives, strict=True):
        fit = cr.fit(model.with_params(penalty__alpha=alpha), X, y)
        assert fit.objective == pytest.approx(least)


def test_the_hinge_loss_of_balanced_classes_through_cvxpy():
    X, y = normal(30, 5)
    model, labels = cr.Model(cr.Hinge(), cr.Ridge(0.1)), y > np.median(y)
    ours, theirs = (cr.fit(model, X, labels, solver=solver) for solver in ("auto", "cvxpy"))
    assert theirs.objective == pytest.approx(ours.objective)


def test_a_cox_fit_reports_its_objective_where_the_predictor_has_a_huge_offset():
    X, y = normal(30, 5)
    X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    model, times = cr.Model(cr.Cox()), np.c_[np.exp(-y / 3), np.ones(30)]
    offsets = 1e6 * np.eye(5)[0]
    fit = cr.fit(model, far := X + offsets, times)
    near = far - offsets
    assert fit.objective == pytest.approx(cr.objective(model, near, times, fit.coef), rel=1e-10)


@pytest.mark.parametrize("n", [400, 1500])
def test_a_solvers_own_multipliers_certify_a_long_trend_filter(n, monkeypatch):
    y = np.random.default_rng(0).normal(size=n).cumsum()
    model = cr.Model(cr.Squared(), cr.L1(1.0, operator=np.diff(np.eye(n), 2, axis=0)))
    fit = cr.fit(model, X := sparse.eye_array(n), y)
    monkeypatch.setattr("convexreg.solvers.lagrangian.AugmentedLagrangian.repair", lambda *_: [])
    assert cr.verify(model, X, y, fit).ok


@pytest.mark.parametrize("side", [-1, 1])
def test_an_inequality_on_one_of_two_such_columns_blocks_only_its_own_side(side):
    X, y = normal(100, 6)
    labels, near = y + 3 * np.random.default_rng(1).normal(size=100) > 0, X.copy()
    near[:, 1] = X[:, 0] + 1e-9 * X[:, 1]
    X[:, 1] = (near[:, 1] - near[:, 0]) * 1e9
    ours, tame = (
        cr.fit(cr.Model(cr.Logistic(), None, [cr.Inequality(side * np.array(row), 5)]), A, labels)
        for A, row in ((near, [1, 0, 0, 0, 0, 0]), (X, [1, -1e9, 0, 0, 0, 0]))
    )
    assert ours.objective == pytest.approx(tame.objective)


def test_a_ridge_is_tuned_where_every_residual_lies_in_the_tube():
    X, _ = normal(30, 5)
    tuning = cr.tune(cr.Model(cr.EpsilonInsensitive(0.5), cr.Ridge()), 1e6 * X, X[:, 0], n_alphas=6)
    assert tuning.best.loss < 0.05 and np.isfinite(tuning.df).all()


@pytest.mark.parametrize("hold", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("kind", [None, cr.Equality, cr.Inequality])
def test_the_difference_of_two_free_columns_that_nearly_agree_is_fitted(kind, hold):
    X, y = normal(100, 6)
    labels, near = y + 3 * np.random.default_rng(1).normal(size=100) > 0, X.copy()
    near[:, 1] = X[:, 0] + 1e-8 * X[:, 1]
    X[:, 1] = (near[:, 1] - near[:, 0]) * 1e8
    constraints = [kind([0, 0, 1, 1, 1, 1], -0.5)] if kind else []
    model = cr.Model(cr.Logistic(), cr.L1(0.02, weights=[0, 0, 1, 1, 1, 1]), constraints)
    least = cr.fit(model, X, labels).objective
    assert cr.fit(model, hold(near), labels).objective == pytest.approx(least)
