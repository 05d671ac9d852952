"""Inference against closed forms, its invariances, and a short form of the coverage study."""

import pickle
import shutil
import subprocess
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, sparse

import convexreg as cr
from benchmarks import coverage, literature
from tests.samples import Cauchy, LogCosh, base, differences

X, Y, _ = base(0, n=80)
A = np.c_[np.ones(80), X]
OLS = cr.Model(cr.Squared())
LASSO = cr.Model(cr.Squared(), cr.L1(), standardize=True)


def errors(model, X=X, y=Y, **options):
    return cr.infer(model, X, y, **options).table["std_error"].to_numpy()


def test_generalised_least_squares():
    V = linalg.toeplitz(0.6 ** np.arange(80))
    precision = np.linalg.inv(V)
    cov = np.linalg.inv(A.T @ precision @ A)
    r = Y - A @ cov @ A.T @ precision @ Y
    found = cr.infer(cr.Model(cr.Squared(V)), X, Y, cov_type="classical").cov
    assert_allclose(found, cov * (r @ precision @ r) / 75)


def test_a_prior_has_theil_and_goldbergers_covariance():
    R, C = np.array([[0, 1.0, 1, 0, 0], [0, 0, 0, 2, 0]]), np.array([[0.02, 0.01], [0.01, 0.05]])
    result = cr.infer(
        OLS.replace(penalty=cr.Prior(R[:, 1:], [1, 0], C)), X, Y, cov_type="classical"
    )
    variance = np.linalg.lstsq(A, Y)[1] / 75
    assert_allclose(result.cov, np.linalg.inv(A.T @ A / variance + R.T @ np.linalg.solve(C, R)))


@pytest.mark.parametrize("cov_type", ["HC3", "classical"])
def test_equalities_are_a_change_of_variables(cov_type):
    tied = OLS.replace(constraints=[cr.Equality([[1, 1, 0, 0], [0, 0, 0, 3]], [1, 0])])
    found = cr.infer(tied, X, Y, cov_type=cov_type).table
    free = errors(OLS, np.c_[X[:, 0] - X[:, 1], X[:, 2]], Y - X[:, 1], cov_type=cov_type)
    assert_allclose(found["std_error"], [*free[[0, 1, 1, 2]], 0])
    assert np.isnan(found["p_value"].iloc[-1])


def numerical_sandwich(losses, point, step=1e-4):
    """From a function that gives each row's loss, by differences."""
    moves = step * np.eye(len(point))

    def scores(at):
        return np.array([losses(at + move) - losses(at - move) for move in moves]).T / (2 * step)

    hessian = [(scores(point + move) - scores(point - move)).sum(0) / (2 * step) for move in moves]
    influences = scores(point) @ np.linalg.inv(hessian)
    return influences.T @ influences


COLUMN_COV = 0.1 * linalg.toeplitz([1, 0.5, 0, 0])


@pytest.mark.parametrize(
    ("loss", "value"),
    [
        (LogCosh(), lambda r, b: np.log(np.cosh(r))),
        (cr.Expectile(0.8), lambda r, b: np.abs(0.8 - (r < 0)) * r**2),
        (cr.SmoothedQuantile(0.3, 0.4), lambda r, b: 0.3 * r + 0.4 * np.logaddexp(0, -r / 0.4)),
        (cr.SquareRoot(), lambda r, b: r**2),
        (cr.Power(3), lambda r, b: np.abs(r) ** 3),
        (Cauchy(), lambda r, b: np.log1p(r**2)),
        (cr.ExpSquared(5.0), lambda r, b: -np.exp(-(r**2) / 5)),
        (cr.MinimumDistance(2.5), lambda r, b: -np.exp(-(r**2) / 5)),
        (
            cr.ErrorsInVariables([0.2, 0, 0.1, 0], 2),
            lambda r, b: r**2 / (2 + b**2 @ [0.2, 0, 0.1, 0]),
        ),
        (cr.ErrorsInVariables(column_cov=COLUMN_COV), lambda r, b: r**2 / (1 + b @ COLUMN_COV @ b)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_the_sandwich_matches_differences_of_the_loss(loss, value):
    result = cr.infer(cr.Model(loss), X, Y, cov_type="HC0")
    truth = numerical_sandwich(lambda t: value(Y - A @ t, t[1:]), result.estimates)
    assert_allclose(result.cov, truth, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize(
    ("loss", "efficiency"),
    [
        (cr.Rank(), 3 / np.pi),
        (cr.CompositeQuantile(9), 0.935),
        (cr.Power(1), 2 / np.pi),
        (cr.Power(1.25), 0.8365),
        # For the slope sign(r) beyond ε: (2 φ(ε))² / (2 Φ(−ε)).
        (cr.EpsilonInsensitive(0.5), 0.8035),
        (cr.SScale(), 0.287),
        (cr.DensityPower(0.5), 2**1.5 / 1.5**3),
    ],
    ids=repr,
)
def test_errors_reach_the_known_efficiency_under_normal_noise(loss, efficiency):
    X, y, _ = base(1, n=40_000, p=2)
    model = cr.Model(loss, cr.L1(1e-9))
    found = errors(model, X, y, start=[2, -1])[-2:] * 200
    assert_allclose(found, efficiency**-0.5, rtol=0.08)


def test_a_users_power_below_two_has_its_built_in_twins_errors():
    class Typed(cr.ConvexLoss):
        def expression(self, residual):
            return cp.power(cp.abs(residual), 1.25)

    assert_allclose(errors(cr.Model(Typed())), errors(cr.Model(cr.Power(1.25))), rtol=1e-3)


def test_total_least_squares_has_fullers_variance():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=20_000), 0.7 * rng.normal(size=(2, 20_000))
    model = cr.Model(cr.ErrorsInVariables())
    found = errors(model, (x + noise[0])[:, None], 2 * x + noise[1], cov_type="classical")[1]
    assert found == pytest.approx(np.sqrt((5 * 0.49 + 0.49**2) / 20_000), rel=0.03)


def test_one_step_is_least_squares_where_the_columns_are_few():
    result = cr.infer(LASSO, X, Y, alphas=[0.4])
    assert result.fit.selected == ["x0", "x1"]
    assert_allclose(result.table["coef"], np.linalg.lstsq(A, Y)[0])


def test_the_oracle_and_the_split_use_the_selected_columns():
    scad = cr.Model(cr.Squared(), cr.SCAD(0.2))
    oracle = cr.infer(scad, X, Y, method="oracle")
    assert_allclose(oracle.table[:3], cr.infer(OLS, X[:, :2], Y).table, rtol=1e-5)
    assert oracle.table["std_error"][3:].isna().all()
    assert_allclose(oracle.predict(X), cr.infer(OLS, X[:, :2], Y).predict(X[:, :2]), rtol=1e-5)
    split = cr.infer(scad.with_params(penalty__alpha=0.4), X, Y, method="split")
    rows = np.random.default_rng([0, 0]).permutation(80)[40:]
    assert_allclose(split.table[:3], cr.infer(OLS, X[rows, :2], Y[rows]).table, rtol=1e-6)


def test_wnexps_oracle_covariance_is_the_weighted_sandwich_on_its_positive_columns():
    result = cr.infer(cr.methods.wnexp(), X, Y + X[:, 1], method="oracle", cov_type="HC0")
    fit, used = result.fit, np.append(True, result.fit.coef > 0)
    r, gamma = fit.residuals, fit.model.loss.gamma
    kernel = fit.model.row_weights * np.exp(-(r**2) / gamma)
    hessian = A[:, used].T * (kernel * (1 - 2 * r**2 / gamma)) @ A[:, used]
    influences = (kernel * r)[:, None] * A[:, used] @ np.linalg.inv(hessian)
    assert not used.all()
    assert_allclose(result.cov.loc[used, used], influences.T @ influences, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "p"),
    [
        (OLS, 4),
        (cr.Model(cr.Tukey()), 4),
        (cr.Model(cr.Rank()), 4),
        (cr.methods.quantile_lasso(tau=0.3), 4),
        (cr.methods.huber_lasso(), 4),
        (LASSO, 70),
    ],
    ids=repr,
)
@settings(max_examples=3, deadline=None, derandomize=True, database=None)
@given(factors=st.lists(st.sampled_from([-1e6, -1.0, 1e-5, 3.0]), min_size=4, max_size=4))
def test_an_interval_follows_its_columns_sign_and_units(model, p, factors):
    X, y, _ = base(2, n=61, p=p)
    X[:, 1:] += X[:, :-1]
    factors = np.append(factors, np.ones(p - 4))
    plain, moved = (cr.infer(model, each, y).table[1:] for each in (X, X * factors + factors))
    ends = np.sort(moved[["lower", "upper"]].to_numpy() * factors[:, None])
    assert_allclose(ends, plain[["lower", "upper"]], atol=1e-5)
    assert_allclose(moved["p_value"], plain["p_value"], atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"groups": np.arange(80) // 4}, {"cov_type": "classical"}])
def test_zero_weights_and_sparse_storage_change_nothing(options):
    kept = np.arange(80) >= 12
    fewer = {key: value[kept] if key == "groups" else value for key, value in options.items()}
    found = cr.infer(LASSO, sparse.csr_array(X), Y, sample_weight=3.0 * kept, **options)
    assert_allclose(found.table, cr.infer(LASSO, X[kept], Y[kept], **fewer).table, atol=1e-9)


@pytest.mark.parametrize("model", [OLS, cr.Model(cr.Huber(2.0), cr.L1(1e-4))], ids=repr)
def test_a_level_with_one_row_takes_the_others_variance(model):
    alone = np.c_[X, np.arange(80) == 0]
    classical = errors(model, alone, cov_type="classical")[-1]
    assert errors(model, alone)[-1] == pytest.approx(classical, rel=0.05)


def test_columns_that_the_data_cannot_tell_have_no_interval():
    wide, y, _ = base(3, n=50, p=60)
    wide[:, 10], wide[:, 20] = wide[:, 11], 7
    result = cr.infer(LASSO.with_params(penalty__weights={30: np.inf}), wide, y)
    assert result.table.index[result.table["lower"].isna()].tolist() == ["x10", "x11", "x20", "x30"]
    found = result.contrast([{"x0": 1}, {"x0": 1, "x10": 1}])["std_error"]
    assert_allclose(found, [result.table.loc["x0", "std_error"], np.nan])


@pytest.mark.parametrize("loss", [cr.Squared(), cr.Huber(1.0)], ids=repr)
def test_dependent_columns_under_a_penalty_cost_the_others_nothing(loss):
    plain = X * [1, 1e4, 1, 1e-3] + [0, 1e5, 7, 0]
    more = np.c_[plain, plain[:, 1] - 3e3 * plain[:, 2]]
    model = cr.Model(loss, cr.Ridge(0.01), standardize=True)
    found, truth = cr.infer(model, more, Y), cr.infer(model, plain, Y)
    assert found.table.index[found.table["coef"].isna()].tolist() == ["x1", "x2", "x4"]
    assert "3 have no estimate" in repr(found)
    assert_allclose(found.table.iloc[[0, 1, 4]], truth.table.iloc[[0, 1, 4]], rtol=1e-6)
    assert_allclose(found.predict(more), truth.predict(plain), rtol=1e-6)
    assert_allclose(found.contrast({"x1": 1, "x4": 1}), truth.contrast({"x1": 1}), rtol=1e-6)
    assert found.predict(more[:1] + 1).isna().all(axis=None)
    assert len(cr.plots.intervals(found).get_yticks()) == 5


def test_the_ways_to_write_contrasts():
    result = cr.infer(OLS, pd.DataFrame(X, columns=list("abcd")), Y)
    truth = np.sqrt([0, 1, -1, 0, 0] @ result.cov.to_numpy() @ [0, 1, -1, 0, 0])
    named = {"b": -1, "a": 1}
    for weights in named, [1, -1, 0, 0], pd.Series(named), pd.DataFrame([named]), {"gap": named}:
        assert_allclose(result.contrast(weights)["std_error"], [truth])
    for weights in {"e": 1}, [1, 2]:
        with pytest.raises(ValueError, match="weights"):
            result.contrast(weights)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (OLS.replace(constraints=[cr.NonNegative()]), {}, r"\['x1'.* on a bound.*bootstrap"),
        (LASSO.replace(constraints=[cr.Inequality([1, 0, 0, 0], 1)]), {}, r"\['x0'\] on a bound"),
        (OLS.replace(constraints=[lambda b: [b[0] <= 1]]), {}, "constraint function"),
        (OLS.replace(penalty=cr.L1(operator=differences(4))), {}, "fuse.*bootstrap"),
        (cr.Model(cr.Trimmed()), {}, "Trimmed.*bootstrap"),
        (OLS.replace(row_weights=cr.Reweighted(cr.Trimmed())), {}, "Reweighted"),
        (cr.Model(literature.Minimax()), {}, "no slope and curvature.*bootstrap"),
        (cr.methods.rewls(), {}, "ExcessTails"),
        (LASSO, {"method": "sandwich"}, "ignores a penalty"),
        (OLS, {"method": "exact"}, "method"),
        (OLS, {"cov_type": "HC9"}, "cov_type"),
        (OLS, {"level": 95}, "level"),
        (OLS, {"groups": np.arange(80) % 9, "cov_type": "HC3"}, "With groups"),
        (OLS, {"groups": np.zeros(80)}, "at least two"),
        (cr.Model(cr.Squared(np.eye(80))), {"groups": np.arange(80) % 9}, "leave out groups"),
        (cr.Model(cr.Rank()), {"cov_type": "HC3"}, "leverage"),
    ],
)
def test_refusals(model, options, cause):
    with pytest.raises(ValueError, match=cause):
        cr.infer(model, X, Y, **options)


@pytest.mark.parametrize(
    ("model", "X", "y", "cause"),
    [
        (OLS, np.c_[X, X[:, 0] - X[:, 2]], Y, r"determine \['x0', 'x2', 'x4'\]"),
        (OLS, X[:5], Y[:5], "too few"),
        (cr.Model(cr.Squared(), cr.Ridge(1.0)), *base(0, 20, 30)[:2], "sparse fit"),
        (cr.Model(cr.Absolute()), X, 1.0 * (Y > 3), "tied"),
        (LASSO, sparse.eye_array(10_000, format="csc"), np.arange(10_000), "at most"),
    ],
)
def test_data_that_allow_no_errors(model, X, y, cause):
    with pytest.raises(ValueError, match=cause):
        cr.infer(model, X, y)


def test_a_bound_that_holds_nothing_changes_nothing():
    assert_allclose(errors(OLS.replace(constraints=[cr.Bounds(-9, 9)])), errors(OLS))
    signed = cr.Model(cr.Squared(), cr.SCAD(0.2), [cr.NonNegative()])
    assert_allclose(errors(signed, method="oracle")[:2], errors(OLS, X[:, :1]), rtol=1e-6)


def test_the_display_names_the_method_and_its_latex_compiles(tmp_path):
    names = [r"[a_b] & $\undefined", "*50% #1 {x", "<b>~^|`", "x\n\ny"]
    result = cr.infer(LASSO, pd.DataFrame(X, columns=names), Y, groups=np.arange(80) // 2)
    result = pickle.loads(pickle.dumps(result))
    for shown in repr(result), result._repr_html_(), result.latex():
        assert "One-step" in shown and "HC1 errors, clustered in 40 groups" in shown
        assert "<b>" not in shown or shown == repr(result)
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    page = rf"\documentclass{{article}}\begin{{document}}{result.latex()}\end{{document}}"
    (tmp_path / "table.tex").write_text(page)
    subprocess.run(["pdflatex", "-halt-on-error", "table"], cwd=tmp_path, check=True, timeout=60)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("lasso, unequal variances", {}),
        ("Huber lasso", {}),
        ("median lasso", {}),
        ("lasso", {"n": 60, "p": 70}),
    ],
)
def test_coverage_in_short(name, shape):
    """Each has 200 intervals, whose coverage has a standard error of about 1.5 points."""
    setting = replace(coverage.settings()[name], options={"n_alphas": 15}, **shape)
    found = coverage.coverage(setting, 40)
    assert found["refused"] == 0
    assert 90 <= found[coverage.HEADS].mean() <= 99


def test_a_redescending_loss_with_few_rows_a_column_is_seldom_refused():
    """In most of these samples the Hessian in all columns is indefinite."""
    assert coverage.coverage(coverage.settings()["MM lasso, 50×20"], 8)["refused"] <= 2


def test_latex_keeps_its_digits():
    result = cr.infer(OLS, X * [1, 1e-9, 1e3, 1], Y)
    coef, lines = result.table["coef"], result.latex().splitlines()
    assert lines[5].startswith(f"{{x0}} & ${coef['x0']:.2f}$") and "{<}0.001" in lines[5]
    assert lines[6].startswith(rf"{{x1}} & ${coef['x1'] / 1e8:.2f} \cdot 10^{{8}}$")
