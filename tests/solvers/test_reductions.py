"""The reductions to the kernels, against plain CVXPY."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import convexreg as cr
from convexreg.atoms import Abs, Check, Huber, Power, Square
from convexreg.problem.subproblem import Block, linear_sides
from convexreg.solvers.reductions import ChangeOfVariables, Multipliers
from tests.subproblems import assert_solves, draw

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
SMOOTH = [Square(), Huber(1.0), Power(3.0)]


def constrain(problem, rng, equalities, inequalities):
    """Random constraints that a point within the bounds meets, with slope 3 at zero."""
    region, p = problem.region, problem.design.Z.shape[1] - 1
    point = np.clip(rng.normal(size=p) * (np.arange(p) != 3), region.lower[-p:], region.upper[-p:])
    A, G = rng.normal(size=(equalities, p)), rng.normal(size=(inequalities, p))
    region.equality = linear_sides([(A, A @ point)], True)
    region.inequality = linear_sides([(G, G @ point + 0.1)], False)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    loss=st.sampled_from(SMOOTH),
    shape=st.sampled_from([(40, 10), (15, 30)]),
    counts=st.sampled_from([(1, 0), (0, 3), (2, 2)]),
    options=st.sets(st.sampled_from(["bounds", "ties", "ridge", "csc"])),
)
def test_multipliers_agree_with_cvxpy(seed, loss, shape, counts, options):
    problem, weights = draw(seed, loss, *shape, **dict.fromkeys(options, True))
    constrain(problem, np.random.default_rng(seed + 1), *counts)
    solution = assert_solves(Multipliers, problem, weights)
    assert problem.region.contains(solution.theta, problem.design).all()


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    loss=st.sampled_from([*SMOOTH, Check((0.3,)), Check((0.25, 0.75))]),
    counts=st.sampled_from([(0, 0), (1, 1), (3, 3)]),
    order=st.sampled_from([1, 2]),
    has_square=st.booleans(),
)
def test_new_variables_agree_with_cvxpy(seed, loss, counts, order, has_square):
    """The operator has an offset, and the first four slopes have penalties of their own."""
    problem, weights = draw(seed, loss, 40, 12)
    rng = np.random.default_rng(seed + 1)
    constrain(problem, rng, *counts)
    D = sparse.csr_array(np.diff(np.eye(12), order, axis=0)[4:] * rng.uniform(0.5, 2, 12))
    blocks = [Block(Abs(), D, 0.1 * rng.normal(size=D.shape[0]))]
    blocks += [Block(Square(), D[:3], 0.2)] * (has_square and loss.is_smooth)
    strengths = tuple(rng.uniform(0, 0.3, (3, block.matrix.shape[0])) for block in blocks)
    weights.l1[:, -8:] = 0
    weights = weights._replace(blocks=strengths, linear=1e-3 * rng.normal(size=weights.l1.shape))
    problem = replace(problem, blocks=tuple(blocks))
    solution = assert_solves(ChangeOfVariables, problem, weights, rng.normal(size=weights.l1.shape))
    assert problem.region.contains(solution.theta, problem.design).all()


def sample(n=60, p=10):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return X, X @ np.repeat([2.0, -1.0], p // 2) + rng.normal(size=n)


def test_a_zero_sum_path_has_exact_zeros_and_no_lone_coefficient():
    X, y = sample()
    model = cr.Model(cr.Squared(), cr.L1(), constraints=[cr.Equality(np.ones(10), 0.0)])
    path = cr.path(model, X, y, solver="multipliers")
    counts = np.count_nonzero(path.coefs, axis=1)
    assert counts[0] == 0 and (counts[1:] >= 2).all()
    np.testing.assert_allclose(path.coefs.sum(axis=1), 0, atol=1e-9)


def test_a_monotone_fit_is_isotonic_regression():
    from sklearn.isotonic import isotonic_regression

    y = np.arange(30) / 10 + np.random.default_rng(0).normal(size=30)
    rising = cr.Inequality(-np.diff(np.eye(30), axis=0), 0.0)
    fit = cr.fit(cr.Model(cr.Squared(), constraints=[rising], fit_intercept=False), np.eye(30), y)
    assert fit.solver == "change_of_variables"
    np.testing.assert_allclose(fit.coef, isotonic_regression(y), atol=1e-10)


def test_shares_that_sum_to_one_leave_the_fused_level_finite():
    X, y = sample()
    X = np.exp(X) / np.exp(X).sum(axis=1, keepdims=True)
    model = cr.Model(cr.Squared(), cr.L1(0.05, operator=np.diff(np.eye(10), axis=0)))
    fit = cr.fit(model, X, y, solver="change_of_variables")
    assert np.abs(fit.coef).max() < 100
    assert fit.objective == pytest.approx(cr.fit(model, X, y, solver="cvxpy").objective, rel=1e-7)


def test_dependent_rows_are_declined():
    X, y = sample()
    cycle = np.eye(10) - np.roll(np.eye(10), 1, axis=1)
    with pytest.raises(ValueError, match="independent combinations"):
        cr.fit(
            cr.Model(cr.Squared(), cr.L1(0.1, operator=cycle)), X, y, solver="change_of_variables"
        )


def test_infeasible_constraints_are_reported():
    X, y = sample()
    constraints = [cr.NonNegative(), cr.Equality(np.ones(10), -1.0)]
    with pytest.raises(cr.SolveError, match="infeasible"):
        cr.fit(cr.Model(cr.Squared(), cr.L1(0.1), constraints=constraints), X, y)


def trend(n=200, order=3):
    y = 7 + 0.01 * np.random.default_rng(0).normal(size=n).cumsum()
    penalty = cr.L1(operator=np.diff(np.eye(n), order, axis=0))
    return cr.Model(cr.Squared(), penalty, fit_intercept=False), sparse.eye_array(n).tocsr(), y


def test_an_ill_conditioned_trend_filter_stays_on_the_kernel():
    model, X, y = trend()
    path = cr.path(model, X, y, alphas=[1, 0.03, 1e-3], solver="change_of_variables")
    expected = cr.path(model, X, y, alphas=path.alphas, solver="cvxpy")
    assert (path.statuses == "optimal").all()
    np.testing.assert_allclose(path.objectives, expected.objectives, rtol=1e-8)


@pytest.mark.parametrize("factor", [0.999, 1.001, 3.0])
def test_an_ill_conditioned_answer_for_another_strength_is_not_believed(factor, monkeypatch):
    solve = ChangeOfVariables.solve_reduced
    monkeypatch.setattr(
        ChangeOfVariables,
        "solve_reduced",
        lambda self, problem, weights, *more: solve(
            self, problem, weights._replace(l1=factor * weights.l1), *more
        ),
    )
    with pytest.warns(ConvergenceWarning):
        cr.path(*trend(), alphas=[0.03], solver="change_of_variables")


@pytest.mark.parametrize("k", [1, 2.5, 20])
@pytest.mark.parametrize("has_intercept", [True, False])
def test_the_sum_of_the_largest_residuals_is_a_quantile_regression(k, has_intercept):
    class Largest(cr.ConvexLoss):
        def expression(self, residual, weights):
            return cp.sum_largest(cp.abs(residual), k) / k

    model, (X, y) = cr.Model(Largest(), cr.L1(), fit_intercept=has_intercept), sample()
    found, expected = (
        cr.path(model, X, y + 3, alphas=[0.5, 0.1, 0.01], solver=name)
        for name in ("chebyshev", "cvxpy")
    )
    np.testing.assert_allclose(found.objectives, expected.objectives, rtol=1e-8)
