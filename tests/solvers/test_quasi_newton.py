"""L-BFGS against plain CVXPY, the optimality conditions and the solvers that form a Hessian."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special

import convexreg as cr
from convexreg.atoms import Huber, Square
from convexreg.solvers.proximal_newton import curvature
from convexreg.solvers.quasi_newton import QuasiNewton
from tests.solvers.kernels.test_groups import draw_groups
from tests.solvers.test_proximal_newton import sample
from tests.solvers.test_reductions import constrain
from tests.subproblems import assert_solves, draw

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
seeds = st.integers(0, 10**6)
losses = st.sampled_from([Square(), Huber(0.7)])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seeds, losses, st.integers(0, 2), st.booleans(), st.booleans(), st.booleans())
def test_sparse_groups_under_equalities(seed, loss, equalities, own_rows, csc, ridge):
    problem, weights = draw_groups(seed, 50, own_rows=own_rows, csc=csc, ridge=ridge)
    rng = np.random.default_rng(seed)
    weights.l1[:, 5:] = 0.05 * rng.integers(0, 2, 8)
    problem = replace(problem, loss=loss)
    if equalities:
        weights = weights._replace(blocks=(np.minimum(weights.blocks[0], 3),))
        constrain(problem, rng, equalities, 0)
    assert_solves(QuasiNewton, problem, weights)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(seeds, losses, st.booleans(), st.booleans())
def test_bounds_a_linear_term_and_starts(seed, loss, csc, has_starts):
    problem, weights = draw(seed, loss, bounds=True, ridge=True, csc=csc)
    rng = np.random.default_rng(seed)
    weights = weights._replace(linear=0.02 * rng.normal(size=(1, 7)))
    assert_solves(QuasiNewton, problem, weights, rng.normal(size=(3, 7)) if has_starts else None)


def test_a_wide_sparse_path_meets_the_conditions_of_a_logistic_lasso():
    X, y = sample(cr.Logistic(), 400, 2000, density=0.01)
    path = cr.path(cr.Model(cr.Logistic(), cr.L1()), X, y, eps=0.1, solver="quasi_newton")
    gradients = (X.T @ (y[:, None] - special.expit(X @ path.coefs.T + path.intercepts))).T / 400
    shares, used = gradients / path.alphas[:, None], path.coefs != 0
    assert np.abs(shares).max() < 1 + 1e-4
    np.testing.assert_allclose(shares[used], np.sign(path.coefs[used]), atol=1e-4)


@pytest.mark.parametrize(
    ("loss", "n", "p", "other"),
    [
        (cr.Squared(), 200, 100, "block_descent"),
        (cr.Squared(), 40, 400, "block_descent"),
        (cr.Poisson(), 60, 20, "proximal_newton"),
        (cr.Cox(), 60, 20, "proximal_newton"),
    ],
    ids=repr,
)
def test_a_group_path_is_exact(loss, n, p, other):
    (X, y), model = sample(loss, n, p), cr.Model(loss, cr.L1(groups=np.arange(p) // 5))
    X, weights = X * np.geomspace(1, 30, p)[np.arange(p) * 7 % p], 1 + np.arange(n) % 3
    options = {"n_alphas": 30, "eps": 0.02, "sample_weight": weights}
    ours, theirs = (cr.path(model, X, y, solver=s, **options) for s in ("quasi_newton", other))
    assert set(ours.statuses) == {"optimal"}
    np.testing.assert_allclose(ours.objectives, theirs.objectives, rtol=1e-9)


@pytest.mark.parametrize("difference", [1e-3, 1e-5, 1e-7])
def test_a_flat_direction_hides_no_error(difference):
    X, y = sample(cr.Logistic(), 200, 10)
    X[:, 1] = X[:, 0] + difference * (X[:, 1] + y)
    X[:, 0] += y
    X[:, 1] += y
    model = cr.Model(cr.Logistic(), cr.L1(weights=[0, 0, *[1] * 8]))
    alphas = np.geomspace(0.1, 0.01, 20)
    ours = cr.path(model, sparse.csc_array(X), y, alphas=alphas)
    np.testing.assert_allclose(
        ours.objectives, cr.path(model, X, y, alphas=alphas).objectives, 1e-9
    )


@pytest.mark.parametrize(
    ("penalty", "constraint"),
    [
        (cr.L1(0.01, groups=np.arange(600) // 5), ()),
        (cr.L1(0.02), cr.Equality(np.ones(600), 0.0)),
        (cr.L1(0.02), cr.Inequality(np.ones(600), -0.1)),
    ],
    ids=["groups", "equality", "inequality"],
)
def test_cox_leaves_a_sparse_matrix_sparse(penalty, constraint):
    X, y = sample(cr.Cox(), 10_000, 600, density=0.003)
    model = cr.Model(cr.Cox(), penalty, constraint)
    cr.fit(model, X[:500], y[:500])
    tracemalloc.start()
    fit = cr.fit(model, X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (fit.status, fit.coef.any()) == ("optimal", True)
    assert peak < 8 * 10_000 * 600 / 2


def test_the_diagonal_of_coxs_hessian_leads_to_the_same_minimum(monkeypatch):
    X, y = sample(cr.Cox(), 300, 20, density=0.1)
    model = cr.Model(cr.Cox(), cr.L1(0.01, operator=np.diff(np.eye(20), axis=0)) + cr.L1(0.01))
    least = cr.fit(model, X.toarray(), y).objective
    monkeypatch.setattr(curvature, "MAX_DENSE", 0)
    fit = cr.fit(model, X, y, solver="proximal_newton")
    assert (fit.status, fit.objective) == ("optimal", pytest.approx(least, rel=1e-11))
