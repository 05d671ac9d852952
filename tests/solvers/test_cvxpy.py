"""The CVXPY route, against plain CVXPY, closed forms and its own answers in other units."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse

from convexreg.atoms import (
    Abs,
    Check,
    Custom,
    CustomTotal,
    Huber,
    Pairwise,
    Power,
    Ratio,
    Square,
)
from convexreg.core.errors import SolveError
from convexreg.problem.subproblem import Block, Linear, finite
from convexreg.solvers.cvxpy import BACK_ENDS, Cvxpy, formulate, minimise, problem_class, route
from tests.samples import differences
from tests.subproblems import assert_solves, draw, minimum

# The route emits no warning of any kind. Plain CVXPY, the reference, may miss its last digit.
pytestmark = pytest.mark.filterwarnings("error", "ignore:Solution may be::tests.subproblems")

LOG_COSH = Custom(lambda r: cp.logistic(2 * r) - r - np.log(2))
LOSSES = {
    "square": Square(),
    "check": Check((0.31,)),
    "composite": Check((0.21, 0.52, 0.83)),
    "huber": Huber(0.8),
    "power": Power(1.5),
    "pairwise": Pairwise(),
    "log-cosh": LOG_COSH,
}
every_loss = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
SUM_TO_ONE = Linear(np.ones((2, 6)) / np.sqrt(6), np.ones(2) / np.sqrt(6))


def single(loss, seed=3, **options):
    problem, weights = draw(seed, loss, members=1, **options)
    weights.l1[:] *= 0.2
    if isinstance(loss, Pairwise):
        weights.l1[:, 0] = np.inf
    return problem, weights


def unpenalised(loss):
    problem, weights = single(loss)
    weights.l1[:, problem.design.levels :] = 0
    return problem, weights


def slopes(problem, weights):
    solution = Cvxpy(problem).solve(weights)
    assert solution.converged.all()
    return solution.theta[-1, problem.design.levels :]


def with_data(problem, **changes):
    return replace(problem, design=replace(problem.design, **changes))


def with_block(problem, weights, block, strengths):
    blocks = (*weights.blocks, np.array([strengths], float))
    return replace(problem, blocks=(*problem.blocks, block)), weights._replace(blocks=blocks)


def groups(*ends):
    return Block(Abs(), sparse.eye_array(ends[-1], format="csr"), groups=np.array([0, *ends]))


@pytest.fixture
def calls(monkeypatch):
    """The back end and the number of unknowns of each call."""
    made, call = [], minimise.call

    def record(name, scaled, *args, **options):
        made.append((name, len(scaled.linear)))
        return call(name, scaled, *args, **options)

    monkeypatch.setattr(minimise, "call", record)
    return made


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    seed=st.integers(0, 999),
    loss=st.sampled_from(list(LOSSES.values())),
    shape=st.sampled_from([(20, 1), (20, 6), (12, 30)]),
    options=st.fixed_dictionaries(dict.fromkeys(["ties", "bounds", "ridge", "csc"], st.booleans())),
    extras=st.sets(st.sampled_from(["groups", "fused", "prior", "inequality", "linear"])),
)
def test_finds_the_minimum(seed, loss, shape, options, extras):
    n, p = shape
    problem, weights = single(loss, seed, n=n, p=p, **options)
    rng = np.random.default_rng(seed)
    if "groups" in extras and p > 1:
        problem, weights = with_block(problem, weights, groups(1, 4, p), [0.1, 0.3, 0.2])
    if "fused" in extras and p > 1:
        fused = Block(Abs(), differences(p))
        problem, weights = with_block(problem, weights, fused, np.full(p - 1, 0.05))
    if "prior" in extras:
        prior = Block(Square(), rng.normal(size=(2, p)), rng.normal(size=2))
        problem, weights = with_block(problem, weights, prior, [0.3, 5])
    if "inequality" in extras:
        problem.region.inequality = Linear(np.eye(1, p), np.array([0.2]))
    if "linear" in extras:
        weights = weights._replace(linear=finite(weights.l1) / 2)
    assert_solves(Cvxpy, problem, weights, tol=1e-9)


@pytest.mark.parametrize("name", BACK_ENDS)
@pytest.mark.parametrize("loss", [Square(), Huber(np.linspace(0.3, 2, 40)), Check((0.3,))])
def test_a_named_back_end_is_right_or_raises(name, loss):
    problem, weights = single(loss, bounds=True)
    solver = BACK_ENDS[name]
    if name.upper() not in cp.installed_solvers():
        pytest.skip("not installed")
    try:
        assert_solves(solver, problem, weights)
    except SolveError:
        assert solver.unfit(problem, weights)


def test_a_wrong_answer_called_optimal_is_refused(monkeypatch):
    call = minimise.call

    def wrong(name, *args, **options):
        answer = call("clarabel", *args, **options)
        return answer._replace(x=answer.x + 0.01) if name == "highs" else answer

    monkeypatch.setattr(minimise, "call", wrong)
    problem, weights = single(Square())
    with pytest.raises(SolveError, match="'highs' missed the minimum"):
        BACK_ENDS["highs"](problem).solve(weights)


def test_an_inaccurate_answer_is_not_converged(monkeypatch):
    call = minimise.call
    monkeypatch.setattr(minimise, "call", lambda *a, **k: call(*a, **k)._replace(error=1e-6))
    problem, weights = single(Square())
    assert not Cvxpy(problem).solve(weights).converged.any()
    assert Cvxpy(problem).solve(weights, tol=1e-5).converged.all()


def test_classes_picks_and_refusals(monkeypatch):
    linear, quadratic = single(Check((0.5,))), single(Square())
    cone, conic = with_block(*linear, groups(3, 6), [1, 1]), single(LOG_COSH)
    cases = linear, quadratic, cone, conic
    assert [problem_class(*case) for case in cases] == ["LP", "QP", "SOCP", "conic"]
    assert [Cvxpy.pick(*case) for case in cases] == ["highs", "clarabel", "clarabel", "clarabel"]
    assert problem_class(*single(Custom(cp.abs))) == "LP"
    assert problem_class(*single(Custom(cp.square))) == "QP"
    assert "second-order" in BACK_ENDS["osqp"].declines(*cone)
    assert "exponential" in BACK_ENDS["highs"].declines(*conic)
    assert BACK_ENDS["osqp"].unfit(*linear) and not BACK_ENDS["osqp"].unfit(*quadratic)
    assert BACK_ENDS["highs"].unfit(*quadratic) and not BACK_ENDS["highs"].unfit(*linear)
    refusal = Cvxpy.declines(*single(Pairwise(), n=1000))
    assert "200,000" in refusal and 'solver="auto"' in refusal
    monkeypatch.setattr(route, "installed", lambda: ["CLARABEL"])
    assert BACK_ENDS["ecos"].declines(*linear) == "ECOS is not installed"
    assert Cvxpy.pick(*linear) == "clarabel"


def test_non_negative_squares_go_to_osqp(calls):
    problem, weights = unpenalised(Square())
    problem.region.lower[1:], weights.l1[:, 0] = 0, np.inf
    root = np.sqrt(weights.rows[0])
    exact = optimize.nnls(root[:, None] * problem.design.Z[:, 1:], root * problem.design.y)[0]
    assert (exact == 0).any()
    np.testing.assert_allclose(slopes(problem, weights), exact, rtol=1e-9)
    assert [name for name, _ in calls] == ["osqp"]


@pytest.mark.parametrize("loss", [*LOSSES.values(), Ratio(np.full((40, 6), 0.1), np.ones(40))])
def test_the_plain_formulation_has_the_same_minimum(loss):
    problem, weights = with_block(*single(loss, bounds=True, ridge=True), groups(2, 6), [0.1, 0.1])
    problem.region.equality = SUM_TO_ONE
    levels = problem.design.levels
    intercept = None if isinstance(loss, Pairwise) else cp.Variable(levels if levels > 1 else ())
    objective, constraints = formulate(problem, weights, intercept, cp.Variable(6))
    least = cp.Problem(cp.Minimize(objective), constraints).solve(solver="CLARABEL")
    theta = Cvxpy(problem).solve(weights).theta
    assert problem.objective(theta, weights)[0] == pytest.approx(least, rel=1e-7)


def test_the_plain_formulation_leaves_out_terms_without_weight():
    problem, weights = with_block(*unpenalised(Square()), groups(2, 6), [0, 0])
    objective, constraints = formulate(problem, weights, cp.Variable(), cp.Variable(6))
    assert not constraints
    assert not {cp.abs, cp.Pnorm} & set(objective.atoms())


@pytest.mark.parametrize("unit", [1e-6, 1e9])
@pytest.mark.parametrize(
    ("loss", "degree"),
    [
        (lambda unit: Square(), 2),
        (lambda unit: Check((0.31,)), 1),
        (lambda unit: Huber(unit), 2),
        (lambda unit: Power(3.0), 3),
        (lambda unit: Custom(lambda r: cp.pos(cp.abs(r) - 0.3 * unit)), 1),
    ],
)
@pytest.mark.parametrize("ball", [None, cp.norm1, cp.sum_squares])
def test_no_answer_depends_on_units(unit, loss, degree, ball):
    def solve(unit):
        problem, weights = single(loss(unit), ridge=True)
        problem = with_data(problem, y=problem.design.y * unit, spread=unit)
        if ball:
            radius = 2 * unit ** (1 + (ball is cp.sum_squares))
            problem.region.functions = (lambda coef: [ball(coef) <= radius],)
        l1, ridge = weights.l1 * unit ** (degree - 1), weights.ridge * unit ** (degree - 2)
        return slopes(problem, weights._replace(l1=l1, ridge=ridge)) / unit

    found, plain = solve(unit), solve(1.0)
    np.testing.assert_allclose(found, plain, atol=1e-6)
    np.testing.assert_array_equal(found == 0, plain == 0)


@pytest.mark.parametrize("name", ["check", "composite", "huber", "pairwise", "log-cosh"])
def test_an_outlier_counts_by_its_sign(name):
    problem, weights = single(LOSSES[name])
    near, far = (with_data(problem, y=np.append(y, problem.design.y[1:])) for y in (99, 1e12))
    np.testing.assert_allclose(slopes(far, weights), slopes(near, weights), atol=1e-7)


def test_an_outlier_that_has_a_column_of_its_own_is_fitted():
    problem, weights = single(Check((0.31,)))
    problem.design.Z[:, 3] = np.arange(40) == 0
    near, far = (with_data(problem, y=np.append(y, problem.design.y[1:])) for y in (0, 1e9))
    difference = slopes(far, weights) - slopes(near, weights)
    np.testing.assert_allclose(difference, 1e9 * np.eye(6)[2], atol=1e-6)


@pytest.mark.parametrize("loss", [Square(), Check((0.31,))])
@pytest.mark.parametrize(
    "block",
    [
        groups(2, 6),
        Block(Abs(), differences(6)[:2]),
        Block(Square(), np.eye(6)[:2] + 0.3, np.array([1.0, 2.0])),
    ],
)
def test_a_huge_weight_acts_as_an_infinite_one(loss, block):
    def solve(weight):
        problem, weights = with_block(*single(loss), block, [weight, 0.01])
        weights.l1[0, -1] = weight
        return slopes(problem, weights)

    huge = solve(1e12)
    assert huge[-1] == 0
    np.testing.assert_allclose(huge, solve(np.inf), atol=1e-7)


@pytest.mark.parametrize("loss", [Square(), Check((0.31,))])
def test_a_constraint_overrules_huge_weights(loss):
    problem, weights = single(loss)
    problem.region.equality, weights.l1[0, 1:] = SUM_TO_ONE, 1e12 * np.arange(1, 7)
    np.testing.assert_allclose(slopes(problem, weights), np.eye(6)[0], rtol=1e-9)


@pytest.mark.parametrize("loss", [Square(), Check((0.31,))])
def test_far_bounds_change_nothing(loss):
    problem, weights = single(loss)
    free = slopes(problem, weights)
    problem.region.lower[1:], problem.region.upper[1:] = -1e13, 1e13
    np.testing.assert_allclose(slopes(problem, weights), free, rtol=1e-8)


def orthogonal(truth):
    """Squares on an orthonormal design, whose least-squares slopes are given."""
    problem, weights = draw(0, Square(), n=40, p=len(truth), members=1)
    Z = np.asfortranarray(np.linalg.qr(problem.design.Z)[0] * np.sqrt(40))
    problem = with_data(problem, Z=Z, y=Z[:, 1:] @ truth)
    return problem, weights._replace(
        rows=np.full((1, 40), 1 / 40), l1=np.zeros((1, len(truth) + 1))
    )


def test_zeros_and_bounds_are_exact_and_small_slopes_survive():
    # The second slope is about to leave zero, and the third has just left it.
    problem, weights = orthogonal(np.array([0.2, 0.5, 0.5 + 2e-5, -3, 3]))
    weights.l1[0, 1:], problem.region.upper[-1] = 0.5, 1.1
    found = slopes(problem, weights)
    np.testing.assert_allclose(found, [0, 0, 2e-5, -2.5, 1.1], atol=1e-7)
    assert (found[0], found[1], found[4]) == (0, 0, 1.1)


def test_whole_groups_are_exactly_zero():
    problem, weights = orthogonal(np.array([3, 4, 0.3, 0.4, 0.6, 0.8]))
    found = slopes(*with_block(problem, weights, groups(2, 4, 6), [1, 1, 1]))
    np.testing.assert_allclose(found, [2.4, 3.2, 0, 0, 0, 0], rtol=1e-6)


def test_users_penalties_and_constraints_give_exact_zeros():
    problem, weights = orthogonal(np.array([2, 0.2, -1]))
    lasso = Block(
        CustomTotal(lambda z, alpha: alpha * cp.norm1(z)), sparse.eye_array(3, format="csr")
    )
    found = slopes(*with_block(problem, weights, lasso, [0.5]))
    np.testing.assert_allclose(found, [1.5, 0, -0.5], rtol=1e-8)
    problem.region = replace(problem.region, functions=(lambda coef: [cp.norm1(coef) <= 2],))
    np.testing.assert_allclose(slopes(problem, weights), [1.5, 0, -0.5], rtol=1e-8)


@every_loss
def test_the_duals_prove_the_answer(loss):
    problem, weights = single(loss)
    solution = Cvxpy(problem).solve(weights)
    assert solution.duals.shape == problem.design.residuals(solution.theta)[0].shape
    levels = problem.design.levels
    pull = np.atleast_2d(solution.duals).sum(axis=0) @ problem.design.Z[:, 1:]
    coef, l1 = solution.theta[0, levels:], weights.l1[0, levels:]
    np.testing.assert_allclose(pull[coef != 0], (finite(l1) * np.sign(coef))[coef != 0], atol=1e-7)
    assert (np.abs(pull) <= l1 + 1e-7).all()


@pytest.mark.parametrize("name", ["square", "check", "log-cosh", "groups"])
def test_a_wide_path_is_solved_on_few_columns(name, calls):
    problem, weights = draw(1, LOSSES.get(name, Square()), n=25, p=300, members=4)
    if name == "groups":
        problem, weights = with_block(problem, weights, groups(*range(3, 301, 3)), [0.4] * 100)
        weights.l1[:] = 0
    solution = Cvxpy(problem).solve(weights)
    assert max(unknowns for _, unknowns in calls) < 150
    last = weights.take([3])
    found = problem.objective(solution.theta[3:], last)[0]
    assert found == pytest.approx(minimum(problem, last), rel=1e-9)


def test_a_constraint_brings_in_the_columns_that_it_needs():
    problem, weights = single(Square(), n=20, p=40)
    problem.region.equality = Linear(np.eye(40)[-1:], np.ones(1))
    assert assert_solves(Cvxpy, problem, weights).theta[0, -1] == pytest.approx(1)


@every_loss
def test_a_small_fit_is_one_call(loss, calls):
    slopes(*single(loss))
    assert len(calls) == 1


@every_loss
def test_degenerate_data(loss):
    problem, weights = unpenalised(loss)
    Z, truth = problem.design.Z, np.arange(6.0)
    perfect = slopes(with_data(problem, y=Z[:, 1:] @ truth), weights)
    np.testing.assert_allclose(perfect, truth, atol=1e-7)
    problem, weights = single(loss)
    np.testing.assert_allclose(slopes(with_data(problem, y=np.zeros(40)), weights), 0, atol=1e-7)
    assert not slopes(problem, weights._replace(l1=np.full_like(weights.l1, np.inf))).any()
    assert not slopes(*single(loss, n=1, p=1)).any()


@pytest.mark.parametrize("loss", [Square(), Check((0.31,)), Huber(0.8)])
def test_dependent_and_nearly_dependent_columns(loss):
    problem, weights = unpenalised(loss)
    Z, least = problem.design.Z, minimum(problem, weights)
    Z[:, 1] = Z[:, 6] + 1e-10 * Z[:, 1]
    # The slopes are of size 1e10, so the residuals have only six digits.
    found = problem.objective(Cvxpy(problem).solve(weights).theta, weights)[0]
    assert found == pytest.approx(least, rel=1e-4)
    Z[:, 1], Z[:, 2] = Z[:, 6], 0
    problem.region.lower[2] = -1
    assert assert_solves(Cvxpy, problem, weights).theta[0, 2] == 0


@pytest.mark.parametrize("loss", [Square(), Check((0.31,))])
def test_tiny_residuals_are_resolved(loss):
    problem, weights = unpenalised(loss)
    design = problem.design
    found = slopes(with_data(problem, y=design.Z[:, 1] + 1e-7 * design.y), weights)
    np.testing.assert_allclose((found - np.eye(6)[0]) * 1e7, slopes(problem, weights), atol=1e-6)


@pytest.mark.parametrize("solver", [Cvxpy, BACK_ENDS["osqp"], BACK_ENDS["highs"]])
@pytest.mark.parametrize("loss", [Square(), Check((0.5,))])
def test_infeasible_and_unbounded_problems_say_so(solver, loss):
    problem, weights = unpenalised(loss)
    problem.design.Z[:, 1] = 0
    with pytest.raises(SolveError, match="unbounded"):
        solver(problem).solve(weights._replace(linear=np.eye(7)[1:2]))
    problem.region.upper[1:], problem.region.equality = 0, SUM_TO_ONE
    with pytest.raises(SolveError, match="constraints are infeasible"):
        solver(replace(problem)).solve(weights)


@pytest.mark.parametrize("solver", [Cvxpy, BACK_ENDS["highs"]])
def test_an_unconstrained_problem_is_never_called_infeasible(solver):
    problem, weights = single(Custom(lambda r: cp.maximum(0.31 * r, -0.69 * r)))
    try:
        theta = solver(problem).solve(weights).theta
    except SolveError as error:
        assert solver is not Cvxpy and "infeasible" not in str(error)
    else:
        np.testing.assert_allclose(theta[0, 1:], slopes(*single(Check((0.31,)))), atol=1e-7)


def test_what_is_not_convex_is_a_value_error():
    with pytest.raises(ValueError, match="not convex"):
        slopes(*single(Custom(lambda r: -cp.abs(r))))
    problem, weights = single(Square())
    problem.region.functions = (lambda coef: [cp.norm(coef) >= 1],)
    with pytest.raises(ValueError, match="constraints is not convex"):
        slopes(problem, weights)


def test_members_may_differ_in_their_rows():
    problem, weights = draw(2, Square())
    rows = np.stack([np.roll(weights.rows[0], shift) for shift in range(3)])
    assert_solves(Cvxpy, problem, weights._replace(rows=rows), start=np.full((3, 7), 1e9))


def test_threads_agree_with_a_serial_run():
    cases = [single(loss, seed) for loss in LOSSES.values() for seed in range(3)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda case: slopes(*case), cases))
    np.testing.assert_allclose(found, [slopes(*case) for case in cases], atol=1e-9)
