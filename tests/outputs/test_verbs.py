"""Each verb on several outputs: its labels, its figures and its refusals."""

import pickle

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convexreg as cr
from tests.outputs.samples import TAUS, check_loss, plain, responses, spreading

X, Y = responses(80)
TABLE, FRAME = pd.DataFrame(X, columns=list("abcde")), pd.DataFrame(Y, columns=list("uvw"))
FAN = cr.Quantile([0.25, 0.5, 0.75])


def test_results_are_labelled():
    model = cr.Model(cr.Huber(), cr.L1(1.0, groups="columns"))
    fit = pickle.loads(pickle.dumps(cr.fit(model, TABLE, FRAME)))
    assert fit.outputs.tolist() == ["u", "v", "w"]
    assert fit.summary().loc[("b", "w"), "coef"] == fit.coef[1, 2] == fit.output("w").coef[1]
    assert fit.residuals == pytest.approx(Y - fit.predict(TABLE))
    assert "<th>w</th>" in fit._repr_html_()
    by_formula = cr.fit(model, TABLE.join(FRAME), "u + v + w ~ a + b + c + d + e")
    assert by_formula.summary()["coef"].to_dict() == pytest.approx(fit.summary()["coef"].to_dict())
    shuffled = pd.DataFrame(fit.coef, TABLE.columns, FRAME.columns).iloc[::-1, ::-1]
    for coef in shuffled, fit.summary()["coef"]:
        assert cr.verify(model, TABLE, FRAME, coef).status == "optimal"
    verdict = cr.verify(model, TABLE, FRAME, cr.fit(model.with_params(penalty__alpha=2), X, Y))
    assert verdict.implied_alpha == pytest.approx(2)


def test_one_output_keeps_its_shapes():
    model = cr.Model(cr.Quantile(0.5), cr.L1(0.1, groups="columns"))
    fit = cr.fit(model, X, Y[:, :1])
    assert (fit.coef.shape, fit.outputs, type(fit.intercept)) == ((5,), None, float)
    assert fit.objective == pytest.approx(
        cr.fit(model.replace(penalty=cr.L1(0.1)), X, Y[:, 0]).objective
    )
    assert cr.fit(model.replace(loss=cr.Quantile([0.5])), X, Y[:, 0]).coef.shape == (5, 1)


@pytest.mark.parametrize("penalty", [cr.L1(), cr.SCAD(), cr.ElasticNet()], ids=repr)
def test_an_uncoupled_path_is_that_of_each_level(penalty):
    path = cr.path(cr.Model(FAN, penalty), X, Y[:, 0], n_alphas=6, eps=0.02)
    models = (cr.Model(cr.Quantile(tau), penalty) for tau in FAN.tau)
    alone = [cr.path(model, X, Y[:, 0], alphas=path.alphas) for model in models]
    assert (path.coefs.shape, path.intercepts.shape) == ((6, 5, 3), (6, 3))
    assert path.objectives[1:] == pytest.approx(sum(each.objectives[1:] for each in alone))
    assert not path.coefs[0].any()


@pytest.mark.parametrize("penalty", [cr.L1(groups="columns"), cr.Nuclear()], ids=repr)
def test_a_grid_starts_where_the_matrix_leaves_zero(penalty):
    path = cr.path(cr.Model(cr.Squared(), penalty), X, Y, n_alphas=2, eps=0.999)
    gradient = (X - X.mean(axis=0)).T @ Y / 80
    top = (
        np.linalg.norm(gradient, axis=1).max() / 3**0.5
        if penalty.groups
        else np.linalg.norm(gradient, 2)
    )
    assert path.alphas[0] == pytest.approx(top)
    assert path.coefs.any(axis=(1, 2)).tolist() == [False, True]


def test_the_degrees_of_freedom_of_a_reduced_rank_are_the_trace_of_the_jacobian():
    model, rows, some = cr.Model(cr.Squared(), cr.Nuclear(3.0)), X[:8, :3], Y[:8, :2]
    fitted, trace = cr.fit(model, rows, some).predict(rows), 0.0
    for place in np.ndindex(some.shape):
        moved = some.copy()
        moved[place] += 1e-3
        trace += (cr.fit(model, rows, moved).predict(rows) - fitted)[place] / 1e-3
    tuning = cr.tune(model, rows, some, alphas=[3.0], criterion="aic")
    assert tuning.df[0] == pytest.approx(trace - 2, abs=1e-2)


@pytest.mark.parametrize("criterion", ["qbic", "bic", "cp", "cv"])
def test_a_criterion_adds_up_over_uncoupled_responses(criterion):
    model, options = (
        cr.Model(cr.Squared(), cr.Ridge()),
        {"alphas": [3, 0.1], "criterion": criterion},
    )
    alone = [cr.tune(model, X[:, :2], y, **options) for y in Y.T]
    tuning = cr.tune(model, X[:, :2], Y, **options)
    assert tuning.scores == pytest.approx(sum(each.scores for each in alone))


@pytest.mark.parametrize(
    "model",
    [
        cr.Model(cr.Huber(), cr.SCAD(groups="columns"), standardize=True),
        cr.Model(cr.Squared(), cr.L1(weights=cr.Adaptive(), groups="columns"), standardize=True),
        cr.Model(FAN, cr.L1(weights=cr.Adaptive()), [cr.NonCrossing()]),
    ],
    ids=repr,
)
def test_tuning_finds_the_columns_in_any_units(model):
    y = Y[:, 0] if model.constraints else Y
    first, second = (cr.tune(model, X, factor * y, n_alphas=12).best for factor in (1, 1000))
    assert first.selected == ["x0", "x1"]
    assert second.coef == pytest.approx(1000 * first.coef, rel=1e-4)
    assert cr.fit(first.model, X, y).objective == pytest.approx(first.objective)


def test_inference_has_the_covariance_between_outputs():
    result = cr.infer(cr.Model(cr.Squared()), TABLE, FRAME, cov_type="HC0")
    Z = np.column_stack([np.ones(80), X])
    scores = np.einsum("ji,ik->ijk", np.linalg.pinv(Z), result.fit.residuals).reshape(80, -1)
    assert result.cov.to_numpy() == pytest.approx(scores.T @ scores)
    change = result.contrast({("a", "u"): 1, ("a", "v"): -1})
    assert change["std_error"][0] == pytest.approx(np.linalg.norm(scores[:, 3] - scores[:, 4]))
    assert result.predict(TABLE[:2])["mean"].to_numpy() == pytest.approx(
        result.fit.predict(X[:2]).ravel()
    )
    fan = cr.infer(cr.Model(FAN, cr.L1(0.05)), TABLE, Y[:, 0]).table
    alone = cr.infer(cr.Model(cr.Quantile(0.75), cr.L1(0.05)), TABLE, Y[:, 0]).table
    assert fan.xs(0.75, level="level").to_numpy() == pytest.approx(alone.to_numpy())


def test_an_estimator_scores_a_fan_by_its_own_loss():
    estimator = cr.Regressor(cr.Model(FAN)).fit(X, Y[:, 0])
    fits = [
        [cr.fit(cr.Model(cr.Quantile(tau)), rows, Y[:, 0]).loss for tau in FAN.tau]
        for rows in (X, 0 * X)
    ]
    assert estimator.coef_.shape == (3, 5)
    assert estimator.score(X, Y[:, 0]) == pytest.approx(1 - np.divide(*fits).mean(), abs=1e-3)
    for term in FAN, cr.Expectile([0.2, 0.4]), cr.Multinomial(), cr.Nuclear(1.0):
        cr.check_term(term)


def test_resampling():
    model = cr.Model(cr.Squared(), cr.L1(0.2))
    both, one = (cr.bootstrap(model, TABLE, y, n_resamples=5) for y in (FRAME, FRAME["v"]))
    assert both.summary().xs("v", level=1).to_numpy() == pytest.approx(one.summary().to_numpy())
    assert both.plot().get_yticklabels()[1].get_text() == "a [v]"
    grouped = cr.Model(cr.Squared(), cr.L1(groups="columns"), standardize=True)
    assert cr.stability(grouped, TABLE, FRAME, size=2, n_pairs=3).selected == ["a", "b"]
    plt.close("all")


def test_plots_show_the_fit():
    fit = cr.fit(cr.Model(cr.Quantile([0.9, 0.1, 0.5])), TABLE, Y[:, 0])
    lowest = cr.plots.fan(fit, TABLE, Y[:, 0], along="b").lines[0]
    at_end = fit.predict(TABLE.assign(b=X[:, 1].max())).mean(axis=0)
    assert lowest.get_ydata()[-1] == pytest.approx(at_end[1])
    highest = cr.plots.levels(fit, standardize=False).lines[-1]
    assert highest.get_ydata() == pytest.approx(fit.coef[fit.coef[:, 0].argmax(), [1, 2, 0]])
    assert len(fit.plot().get_legend().get_texts()) == 3
    tuning = cr.tune(cr.Model(cr.Squared(), cr.L1()), TABLE, FRAME, n_alphas=5)
    assert "a [u]" in {text.get_text() for text in cr.plots.path(tuning).texts}
    plt.close("all")


def test_verify_says_where_quantiles_cross():
    rows, y = spreading()
    free = cr.fit(cr.Model(cr.Quantile(TAUS)), rows, y)
    ordered = free.model.replace(constraints=[cr.NonCrossing()])
    assert "The quantiles cross" in repr(cr.verify(ordered, rows, y, free))
    best = cr.fit(ordered, rows, y)
    assert cr.verify(ordered, rows, y, best.coef).status == "optimal"
    assert cr.formulate(ordered, rows, y).solve() == pytest.approx(best.objective)
    assert (cr.explain(free.model, rows, y).are_apart, cr.explain(ordered, rows, y).are_apart) == (
        True,
        False,
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10_000))
def test_ordered_quantiles_on_hard_data(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(3, 60), rng.integers(1, 6)
    rows = rng.normal(size=(n, p)).round(rng.choice([0, 9]))
    rows[:, -1] = rows[:, 0] if rng.random() < 0.2 else rows[:, -1]
    y = (rows[:, 0] + rng.standard_t(2, n)).round(rng.choice([0, 9]))
    taus, alpha = rng.permutation(TAUS)[: rng.integers(2, 6)], rng.choice([0, 0.02])
    at, lower = 3 * rng.normal(size=(4, p)) if rng.random() < 0.3 else rows, rng.choice([-9, 0])
    steps = np.diff(np.eye(len(taus))[np.argsort(taus)], axis=0)
    least, _ = plain(
        rows,
        y,
        len(taus),
        lambda residual, coef: check_loss(residual, taus) + alpha * cp.sum(cp.abs(coef)),
        lambda coef, b, _: [(at @ coef + b[None, :]) @ steps.T >= 0, coef >= lower],
    )
    model = cr.Model(cr.Quantile(taus), cr.L1(alpha), [cr.NonCrossing(at), cr.Bounds(lower)])
    for solver in "auto", "simplex":
        fit = cr.fit(model, rows, y, solver=solver)
        assert (fit.status, fit.objective) == ("optimal", pytest.approx(least, abs=1e-7))
        assert (fit.predict(at) @ steps.T).min() > -1e-8


def fitting(*terms, y=Y, **options):
    return lambda: cr.fit(cr.Model(*terms), X, y, **options)


LASSO = cr.Model(cr.Squared(), cr.L1(0.1))
REFUSALS = {
    "the level 0.5 more than once": lambda: cr.Quantile([0.1, 0.5, 0.5]),
    "strictly between 0 and 1": lambda: cr.Quantile([0.5, 1]),
    "several levels, and y has several columns": fitting(FAN),
    "Rank does not apply": fitting(cr.Rank()),
    "CompositeQuantile does not apply": fitting(cr.CompositeQuantile()),
    "SquareRoot does not apply": fitting(cr.SquareRoot()),
    "MedianSquare does not apply": fitting(cr.MedianSquare()),
    "ErrorsInVariables does not apply": fitting(cr.ErrorsInVariables(0.1, 1.0)),
    "AtMost does not apply": fitting(cr.Squared(), cr.AtMost(2)),
    "algorithm='lqa' does not apply": fitting(cr.Squared(), cr.SCAD(0.1), algorithm="lqa"),
    "NonCrossing needs a loss with a list": fitting(cr.Squared(), None, [cr.NonCrossing()]),
    "NonCrossing needs a loss": fitting(cr.Absolute(), None, [cr.NonCrossing()], y=Y[:, 0]),
    "NonCrossing: rows: X has 2": fitting(FAN, None, [cr.NonCrossing(X[:, :2])], y=Y[:, 0]),
    r"weights has shape \(3, 5\)": fitting(cr.Squared(), cr.L1(1, weights=np.ones((3, 5)))),
    "operator has 4 columns": fitting(cr.Squared(), cr.L1(1, operator=np.eye(4))),
    "could act on the 5 columns": fitting(cr.Squared(), cr.L1(1, operator=np.eye(5)), y=X),
    "b has shape": fitting(cr.Squared(), None, [cr.Equality(np.ones((2, 5)), np.ones((3, 2)))]),
    "a value for each output": fitting(cr.Huber(cr.PerOutput([1, 2]))),
    "offset has shape": fitting(cr.Squared(), offset=Y[:, :2]),
    "y has shape": fitting(cr.Squared(), y=Y.T),
    "more than one column 'u'": fitting(cr.Squared(), y=FRAME[["u", "u"]]),
    "pass coef_.T": lambda: cr.verify(LASSO, X, Y, np.zeros((3, 5))),
    r"coef has shape \(5,\)": lambda: cr.objective(LASSO, X, Y, np.zeros(5)),
    "breakpoints": lambda: cr.path(LASSO.replace(loss=FAN), X, Y[:, 0], alphas="breakpoints"),
    "as many levels": lambda: cr.tune(LASSO.replace(loss=FAN), X, Y[:, 0], scoring="r2"),
    "does not apply to a model with several": lambda: cr.source(LASSO, X, Y, form="augmented"),
    "Draw one at a time": lambda: cr.plots.shape(FAN),
    "one output": lambda: cr.diagnostics.influence_function(LASSO, X, Y),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(ValueError, match=message):
        REFUSALS[message]()
