"""Inference, stability selection and the bootstrap under losses of the predictor."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import convexreg as cr
from benchmarks import coverage
from tests.inference.test_infer import numerical_sandwich
from tests.reference import table

RNG = np.random.default_rng(0)
X, OFFSET = RNG.normal(size=(120, 5)), RNG.normal(size=120)
ETA = X[:, 0] - X[:, 1] + OFFSET
LABELS, COUNTS = coverage.classes(RNG, X, ETA), coverage.counts(RNG, X, ETA)
TIMES = coverage.lifetimes(RNG, X, ETA)
FAMILIES = [(cr.Logistic(), LABELS), (cr.Poisson(), COUNTS), (cr.Cox(), TIMES)]
families = pytest.mark.parametrize(("loss", "y"), FAMILIES, ids=["logistic", "poisson", "cox"])


def lasso(loss, alpha=None):
    return cr.Model(loss, cr.L1(alpha), standardize=True)


def test_a_users_loss_has_its_sandwich_and_no_classical_errors():
    class Boosting(cr.GeneralizedLoss):
        codes = (-1, 1)

        def expression(self, y, eta):
            return cp.exp(-cp.multiply(y, eta))

    result, signs = cr.infer(cr.Model(Boosting()), X, LABELS, cov_type="HC0"), 2 * LABELS - 1
    truth = numerical_sandwich(lambda t: np.exp(-signs * (t[0] + X @ t[1:])), result.estimates)
    assert_allclose(result.cov, truth, rtol=1e-4, atol=1e-7)
    with pytest.raises(ValueError, match='no "classical"'):
        cr.infer(cr.Model(Boosting()), X, LABELS, cov_type="classical")


def test_one_step_is_one_of_newtons_from_the_refit():
    result = cr.infer(lasso(cr.Logistic(), 0.08), X, np.where(LABELS, "yes", "no"))
    assert result.fit.selected == ["x0", "x1"]
    assert "Logistic loss for 'yes' against 'no'; classical errors" in repr(result)
    refit, A = cr.fit(cr.Model(cr.Logistic()), X[:, :2], LABELS), np.c_[np.ones(120), X]
    point = np.r_[refit.intercept, refit.coef, 0, 0, 0]
    chances = special.expit(A @ point)
    inverse = np.linalg.inv(A.T * chances * (1 - chances) @ A)
    assert_allclose(result.estimates, point + inverse @ A.T @ (LABELS - chances), atol=1e-6)
    assert_allclose(result.cov, inverse, atol=1e-7)


def test_a_rare_level_without_events_is_not_significant():
    # With 12 events in 120 rows, 15 rows have none about one time in five.
    events, level = np.arange(120) < 12, np.arange(120)[:, None] >= 105
    default, sandwich = (
        cr.infer(lasso(cr.Logistic(), 1.0), level, events, cov_type=kind).table["p_value"]
        for kind in (None, "HC3")
    )
    assert sandwich.iloc[-1] < 0.05 < default.iloc[-1]


def test_separated_classes_have_intervals_only_under_a_penalty():
    found = cr.infer(lasso(cr.Logistic(), 0.05), X, X[:, 0] > 0).table
    assert (found["lower"] > 0).tolist() == [False, True, False, False, False, False]
    with pytest.raises(ValueError, match="no_minimum"), pytest.warns(match="x0"):
        cr.infer(cr.Model(cr.Logistic()), X, X[:, 0] > 0)


def test_a_saturated_table_has_the_errors_of_its_counts():
    result = cr.infer(cr.Model(cr.Poisson()), [[0], [1]], [25, 100], cov_type="classical")
    assert_allclose(result.table["std_error"], np.sqrt([1 / 25, 1 / 25 + 1 / 100]))


@families
def test_an_interval_follows_its_columns_sign_and_units(loss, y):
    factors = np.array([-1e4, 1e-3, -1, 1, 7])
    plain, moved = (cr.infer(lasso(loss), each, y).table[-5:] for each in (X, (X + 3) * factors))
    ends = np.sort(moved[["lower", "upper"]].to_numpy() * factors[:, None])
    assert_allclose(ends, plain[["lower", "upper"]], atol=1e-5)


@families
def test_offsets_go_with_their_rows(loss, y):
    model, seeded = lasso(loss, 0.05), np.random.default_rng
    drawn, half = seeded([0, 0]).integers(120, size=120), seeded([0, 0]).permutation(120)[:60]
    resample, halved = (cr.fit(model, X[k], y[k], offset=OFFSET[k]).coef for k in (drawn, half))
    found = cr.bootstrap(model, X, y, offset=OFFSET, n_resamples=2)
    assert_allclose(found.coefs[0], resample, atol=1e-6)
    found = cr.stability(model, X, y, offset=OFFSET, n_pairs=1)
    assert_array_equal(found.selections[0], halved != 0)


def test_an_offset_under_squares_is_taken_from_y():
    model = lasso(cr.Squared())
    found, truth = (
        cr.infer(model, X, COUNTS, offset=OFFSET),
        cr.infer(model, X, COUNTS - OFFSET),
    )
    assert_allclose(found.table, truth.table)
    assert_allclose(found.predict(X, offset=OFFSET)["upper"], truth.predict(X)["upper"] + OFFSET)


def test_a_survival_formula_with_strata_in_every_resampling_verb():
    rows, formula = table("survival", "veteran"), "Surv(time, status) ~ karno + age + celltype"
    model = cr.Model(cr.Cox(strata=rows["trt"]), cr.L1(groups="terms"), standardize=True)
    stable = cr.stability(model, rows, formula, size=1, n_pairs=4, n_alphas=20)
    assert stable.selected == ["karno"]
    assert cr.bootstrap(model, rows, formula, n_resamples=3, n_alphas=20).frequencies["karno"] == 1
    for method in "one_step", "oracle", "split":
        result = cr.infer(model, rows, formula, method=method, n_alphas=20)
        assert "intercept" not in result.table.index
        assert result.table.loc["karno", "upper"] < 0
    assert_allclose(np.log(result.predict(rows)["mean"]), result.predict(rows, kind="link")["link"])
