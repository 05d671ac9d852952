"""A result's objective is that of its numbers on the user's data, and its status is earned."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import convexreg as cr
from convexreg.core.accurate import accurate_residuals

exact = np.vectorize(Fraction, otypes=[object])


def exact_residuals(X, y, coef, intercept):
    return (exact(y) - exact(X) @ exact(coef) - Fraction(intercept)).astype(float)


def timestamps():
    rng = np.random.default_rng(4)
    start, took = 1.7e9 + rng.integers(0, 86400, 40), rng.integers(1, 3600, 40)
    y = took / 1000 + rng.normal(size=40)
    return np.c_[start, start + took, took, rng.normal(size=(40, 2))], y


def shifted_copies():
    a, b, c, d, noise = np.random.default_rng(0).normal(size=(5, 40))
    return np.c_[a + 1e5, a + 10, b, c, d], a + c + noise


def dummies():
    rng = np.random.default_rng(0)
    X = np.c_[np.eye(3)[np.arange(45) % 3], rng.normal(size=45)]
    return X, X @ [1, 2, 3, 2] + rng.normal(size=45)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_accurate_residuals_survive_cancellation(form):
    X, y = shifted_copies()
    coefs = np.array([[3e11, -3e11, 1, 2, 0], [0, 1, 0, 0, 1e-9]])
    intercepts = np.array([[-3e11 * (1e5 - 10)], [-10]])
    found = accurate_residuals(form(X), y, coefs, intercepts)
    for k in range(2):
        truth = exact_residuals(X, y, coefs[k], intercepts[k, 0])
        np.testing.assert_allclose(found[k, 0], truth, atol=1e-15 * abs(intercepts[k, 0]) / 2**18)


def test_three_timestamps_fit_as_two():
    X, y = timestamps()
    fit = cr.fit(cr.Model(cr.Power(1.5)), X[:, :3], y)
    assert fit.objective == pytest.approx(0.4939, abs=5e-5)


@pytest.mark.parametrize("data", [timestamps, shifted_copies])
@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
@pytest.mark.parametrize(
    "loss", [cr.Squared(), cr.Absolute(), cr.Huber(1.0), cr.Power(1.5)], ids=repr
)
@pytest.mark.parametrize(
    "penalty",
    [
        lambda free: None,
        lambda free: cr.Ridge(0.5, weights=[0] * free + [1, 1]),
        lambda free: cr.L1(0.1, groups=[None] * free + [0, 0]),
    ],
)
def test_a_column_that_is_dependent_to_rounding_adds_nothing(data, solver, loss, penalty):
    X, y = data()
    model = cr.Model(loss, penalty(3))
    fit = cr.fit(model, X, y, solver=solver)
    without = cr.fit(cr.Model(loss, penalty(2)), np.delete(X, 1, axis=1), y)
    assert fit.status == "optimal"
    assert fit.objective == pytest.approx(without.objective, rel=1e-8)
    np.testing.assert_allclose(fit.predict(X), y - without.residuals, atol=1e-3)
    assert cr.verify(model, X, y, fit).status == "optimal"


def test_a_column_that_is_constant_to_rounding_gets_zero():
    rng = np.random.default_rng(0)
    X = np.c_[rng.dirichlet(np.ones(7), 40).sum(axis=1), rng.normal(size=40)]
    assert np.ptp(X[:, 0]) > 0
    assert cr.fit(cr.Model(cr.Squared()), X, rng.normal(size=40)).coef[0] == 0


@pytest.mark.parametrize(
    "loss",
    [
        cr.Absolute(),
        cr.Squared(np.eye(40) + 0.5),
        cr.CompositeQuantile(3),
        cr.Rank(),
        cr.Tukey(scale=1.0),
    ],
    ids=lambda loss: type(loss).__name__,
)
def test_the_objective_is_that_of_the_returned_numbers(loss):
    X, y = dummies()
    X, y = np.round(X[:40, 1:] * 64) / 64, y[:40]
    model, offset = cr.Model(loss, cr.L1(0.01)), np.array([0, 0, 2.0**33])
    fit = cr.fit(model, X + offset, y)
    # Moving the offset into the intercept in exact arithmetic changes no residual.
    level = (exact(fit.intercept) + Fraction(fit.coef[2]) * 2**33) * 1.0
    assert fit.status in ("optimal", "stationary")
    assert fit.objective == pytest.approx(cr.objective(model, X, y, fit.coef, level), rel=1e-11)


def test_numbers_that_floats_cannot_hold_are_not_called_optimal():
    X, y = dummies()
    X = X[:, 1:] + np.array([0, 0, 1e13])
    with pytest.warns(ConvergenceWarning, match="cancel"):
        fit = cr.fit(cr.Model(cr.Absolute()), X, y)
    assert fit.status == "inaccurate"
    truth = np.abs(exact_residuals(X, y, fit.coef, fit.intercept)).mean()
    assert fit.objective == pytest.approx(truth, rel=1e-9)
    with pytest.warns(ConvergenceWarning, match="Of the 2 fits, 1 cannot"):
        path = cr.path(cr.Model(cr.Absolute(), cr.L1()), X, y, alphas=[10, 1e-3])
    assert path.statuses.tolist() == ["optimal", "inaccurate"]


@pytest.mark.parametrize("loss", [cr.Absolute(), cr.Squared(), cr.Tukey(scale=1.0)], ids=repr)
@pytest.mark.parametrize("size", [1e9, 1e12, 1e15, 1e18])
def test_verify_is_not_blinded_by_huge_terms_that_cancel(loss, size):
    X, y = dummies()
    model = cr.Model(loss)
    fit = cr.fit(model, X, y)
    coef = np.append(fit.coef[:3] + size, 0.0)
    verdict = cr.verify(model, X, y, coef, fit.intercept - size)
    assert verdict.status == "improvable"
    residuals = exact_residuals(X, y, coef, fit.intercept - size)
    truth = cr.objective(model, X, residuals, np.zeros(4), 0)
    assert verdict.objective == pytest.approx(truth, rel=1e-6)
    assert not cr.verify(model, X, y, coef).ok


def test_verify_does_not_accept_a_fit_to_rounding():
    X, y = shifted_copies()
    centred = X - X.mean(axis=0)
    coef = np.linalg.lstsq(np.c_[centred, np.ones(40)], y, rcond=1e-15)[0][:5]
    assert np.abs(coef).max() > 1e9
    assert not cr.verify(cr.Model(cr.Squared()), X, y, coef).ok


def test_a_back_end_that_fails_leaves_the_earlier_solvers_point(monkeypatch):
    monkeypatch.setattr("convexreg.solvers.lagrangian.batches.MAX_ROUNDS", 1)
    monkeypatch.setattr("convexreg.solvers.cvxpy.minimise.MAX_FRAMES", 0)
    with pytest.warns(ConvergenceWarning, match="stopped short"):
        fit = cr.fit(cr.Model(cr.Absolute(), cr.Ridge(0.1)), *dummies())
    assert fit.status == "max_iter"
