"""Paths and single fits of smooth losses, against their optimality conditions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special

import convexreg as cr
from benchmarks import data, likelihoods
from convexreg.solvers.proximal_newton import ProximalNewton
from convexreg.solvers.proximal_newton.continuation import Continuation

LOSSES = cr.Logistic(), cr.Poisson(), cr.Cox(), cr.SmoothedQuantile(0.7, 0.4), cr.Power(1.5)


def sample(loss, n, p, seed=0, density=1.0):
    X, y = data.simulated(n, p, 0.6, seed, density)
    return X, likelihoods.drawn(loss, y, seed) if loss.of_predictor else y


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from(LOSSES),
    st.sampled_from([(60, 8), (30, 70)]),
    st.sampled_from([cr.L1(), cr.ElasticNet(), cr.Ridge()]),
    st.sampled_from([(), cr.NonNegative(), cr.Bounds(-0.2, 0.3)]),
    st.integers(0, 10**6),
)
def test_continuation_and_damped_steps_find_one_path(loss, shape, penalty, constraints, seed):
    (X, y), model = sample(loss, *shape, seed), cr.Model(loss, penalty, constraints)
    path = cr.path(model, X, y, n_alphas=8, eps=0.1, solver="proximal_newton")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Continuation, "suits", staticmethod(lambda problem: False))
        damped = cr.path(model, X, y, alphas=path.alphas, solver="proximal_newton")
    np.testing.assert_allclose(path.objectives, damped.objectives, rtol=1e-9)
    last = model.with_params(penalty__alpha=path.alphas[-1])
    scored = cr.objective(last, X, y, path.coefs[-1], path.intercepts[-1])
    assert path.objectives[-1] == pytest.approx(scored, rel=1e-9)


@pytest.mark.parametrize(("n", "p", "density"), [(400, 30, 1), (80, 500, 1), (400, 2000, 0.01)])
def test_continuation_alone_meets_the_conditions_of_a_logistic_lasso(n, p, density, monkeypatch):
    monkeypatch.delattr(ProximalNewton, "converge")
    X, y = sample(cr.Logistic(), n, p, density=density)
    path = cr.path(cr.Model(cr.Logistic(), cr.L1()), X, y, n_alphas=40, eps=0.1)
    gradients = (X.T @ (y[:, None] - special.expit(X @ path.coefs.T + path.intercepts))).T / n
    shares, used = gradients / path.alphas[:, None], path.coefs != 0
    assert np.abs(shares).max() < 1 + 1e-4
    np.testing.assert_allclose(shares[used], np.sign(path.coefs[used]), atol=1e-4)


@pytest.mark.parametrize("loss", LOSSES[:3], ids=repr)
def test_dependent_and_sparse_columns_leave_the_minimum_alone(loss):
    X, y = sample(loss, 80, 4)
    least = cr.fit(cr.Model(loss), X, y).objective
    wider = np.column_stack([X, X[:, 0], X[:, 1] + X[:, 2], np.zeros(80)])
    for columns in wider, sparse.csr_array(wider):
        fit = cr.fit(cr.Model(loss), columns, y, solver="proximal_newton")
        assert (fit.status, fit.objective) == ("optimal", pytest.approx(least, rel=1e-12))


@pytest.mark.parametrize("loss", [cr.Logistic(), cr.Poisson()], ids=repr)
def test_a_compiled_loss_is_its_trace(loss):
    y = np.array([0, 1, 0.3, 1, 0]) * (1 if loss.codes else 1e4)
    atom = loss.unchecked(_y=y).atom_on(np.full(5, 0.2))
    z = np.outer([-30, -2, 0, 0.5, 30], np.ones(5))
    for part in "value", "slope", "curvature":
        ours, traced = (getattr(each, part)(z) for each in (atom, atom.traced))
        np.testing.assert_allclose(ours, traced, rtol=1e-12, atol=1e-14)


def test_dependent_columns_under_a_constraint_stay_bounded():
    (X, y), cap = sample(cr.Cox(), 40, 5), cr.Inequality([0, 0, 0, 1, 1], 0.0)
    X[:, 2] = X[:, 0] + X[:, 1]
    model = cr.Model(cr.Cox(), constraints=cap)
    fit = cr.fit(model, X, y, solver="proximal_newton")
    assert fit.objective == pytest.approx(cr.fit(model, X, y, solver="cvxpy").objective, rel=1e-8)


@pytest.mark.filterwarnings("ignore:No minimum exists")
def test_a_separated_fit_ends_without_another_solver():
    X, y = sample(cr.Logistic(), 30, 60)
    fit = cr.fit(cr.Model(cr.Logistic(), cr.SCAD(0.01)), X, y)
    assert (fit.status, fit.solver) == ("no_minimum", "proximal_newton")
    assert fit.loss < 1e-11
