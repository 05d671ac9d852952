"""The general solver against plain CVXPY, closed forms and its own invariances."""

from dataclasses import replace
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import convexreg as cr
from benchmarks import literature
from convexreg.atoms import Check, Custom, CustomTotal, Norms, Pairwise, Power, Square, proximal
from convexreg.core.errors import SolveError
from convexreg.problem.subproblem import Block
from convexreg.solvers.lagrangian import AugmentedLagrangian, batches, near_rows, screening, solver
from tests.general import (
    CONSTRAINTS,
    LOSSES,
    PENALTIES,
    differences,
    draw_general,
    unit_rows,
    violation,
)
from tests.subproblems import assert_solves, draw

# Clarabel's own doubts about its eleventh digit.
pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def assert_exact(problem, weights, start=None):
    solution = assert_solves(AugmentedLagrangian, problem, weights, start, tol=1e-7)
    assert violation(problem, solution.theta) < 1e-13 * max(1, abs(solution.theta).max())
    return solution


@pytest.mark.parametrize(("loss", "penalty"), list(product(LOSSES, PENALTIES)))
def test_every_loss_with_every_penalty(loss, penalty):
    seed = list(LOSSES).index(loss) + list(PENALTIES).index(penalty)
    assert_exact(*draw_general(seed, loss, penalty, CONSTRAINTS[seed % 5], members=2))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    kinds=st.tuples(*(st.sampled_from(list(kind)) for kind in (LOSSES, PENALTIES, CONSTRAINTS))),
    shape=st.sampled_from([(8, 16), (25, 5)]),
    options=st.sets(st.sampled_from(["ties", "ridge", "csc"])),
)
def test_ties_wide_and_sparse_data(seed, kinds, shape, options):
    assert_exact(*draw_general(seed, *kinds, *shape, members=2, **dict.fromkeys(options, True)))


@pytest.mark.parametrize("loss", ["square", "composite", "rank"])
def test_each_member_may_have_its_own_rows_linear_term_and_start(loss):
    problem, weights = draw_general(0, loss, "nested", "bounds", ridge=True)
    rng = np.random.default_rng(0)
    rows = rng.exponential(size=(3, 30)) ** 4 * (rng.random((3, 30)) < 0.8)
    linear = 0.1 * rng.normal(size=weights.l1.shape) * (weights.ridge > 0)
    weights = weights._replace(rows=rows / rows.sum(axis=1, keepdims=True), linear=linear)
    assert_exact(problem, weights, 1e4 * rng.normal(size=linear.shape))


@pytest.mark.parametrize("tol", [0.0, 1e-4])
def test_zero_groups_are_exact_at_any_tolerance(tol):
    problem, weights = draw_general(0, "composite", "nested", "none", 80, 15, lasso=False)
    best = assert_exact(problem, weights).theta
    solution = AugmentedLagrangian(problem).solve(weights, tol=tol)
    assert solution.converged.all()
    ratio = problem.objective(solution.theta, weights) / problem.objective(best, weights)
    assert (ratio <= 1 + tol).all()
    norms = problem.blocks[0].entries(solution.theta[:, 3:])
    assert (norms[np.isfinite(weights.blocks[0])] == 0).any()
    assert ((norms == 0) | (norms > 1e-6)).all()


@pytest.mark.parametrize("memory", [0, solver.MEMORY])
def test_a_remembered_answer_serves_only_its_own_weights_and_tolerance(memory, monkeypatch):
    monkeypatch.setattr(solver, "MEMORY", memory)
    problem, weights = draw_general(0, "composite", "nested", "none")
    admm, order, fresh = (
        AugmentedLagrangian(problem),
        [2, 0, 1, 0],
        AugmentedLagrangian(problem).solve(weights).theta,
    )
    admm.solve(weights, tol=0.1)
    found = problem.objective(admm.solve(weights.take(order)).theta, weights.take(order))
    np.testing.assert_allclose(found, problem.objective(fresh, weights)[order], rtol=1e-9)


def test_constraints_hold_to_rounding_at_a_loose_tolerance():
    problem, weights = draw_general(0, "quantile", "groups", "simplex")
    assert violation(problem, AugmentedLagrangian(problem).solve(weights, tol=1e-3).theta) < 1e-13


def test_slopes_are_zero_under_the_least_strength_that_holds_them():
    problem, weights = draw(0, Square(), members=1)
    Z, y, rows = problem.design.Z, problem.design.y, weights.rows[0]
    top = abs((rows * (y - rows @ y)) @ Z).max()
    weights = weights._replace(l1=np.array([[0.1], [1.0]]) * top * (np.arange(7) > 0))
    slopes = AugmentedLagrangian(problem).solve(weights).theta[:, 1:]
    assert slopes[0].any() and not slopes[1].any()


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize(("loss", "q"), [(Square(), 2), (Check((0.3,)), 1), (Power(3.0), 3)])
def test_units_change_nothing(loss, q, unit):
    problem, weights = draw_general(2, "square", "groups", "none")
    problem, (block,) = replace(problem, loss=loss), problem.blocks
    design = replace(problem.design, y=unit * problem.design.y, spread=unit)
    scaled = replace(problem, design=design, blocks=(replace(block, matrix=1e7 * block.matrix),))
    factor = unit ** (q - 1)
    theirs = weights._replace(l1=factor * weights.l1, blocks=(factor / 1e7 * weights.blocks[0],))
    theta, plain = (
        AugmentedLagrangian(scaled).solve(theirs).theta / unit,
        AugmentedLagrangian(problem).solve(weights).theta,
    )
    np.testing.assert_allclose(theta, plain, atol=1e-6)
    np.testing.assert_array_equal(theta == 0, plain == 0)


@pytest.mark.parametrize("loss", ["huber", "composite", "rank"])
def test_a_huge_outlier_counts_by_its_sign(loss):
    problem, weights = draw_general(3, loss, "fused", "none", ridge=True)
    problem.design.y[0] = 1e3
    far = replace(problem.design, y=np.r_[1e12, problem.design.y[1:]])
    solution = AugmentedLagrangian(replace(problem, design=far)).solve(weights)
    assert solution.converged.all()
    least = problem.objective(assert_exact(problem, weights).theta, weights)
    np.testing.assert_allclose(problem.objective(solution.theta, weights), least, rtol=1e-11)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_perfect_fit_is_found(loss):
    problem, weights = draw_general(0, loss, "lasso", "none", lasso=False, members=1)
    problem.design.y[:] = 2 * problem.design.Z[:, 1]
    solution = AugmentedLagrangian(problem).solve(weights)
    assert solution.converged.all()
    np.testing.assert_allclose(solution.theta[0, -7:], 2 * np.eye(7)[0], atol=1e-8)


@pytest.mark.parametrize("loss", [Check((0.3,)), Check((0.2, 0.7)), Pairwise()])
def test_duals_close_the_gap(loss):
    problem, weights = draw(0, loss, members=1, ties=True)
    solution = AugmentedLagrangian(problem).solve(weights)
    assert solution.duals.shape == problem.design.residuals(solution.theta).shape[1:]
    duals = np.atleast_2d(solution.duals)
    pulls = np.r_[duals.sum(axis=1), duals.sum(axis=0) @ problem.design.Z[:, 1:]]
    assert (abs(pulls) <= weights.l1[0] + 1e-9).all()
    objective = problem.objective(solution.theta, weights)
    np.testing.assert_allclose(duals.sum(axis=0) @ problem.design.y, objective, rtol=1e-9)


@pytest.mark.parametrize("total", [-1.0, -1e-4])
def test_infeasible_constraints_raise(total):
    problem, weights = draw_general(0, "quantile", "groups", "simplex")
    problem.region.equality = unit_rows(np.ones((1, 7)), np.array([total]))
    with pytest.raises(SolveError, match="infeasible"):
        AugmentedLagrangian(problem).solve(weights)


def test_an_unbounded_problem_raises():
    problem, weights = draw(0, Check((0.5,)))
    with pytest.raises(SolveError, match="unbounded"):
        AugmentedLagrangian(problem).solve(weights._replace(linear=np.full((1, 7), 5.0)))


def test_a_member_that_runs_out_of_rounds_is_not_called_converged(monkeypatch):
    monkeypatch.setattr(batches, "MAX_ROUNDS", 1)
    problem, weights = draw_general(0, "quantile", "fused", "bounds")
    solution = AugmentedLagrangian(problem).solve(weights)
    assert not solution.converged.any()
    assert (solution.theta >= problem.region.lower).all()


def test_the_size_limit_counts_only_coefficients_that_cannot_rest(monkeypatch):
    monkeypatch.setattr(batches, "MAX_WORKING", 120)
    problem, weights = draw(0, Check((0.5,)), n=15, p=300, ridge=True, members=2)
    assert_exact(problem, weights, start=np.ones((1, 301)))
    assert "at most 120" in AugmentedLagrangian.declines(
        problem, weights._replace(l1=np.zeros((1, 301)))
    )


def test_the_automatic_route_leaves_long_signals_to_cvxpy():
    for p, name in (40, "change_of_variables"), (2000, "cvxpy"):
        X, y = sparse.eye_array(p, format="csr"), np.repeat([0.0, 1.0], p // 2)
        model = cr.Model(cr.Squared(), cr.L1(0.01, operator=differences(p)), fit_intercept=False)
        fit = cr.fit(model, X, y)
        assert fit.solver == name
        np.testing.assert_allclose(fit.coef, np.repeat([0.02, 0.98], p // 2), atol=1e-7)


def test_declines_what_only_cvxpy_can_read():
    problem, weights = draw(0, Square())
    for reason, changes in {
        "loss": {"loss": Custom(cp.abs)},
        "penalty": {"blocks": (Block(CustomTotal(lambda z, w: w * cp.norm(z)), np.eye(6)),)},
        "functions": {"region": replace(problem.region, functions=(lambda b: [b >= 0],))},
    }.items():
        assert reason in AugmentedLagrangian.declines(replace(problem, **changes), weights)


class UnevenSides(cr.ConvexPenalty):
    def expression(self, coef):
        sides = 1 + np.arange(coef.size) % 3
        return self.alpha * cp.sum(cp.multiply(sides, cp.pos(coef)) + cp.neg(coef))


THREES = cr.L1(groups=[None] * 2 + [*np.arange(318) // 3], weights=[0] + [1] * 105)
WIDE_MODELS = [
    *(
        cr.Model(loss, penalty)
        for loss in (cr.Squared(), cr.Huber(0.5))
        for penalty in (
            cr.SLOPE(),
            cr.SLOPE(weights=[0, np.inf] + [1] * 318) + cr.Ridge(0.01),
            THREES + cr.L1(0.02),
        )
    ),
    cr.Model(cr.CompositeQuantile([0.3, 0.6]), THREES),
    cr.Model(cr.Quantile(0.5), cr.ElasticNet(l1_ratio=0.8), constraints=[cr.Bounds(0, 0.7)]),
    cr.Model(cr.Squared(), cr.SLOPE(), constraints=[cr.Equality(np.ones(320), 1.0)]),
    *(
        cr.Model(cr.Squared(), kind())
        for kind in (UnevenSides, literature.GraphFusion, literature.PairwiseOscar)
    ),
]


@pytest.mark.parametrize("model", WIDE_MODELS)
def test_a_wide_path_on_few_columns_at_a_time_is_the_path_on_all(model, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 320)) * rng.uniform(0.5, 3, 320)
    y, alphas = X[:, 10:14].sum(axis=1) + rng.normal(size=30), np.geomspace(4, 0.4, 30)
    solved, solve = [], screening._solve_part
    monkeypatch.setattr(
        screening, "_solve_part", lambda *given: solved.append(solve(*given)) or solved[-1]
    )
    monkeypatch.setattr(screening, "SPARE", 20)
    monkeypatch.setattr(screening, "FEW", 0.9)
    path = cr.path(model, X, y, alphas=alphas, solver="admm")
    assert sum(count for count, _ in solved) >= 10
    monkeypatch.setattr(screening, "WIDE", 1000)
    whole = cr.path(model, X, y, alphas=alphas, solver="admm")
    np.testing.assert_allclose(path.objectives, whole.objectives, rtol=1e-9)


@pytest.mark.parametrize("taus", [(0.3,), (0.25, 0.5, 0.75)])
@pytest.mark.parametrize(("ties", "members"), [(False, 12), (True, 12), (False, 2)])
def test_a_path_on_the_near_rows_is_that_on_all(monkeypatch, taus, ties, members):
    """Two members lie too far apart for the first choice of rows."""
    problem, weights = draw(0, Check(taus), n=600, members=members, ridge=True, ties=ties)
    monkeypatch.setattr(near_rows, "LEAST_ROWS", 0)
    method = AugmentedLagrangian(problem)
    found = method.solve(weights)
    assert method.near
    monkeypatch.setattr(near_rows, "WIDTH", 0)
    expected = AugmentedLagrangian(problem).solve(weights)
    assert found.converged.all()
    values = [problem.objective(each.theta, weights) for each in (found, expected)]
    np.testing.assert_allclose(*values, rtol=1e-9)


def test_a_group_at_the_edge_of_its_kink_has_no_negative_curvature():
    atom, rng = Norms(np.array([0, 5])), np.random.default_rng(0)
    for u in rng.normal(size=(200, 5)):
        weight = np.linalg.norm(u) * (1 - rng.integers(1, 6) * 1.1e-16)
        out = proximal.envelope(atom, np.zeros(5), u, np.full(5, 3.0), np.array([weight]))
        assert np.linalg.eigvalsh(proximal.hessian(atom, weight, out, np.eye(5)))[0] > -1e-12
