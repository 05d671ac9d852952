"""The varying-coefficient estimator against known functions, plain CVXPY and its invariances."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.interpolate import BSpline
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import convexreg as cr
from problems.varying import case_study, formulation, simulation
from tests.samples import Cauchy, LogCosh

TRUTH = ["varying", "constant", "zero"]
POINTS = np.linspace(0.1, 0.9, 5)


def draw(seed=0, n=150, noise=0.3):
    """The index is the second column. The functions are cubics, which the splines hold exactly."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal([1, 0, -2], size=(n, 3)), columns=["a", "b", "c"])
    X.insert(1, "u", rng.uniform(size=n))
    y = 1 + X.u**2 + 12 * X.u * (1 - X.u) * X.a - 1.5 * X.b + noise * rng.standard_t(3, n)
    return X, y, rng


def functions(u):
    return np.column_stack([12 * u * (1 - u), np.full(len(u), -1.5), 0 * u])


def quick(loss=None, index="u", **options):
    options = {"alphas": [0.5, 0.3, 0.1]} | options
    return cr.VaryingCoefficient(index, loss or cr.CompositeQuantile(3), **options)


@pytest.fixture(scope="module")
def fitted():
    return cr.VaryingCoefficient("u").fit(*draw()[:2])


def test_the_default_finds_the_functions_and_predicts_with_them(fitted):
    assert fitted.structure_.tolist() == TRUTH
    assert fitted.covariates_ == ["a", "b", "c"]
    found = fitted.coef_at(POINTS)
    np.testing.assert_allclose(found, functions(POINTS), atol=0.3)
    assert np.ptp(found[:, 1]) == 0 and not found[:, 2].any()
    X = draw(1)[0]
    by_hand = fitted.intercept_at(X.u) + np.vecdot(fitted.coef_at(X.u), X[["a", "b", "c"]].values)
    np.testing.assert_allclose(fitted.predict(X), by_hand, atol=1e-12)
    np.testing.assert_allclose(fitted.fit_.predict(fitted.design(X)), by_hand, atol=1e-12)


def test_the_summary_describes_the_functions_on_the_training_rows(fitted):
    u, summary = draw()[0].u, fitted.summary()
    assert summary["structure"].to_dict() == dict(zip("abc", TRUTH, strict=True))
    np.testing.assert_allclose(summary["mean"], fitted.coef_at(u).mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(summary["sd"], fitted.coef_at(u).std(axis=0), atol=1e-12)
    np.testing.assert_allclose(summary["at 50%"], fitted.coef_at(u.median())[0], atol=0.02)


def test_the_fit_solves_its_own_tangent_program_in_plain_cvxpy(fitted):
    X, y, _ = draw()
    Z = formulation.design(X.u.values, X[["a", "b", "c"]].values, fitted.knots_)
    scale, summary = fitted.model_.penalties[0].scale, fitted.summary()
    sizes = np.array([np.hypot(summary["mean"], summary["sd"]), summary["sd"]])
    sizes *= X[["a", "b", "c"]].std(ddof=0).values / scale
    weights = np.array(list(map(formulation.scad_slope, sizes, fitted.alpha_, strict=False)))
    program = formulation.Program(Z, y.values / scale, 3)
    np.testing.assert_allclose(program.solve(weights), sizes, rtol=1e-4, atol=1e-6)
    ours = fitted.fit_.loss / scale + np.sum(weights * sizes)
    # Clarabel stops a little above the minimum.
    assert -1e-9 < program.problem.value / ours - 1 < 1e-6


def test_the_verbs_take_its_model_and_design():
    X, y, _ = draw(n=60)
    estimator = quick().fit(X, y)
    model, Z, fit = estimator.model_, estimator.design_, estimator.fit_
    assert list(Z.columns[3:6]) == ["u:s4", "a", "a:s1"]
    assert cr.objective(model, Z, y, fit.coef, fit.intercept) == pytest.approx(fit.objective)
    assert cr.formulate(model, Z, y, at=fit).solve("CLARABEL") == pytest.approx(fit.objective)
    assert cr.crosscheck(model, Z, y).agrees
    assert cr.verify(model, Z, y, fit.coef, fit.intercept).status == "stationary"


@pytest.mark.parametrize(
    "loss",
    [cr.Squared(), cr.Quantile(0.75), cr.Huber(), cr.Rank(), cr.Power(1.5), cr.Tukey(), Cauchy()],
    ids=repr,
)
def test_any_loss_finds_the_functions(loss):
    estimator = cr.VaryingCoefficient("u", loss, n_alphas=7).fit(*draw()[:2])
    assert estimator.structure_[:2].tolist() == TRUTH[:2]
    np.testing.assert_allclose(estimator.coef_at(POINTS), functions(POINTS), atol=0.4)


def test_a_users_convex_loss_and_another_penalty():
    estimator = quick(LogCosh(), penalty=cr.MCP(), alphas=[0.5]).fit(*draw(n=80)[:2])
    assert estimator.alpha_ == (0.5, 0.5)
    assert estimator.structure_.tolist() == TRUTH


def test_a_weight_of_zero_frees_a_function_and_infinity_removes_it():
    estimator = quick(penalty=cr.SCAD(weights={"c": 0, "b": np.inf})).fit(*draw()[:2])
    assert estimator.structure_.tolist() == ["varying", "zero", "varying"]


@pytest.mark.parametrize("loss", [cr.CompositeQuantile(3), cr.Squared()], ids=repr)
def test_units_and_the_order_of_the_rows_change_nothing(loss):
    X, y, rng = draw(2, noise=1.0)
    units, order = np.array([1e-6, -3e4, 7.0, 1e9]), rng.permutation(len(y))
    moved = (X.add([50, 100, -3, 8]) * units).iloc[order]
    first = cr.VaryingCoefficient("u", loss, n_alphas=5).fit(X, y)
    second = clone(first).fit(moved, (1e5 * y - 4e7).iloc[order])
    assert second.structure_.tolist() == first.structure_.tolist()
    assert second.alpha_ == pytest.approx(first.alpha_)
    back = second.coef_at((POINTS + 100) * units[1]) * units[[0, 2, 3]] / 1e5
    np.testing.assert_allclose(back, first.coef_at(POINTS), atol=1e-6)


def test_rows_of_no_weight_affect_nothing_and_integers_repeat_rows():
    X, y, rng = draw(3)
    weights = rng.integers(0, 3, len(y))
    kept, repeated = weights > 0, np.repeat(np.arange(len(y)), weights)
    spoiled = X.copy()
    spoiled[~kept] = 1e6
    options = {"loss": cr.Squared(), "penalty": cr.SCAD(0.5, scale=0.4), "alphas": None}
    weighted = quick(**options).fit(spoiled, y, weights)
    for twin in (
        quick(**options).fit(X[kept], y[kept], 5.0 * weights[kept]),
        quick(**options).fit(X.iloc[repeated], y.iloc[repeated]),
    ):
        pd.testing.assert_frame_equal(weighted.summary(), twin.summary(), atol=1e-6)


def test_a_huge_effect_does_not_hide_a_modest_one():
    X, y, _ = draw()
    assert quick(cr.Squared(), alphas=None).fit(X, y + 1e5 * X.u * X.a).structure_.tolist() == TRUTH


def test_least_squares_selects_nothing_from_noise_that_outliers_dominate():
    X, _, rng = draw(n=300)
    y = rng.normal(size=300) * np.where(np.arange(300) < 75, 1e3, 1)
    assert set(quick(cr.Squared(), alphas=None).fit(X, y).structure_) == {"zero"}


def test_an_outlier_counts_by_its_sign():
    X, y, _ = draw()
    near, far = (quick().fit(X, y.where(y.index != 0, size)) for size in (1e2, 1e12))
    assert far.structure_.tolist() == TRUTH
    np.testing.assert_allclose(far.coef_at(POINTS), near.coef_at(POINTS), atol=0.05)


@pytest.mark.parametrize("loss", [cr.CompositeQuantile(3), cr.Squared()], ids=repr)
def test_data_without_noise_and_a_constant_response(loss):
    X, y, _ = draw(n=60, noise=0)
    exact, flat = quick(loss).fit(X, y), quick(loss).fit(X, np.full(60, 4.2))
    np.testing.assert_allclose(exact.coef_at(POINTS), functions(POINTS), atol=1e-7)
    assert exact.structure_.tolist() == TRUTH
    assert set(flat.structure_) == {"zero"}
    np.testing.assert_allclose(flat.predict(X), 4.2)


def test_beyond_the_range_functions_keep_their_end_values(fitted):
    np.testing.assert_array_equal(fitted.coef_at([-5, 9]), fitted.coef_at(fitted.index_range_))


def test_knots_degree_and_a_tied_index():
    X, y, _ = draw()
    assert quick(degree=1, knots=[0.7, 0.2]).fit(X, y).design_.shape[1] == 4 * 4 - 1
    X["u"] = np.clip(np.round(10 * X.u), 5, None)
    estimator = quick().fit(X, y)
    splines = estimator.design_.filter(like="u:").values
    np.testing.assert_allclose(splines.T @ splines / len(y), np.eye(4), atol=1e-10)


def test_cross_validation():
    X, y, _ = draw()
    estimator = quick(cr.Squared(), cv=GroupKFold(3)).fit(X, y, groups=np.arange(len(y)) // 10)
    assert estimator.tuning_.fold_scores.shape == (3, 9)
    np.testing.assert_allclose(estimator.coef_at(POINTS), functions(POINTS), atol=0.4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda X: X.values.tolist()])
def test_other_forms_of_x(form):
    X, y, _ = draw(n=60)
    plain, other = quick(cr.Squared()).fit(X, y), quick(cr.Squared(), -3).fit(form(X), list(y))
    np.testing.assert_allclose(other.predict(form(X)), plain.predict(X), atol=1e-7)
    assert other.covariates_ == ["x0", "x2", "x3"]


def test_copies_and_grid_search(fitted):
    X, y, _ = draw(n=90)
    for twin in pickle.loads(pickle.dumps(fitted)), copy.deepcopy(fitted):
        np.testing.assert_array_equal(twin.predict(X), fitted.predict(X))
    with pytest.raises(NotFittedError):
        clone(fitted).coef_at(0.5)
    with pytest.raises(ValueError, match="order"):
        fitted.predict(X[["u", "a", "b", "c"]])
    grid = {"loss__tau": [0.02, 0.5], "penalty__alpha": [0.1, 5.0]}
    search = GridSearchCV(quick(cr.Quantile(0.9), alphas=None), grid, cv=2).fit(X, y)
    assert search.best_params_ == {"loss__tau": 0.5, "penalty__alpha": 0.1}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda X: X.assign(u=np.round(3 * X.u)), {}, "4 distinct values"),
        (lambda X: X.assign(c=7 - 2 * X.u), {}, r"\['c'\] repeat the index 'u'"),
        (lambda X: X.assign(b=7.3), {}, r"\['b'\] are constant"),
        (lambda X: X[:20], {"criterion": "bic"}, "too few rows: 20"),
        (lambda X: X[["u"]], {}, "needs a covariate"),
        (lambda X: X.assign(a=np.nan), {}, r"NaN or infinity in \['a'\]"),
        (lambda X: X, {"index": "v"}, "index must be a column"),
        (lambda X: X, {"index": 4}, "from 0 to 3"),
        (lambda X: X, {"knots": [0.5, 2]}, "inside the range"),
        (lambda X: X, {"knots": [0.5 + k * 1e-9 for k in range(6)]}, "between its knots"),
        (lambda X: X, {"degree": 0}, "degree"),
        (lambda X: X, {"penalty": cr.L1(groups=[0, 0, 1])}, "no groups"),
        (lambda X: X, {"loss": cr.ErrorsInVariables(0.1, 1)}, "ErrorsInVariables"),
    ],
)
def test_clear_errors(change, options, message):
    X, y, _ = draw()
    X = change(X)
    with pytest.raises(ValueError, match=message):
        quick(**options).fit(X, y[: len(X)])


def test_the_plot_draws_each_function(fitted):
    panels = fitted.plot()
    assert [ax.get_title() for ax in panels] == ["a: varying", "b: constant", "c: zero"]
    u, drawn = panels[0].lines[-1].get_data()
    np.testing.assert_allclose(drawn, fitted.coef_at(u)[:, 0])
    assert fitted.plot("a", ax=panels[2])[0] is panels[2]
    with pytest.raises(ValueError, match="3 axes"):
        fitted.plot(ax=panels[0])


def test_on_boston_crime_and_rooms_vary():
    structure = cr.VaryingCoefficient("lstat").fit(*case_study.load()).summary()["structure"]
    assert structure["crim"] == structure["rm"] == "varying"


def test_in_the_simulation_the_right_structure_gives_the_oracles_fit():
    scores = simulation.simulate(2, n=300, errors="normal", losses=["least squares"]).values
    right = scores[scores["exactly right"] == 1]
    assert len(right)
    np.testing.assert_allclose(right["RASE"], right["oracle RASE"], rtol=0.05)


def test_rounding_does_not_make_a_zero_function_constant():
    rng = np.random.default_rng(0)
    u, X = rng.uniform(size=150), rng.normal(size=(150, 3))
    y = 4 * u * X[:, 0] - X[:, 1] + rng.standard_t(3, 150) / 2
    data = np.column_stack([X, u]), y, rng.integers(0, 3, 150)
    for solver in "auto", "cvxpy":
        estimator = cr.VaryingCoefficient(3, cr.Squared(), knots=1, alphas=[0.2], solver=solver)
        assert estimator.fit(*data).structure_[2] == "zero"


# The checks' tables have as few as ten rows, which identify nothing more than straight lines.
@parametrize_with_checks([cr.VaryingCoefficient(0, cr.Squared(), degree=1, knots=0, n_alphas=2)])
def test_scikit_learns_checks(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:
        # On 15 distinct rows and 30 covariates SCAD's steps tie, and rounding picks the minimum.
        estimator = clone(estimator).set_params(penalty=cr.L1())
    check(estimator)


def test_the_default_parts_have_parameters_to_set():
    estimator = cr.VaryingCoefficient(0).set_params(loss__taus=3, penalty__a=3.0)
    assert (estimator.loss, estimator.penalty) == (cr.CompositeQuantile(3), cr.SCAD(a=3.0))


def test_the_papers_penalties_are_those_of_the_b_spline_coefficients():
    X, y, _ = draw()
    penalty = cr.L1(0.03, scale=2.0)
    estimator = cr.VaryingCoefficient("u", cr.Squared(), penalty=penalty, norms="coefficients")
    estimator.fit(X, y)
    knots = np.r_[[X.u.min()] * 4, estimator.knots_, [X.u.max()] * 4]
    basis, covariates = BSpline.design_matrix(X.u, knots, 3).toarray(), X[["a", "b", "c"]].values
    spreads, gamma = covariates.std(axis=0), cp.Variable((4, 5))
    columns = np.c_[np.ones(len(y)), (covariates - covariates.mean(axis=0)) / spreads]
    residual = y.values - cp.sum(cp.multiply(columns, basis @ gamma.T), axis=1)
    norms = sum(cp.norm(gamma[j]) + cp.norm(cp.diff(gamma[j])) for j in (1, 2, 3))
    plain = cp.Problem(cp.Minimize(cp.mean(residual**2) / 2 + 0.06 * norms))
    assert plain.solve("CLARABEL") == pytest.approx(estimator.fit_.objective)
    expected = basis @ gamma.value[1:].T / spreads
    np.testing.assert_allclose(estimator.coef_at(X.u), expected, atol=1e-3)
    assert cr.crosscheck(estimator.model_, estimator.design_, y).agrees


def test_the_papers_penalties_find_the_structure_under_weighted_levels():
    loss = cr.WeightedCompositeQuantile(3)
    estimator = cr.VaryingCoefficient("u", loss, norms="coefficients", n_alphas=5)
    assert estimator.fit(*draw()[:2]).structure_.tolist() == TRUTH
