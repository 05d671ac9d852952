"""Losses of the predictor against R's fits, plain CVXPY, and the faults that users report."""

import json
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score, make_scorer, roc_auc_score

import convexreg as cr
from benchmarks.optimality.terms import LOSSES
from convexreg import conventions
from convexreg.core.errors import status_only
from tests import reference

#: likelihoods.R writes these.
R_FITS = json.loads(Path(__file__).with_name("likelihoods.json").read_text())

rng = np.random.default_rng(16)
X = rng.normal(size=(60, 5))
ETA, OFFSET, WEIGHTS = X[:, 0] - X[:, 1] / 2, rng.normal(size=60) / 2, rng.uniform(0.5, 2, 60)
LABELS, COUNTS = rng.random(60) < special.expit(ETA), rng.poisson(np.exp(ETA + 1))
TIMES = np.c_[np.ceil(4 * rng.exponential(np.exp(-ETA))), rng.random(60) < 0.7]
RESPONSES = {
    cr.Logistic(): LABELS,
    cr.Hinge(): LABELS,
    cr.Poisson(): COUNTS,
    cr.NegativeBinomial(2): COUNTS,
    cr.Gamma(): COUNTS + 0.5,
    cr.Tweedie(1.5): COUNTS,
    cr.Cox(): TIMES,
}
each_loss = pytest.mark.parametrize(("loss", "y"), RESPONSES.items(), ids=map(repr, RESPONSES))
main_losses = pytest.mark.parametrize(
    ("loss", "y"),
    [(cr.Logistic(), LABELS), (cr.Poisson(), COUNTS), (cr.Cox(), TIMES)],
    ids=["logistic", "poisson", "cox"],
)


def load(name):
    """X, y, the strata and the verbs' keywords of one of R's fits."""
    data = R_FITS[name]["data"]
    frame, options = reference.table(*data["table"]), {}
    y = frame[data["y"]] / frame[data["trials"]] if "trials" in data else frame[data["y"]]
    if column := data.get("trials") or data.get("weights"):
        options["sample_weight"] = frame[column]
    if "exposure" in data:
        options["offset"] = np.log(frame[data["exposure"]])
    return frame[np.ravel(data["x"])], y, frame.get(data.get("strata")), options


def named(peer):
    return pytest.mark.parametrize("name", [name for name in R_FITS if name.split()[0] == peer])


@named("glm")
def test_fits_are_those_of_glm(name):
    (X, y, _, options), case = load(name), R_FITS[name]
    loss = getattr(cr, case["loss"][0])(*case["loss"][1:])
    fit = cr.fit(cr.Model(loss), X, y, **options)
    assert fit.status == "optimal"
    np.testing.assert_allclose([fit.intercept, *fit.coef], case["coef"], rtol=1e-6)
    if "trials" not in case["data"]:
        total = np.sum(options.get("sample_weight", len(y)))
        np.testing.assert_allclose(2 * total * fit.loss, case["deviance"], rtol=1e-10)


@named("coxph")
def test_fits_and_curves_are_those_of_coxph(name):
    (X, y, strata, options), case = load(name), R_FITS[name]
    fit, rows = cr.fit(cr.Model(cr.Cox(case["loss"][1], strata)), X, y, **options), [0, 39]
    np.testing.assert_allclose(fit.coef, case["coef"], rtol=1e-7)
    np.testing.assert_allclose(-len(y) * fit.loss, case["log_likelihood"], rtol=1e-12)
    np.testing.assert_allclose(fit.residuals[:10], case["martingale"], atol=1e-7)
    curves = fit.survival(
        X.iloc[rows],
        case["times"],
        strata=None if strata is None else strata.iloc[rows],
        offset=options["offset"].iloc[rows] if options else None,
    )
    np.testing.assert_allclose(curves.T, case["survival"], rtol=1e-7)


@named("glmnet")
def test_fits_are_those_of_glmnet(name):
    (X, y, _, options), case = load(name), R_FITS[name]
    given = {key.replace(".", "_"): value for key, value in case["glmnet"].items()}
    given["family"] = cr.Gamma() if given["family"] == "Gamma" else given["family"]
    weights, offset = options.get("sample_weight"), options.get("offset")
    model = conventions.glmnet(X, y, given.pop("lambda"), weights=weights, **given)
    fit = cr.fit(model, X, y, offset=offset)
    ours = np.append(fit.intercept, fit.coef)[-len(case["coef"]) :]
    np.testing.assert_allclose(ours, case["coef"], rtol=1e-5)


@pytest.mark.parametrize(
    "name", ["logistic", "hinge", "poisson", "negative binomial", "gamma", "tweedie", "cox"]
)
def test_constrained_group_fits_are_those_of_plain_cvxpy(name):
    stated, n = LOSSES[name], 30
    y, weights = stated.draw(np.random.default_rng(1), ETA[:n]), WEIGHTS[:n] / WEIGHTS[:n].sum()
    coef, intercept = cp.Variable(5), cp.Variable()
    loss = stated.formula(y, X[:n] @ coef + intercept * (name != "cox") + OFFSET[:n], weights)
    total = loss + 0.05 * (cp.norm(coef[:2]) + cp.norm(coef[2:]))
    least = cp.Problem(cp.Minimize(total), [cp.sum(coef) == 1]).solve(cp.CLARABEL)
    penalty = cr.L1(0.05, groups=[0, 0, 1, 1, 1], size_weights=False)
    model = cr.Model(stated.declare(1), penalty, [cr.Equality(np.ones(5), 1)])
    options = {"sample_weight": weights, "offset": OFFSET[:n]}
    fit = cr.fit(model, sparse.csr_array(X[:n]), y, solver="handwritten", **options)
    assert fit.objective == pytest.approx(least, rel=1e-7)
    assert cr.verify(model, X[:n], y, fit, **options).status == "optimal"
    assert (
        cr.verify(model, X[:n], y, np.add(fit.coef, [0.1, -0.1, 0, 0, 0]), **options).status
        == "improvable"
    )


@main_losses
def test_the_printed_program_and_crosscheck_agree(loss, y):
    model, options = cr.Model(loss, cr.L1(0.05)), {"offset": OFFSET, "sample_weight": WEIGHTS}
    program, names = cr.source(model, X, y, **options), {}
    exec(program.text, names)
    coef = names["solve"](**program.arguments)[1]
    np.testing.assert_allclose(coef, cr.fit(model, X, y, **options).coef, atol=1e-3)
    assert cr.crosscheck(model, X, y, **options).agrees


@each_loss
def test_an_offset_moves_only_the_intercept(loss, y):
    model = cr.Model(loss, cr.L1())
    first, second = (cr.tune(model, X, y, offset=OFFSET + c, cv=3, n_alphas=6) for c in (0, 800))
    np.testing.assert_allclose(second.path.alphas, first.path.alphas, rtol=1e-5)
    np.testing.assert_allclose(second.scores, first.scores, rtol=1e-4)
    np.testing.assert_allclose(second.path.objectives, first.path.objectives, rtol=1e-6)
    moved = second.predict(X, offset=OFFSET + 800 * loss.has_intercept, kind="link")
    np.testing.assert_allclose(moved, first.predict(X, offset=OFFSET, kind="link"), atol=1e-4)
    assert first.path.alphas[0] != cr.path(model, X, y, n_alphas=1).alphas[0]


def test_an_offset_under_a_loss_of_the_residuals_is_taken_off_y():
    model = cr.Model(cr.Huber(), cr.L1(0.1))
    fit, plain = cr.fit(model, X, COUNTS, offset=OFFSET), cr.fit(model, X, COUNTS - OFFSET)
    np.testing.assert_allclose(fit.predict(X, offset=OFFSET), plain.predict(X) + OFFSET)
    assert cr.crosscheck(model, X, COUNTS, offset=OFFSET).agrees


@pytest.mark.parametrize("loss", [cr.Logistic(), cr.Hinge()])
def test_labels_of_any_type_give_one_fit(loss):
    model = cr.Model(loss, cr.Ridge(0.1))
    plain = cr.fit(model, X, LABELS)
    for low, high in (0, 1), (-1, 1), (1.0, 2.0), ("no", "yes"):
        y = np.where(LABELS, high, low)
        for held in y, y.tolist(), y[:, None], pd.Series(y, dtype="category"):
            fit = cr.fit(model, X, held)
            np.testing.assert_array_equal(fit.coef, plain.coef)
            assert fit.classes.tolist() == [low, high]
        assert f"positive class {high!r}" in repr(fit)


def test_proportions_with_weights_are_their_trials():
    cells, trials, wins = X[:4, :2], np.array([5, 8, 3, 10]), np.array([1, 8, 2, 4])
    y = np.concatenate([np.arange(n) < k for n, k in zip(trials, wins, strict=True)])
    model = cr.Model(cr.Logistic(), cr.L1(0.01))
    grouped = cr.fit(model, cells, wins / trials, sample_weight=trials)
    single = cr.fit(model, cells.repeat(trials, axis=0), y)
    np.testing.assert_allclose([*grouped.coef, grouped.loss], [*single.coef, single.loss])


FLAG = np.arange(60) < 6
SEPARATED = {
    "wholly": (cr.Logistic(), LABELS + 0.3 * rng.random(60), LABELS),
    "partly": (cr.Logistic(), FLAG, LABELS | FLAG),
    "zero counts": (cr.Poisson(), FLAG, COUNTS * ~FLAG),
    "zero amounts": (cr.Tweedie(1.8), FLAG, COUNTS * ~FLAG),
    "no events": (cr.Cox(), FLAG, np.c_[TIMES[:, 0], TIMES[:, 1] * ~FLAG]),
}


@pytest.mark.parametrize(("loss", "column", "y"), SEPARATED.values(), ids=SEPARATED)
def test_a_free_column_that_separates_is_named(loss, column, y):
    table = pd.DataFrame(X, columns=list("abcde")).assign(leak=1000 * column)
    for penalty in None, cr.L1(0.01, weights={"leak": 0}):
        with pytest.warns(ConvergenceWarning, match="No minimum exists: the column 'leak'"):
            fit = cr.fit(cr.Model(loss, penalty), table, y)
        assert fit.status == "no_minimum"
        assert cr.verify(fit.model, table, y, fit).status != "optimal"
    for model in (
        cr.Model(loss, cr.L1(1e-3), standardize=True),
        cr.Model(loss, cr.Ridge(1e-6), standardize=True),
        cr.Model(loss, constraints=cr.Bounds({"leak": -1e-3}, {"leak": 1e-3})),
    ):
        assert cr.fit(model, table, y).status == "optimal"


def test_a_concave_penalty_does_not_hold_a_separating_column():
    with status_only():
        path = cr.path(cr.Model(cr.Logistic(), cr.MCP()), np.c_[X, LABELS], LABELS, n_alphas=5)
    assert path.statuses[[0, -1]].tolist() == ["stationary", "no_minimum"]


@pytest.mark.parametrize("scale", [1, 1e7])
def test_a_saturated_table_is_fitted_exactly(scale):
    table, y = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 1]], scale * np.array([3, 1, 4000, 17])
    fit = cr.fit(cr.Model(cr.Poisson()), table, y)
    assert (fit.status, fit.solver) == ("optimal", "proximal_newton")
    np.testing.assert_allclose(fit.predict(table), y, rtol=1e-9)
    assert cr.verify(fit.model, table, y, fit).status == "optimal"


def test_columns_in_the_thousands_give_the_rescaled_fit():
    units = np.array([3000, 1e5, 1, 1e-4, 1])
    model = cr.Model(cr.Poisson())
    fit, plain = cr.fit(model, (X + 5) * units, COUNTS), cr.fit(model, X, COUNTS)
    np.testing.assert_allclose(fit.coef * units, plain.coef, rtol=1e-9)


def test_folds_hold_a_rare_class_in_proportion():
    y, model = np.where(np.arange(60) < 3, "rare", "usual"), cr.Model(cr.Logistic(), cr.L1())
    for options in {"criterion": "cv"}, {"cv": 10}, {"scoring": "roc_auc"}:
        assert np.isfinite(cr.tune(model, X, y, n_alphas=4, eps=0.1, **options).fold_scores).all()
    with pytest.raises(ValueError, match="class 'rare'"), pytest.warns(UserWarning):
        cr.tune(model, X, y, n_alphas=4, cv=5, scoring="roc_auc")
    with pytest.raises(ValueError, match="1 row of the class 'rare'"):
        cr.tune(model, X[2:], y[2:], cv=5)
    with pytest.raises(ValueError, match="no row of the class 'rare'"):
        cr.tune(model, X, y, cv=np.arange(60) // 20)


def test_scorers_see_labels_probabilities_and_the_offset():
    y, folds = np.where(LABELS, "yes", "no"), np.arange(60) % 2
    model, options = cr.Model(cr.Logistic(), cr.L1()), {"alphas": [0.02], "cv": folds}
    fit = cr.fit(model.with_params(penalty__alpha=0.02), X[1::2], y[1::2], offset=OFFSET[1::2])
    chance, truth = fit.predict(X[::2], offset=OFFSET[::2]), LABELS[::2]
    deviance = -np.log(np.where(truth, chance, 1 - chance)).mean()
    for scoring, expected in (
        (None, deviance),
        ("neg_log_loss", deviance),
        ("roc_auc", -roc_auc_score(truth, chance)),
        ("f1", -f1_score(truth, chance > 0.5)),
        (make_scorer(f1_score, pos_label="no"), -f1_score(~truth, chance < 0.5)),
    ):
        tuning = cr.tune(model, X, y, offset=OFFSET, scoring=scoring, **options)
        assert tuning.fold_scores[0, 0] == pytest.approx(expected)


def test_criteria_count_the_deviance():
    tuning = cr.tune(cr.Model(cr.Poisson(), cr.L1()), X, COUNTS, criterion="aic", alphas=[0.1])
    assert 60 * tuning.scores[0] == pytest.approx(120 * tuning.best.loss + 2 * tuning.df[0])
    ridge = cr.tune(cr.Model(cr.Poisson(), cr.Ridge()), X, COUNTS, alphas=[0.7])
    curvature = ridge.predict(X) / 60
    centred = X - curvature @ X / curvature.sum()
    spectrum = np.linalg.eigvalsh(centred.T * curvature @ centred)
    assert ridge.df[0] == pytest.approx(np.sum(spectrum / (spectrum + 0.7)))


def test_the_dispersion_of_amounts_is_estimated():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 6))
    tuning = cr.tune(
        cr.Model(cr.Gamma(), cr.SCAD()), X, rng.gamma(4, 1e6 * np.exp(X[:, 0])), n_alphas=20
    )
    assert tuning.dispersion == pytest.approx(1 / 4, rel=0.1)
    assert tuning.best.selected == ["x0"]


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        (cr.Logistic(), COUNTS, "two classes in y, or proportions"),
        (cr.Logistic(), np.ones(60), "only one class"),
        (cr.Logistic(), np.where(FLAG, np.nan, LABELS), "y has missing"),
        (cr.Hinge(), np.resize(list("abc"), 60), "two classes in y"),
        (cr.Poisson(), COUNTS - 1, "needs y to be 0 or more"),
        (cr.Poisson(), 0 * COUNTS, "y is 0 in all rows"),
        (cr.Gamma(), COUNTS, "needs y to be positive"),
        (cr.Tweedie(2), COUNTS, "needs y to be positive"),
        (cr.Cox(), TIMES[:, 0], "two columns in y"),
        (cr.Cox(), TIMES[:, ::-1], "second column of y"),
        (cr.Cox(), TIMES * [1, 0], "y has no event"),
        (cr.Cox(strata=[0, 1]), TIMES, "strata has 2 labels"),
    ],
)
def test_a_y_outside_the_family_is_refused(loss, y, message):
    with pytest.raises(ValueError, match=message):
        cr.fit(cr.Model(loss), X, y)


@pytest.mark.parametrize(
    "call",
    [
        lambda model: cr.fit(model, X, LABELS).outliers,
        lambda model: cr.fit(model, X, LABELS).row_weights,
        lambda model: cr.fit(model, X, LABELS).survival(X),
        lambda model: cr.diagnostics.influence_function(model, X, LABELS),
        lambda model: cr.diagnostics.breakdown(model, X, np.where(LABELS, "a", "b")),
        lambda model: cr.source(model, X, LABELS, form="stacked"),
    ],
)
def test_what_needs_residuals_is_refused_by_name(call):
    with pytest.raises(ValueError, match="Logistic"):
        call(cr.Model(cr.Logistic()))


def test_a_loss_of_the_residuals_is_no_pilot():
    model = cr.Model(cr.Poisson(), cr.L1(0.1, weights=cr.Adaptive(cr.Squared())))
    with pytest.raises(ValueError, match="Squared is a loss of the residuals"):
        cr.fit(model, X, COUNTS)
    own = cr.fit(model.with_params(penalty__weights=cr.Adaptive()), X, COUNTS).model
    np.testing.assert_allclose(
        own.penalty.weights, 1 / abs(cr.fit(cr.Model(cr.Poisson()), X, COUNTS).coef)
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from(["efron", "breslow"]), st.sampled_from([1, 400]))
def test_the_partial_likelihood_is_its_definition_in_any_order(seed, ties, size):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 25)
    X, strata, w = rng.normal(size=(n, 1)), rng.integers(0, 2, n), rng.uniform(0.5, 2, n)
    time, event = rng.integers(0, 5, n), np.append(1, rng.random(n - 1) < 0.7)
    eta, total = size * X[:, 0], 0.0
    for i in np.flatnonzero(event):
        tied = (strata == strata[i]) & (time == time[i]) & (event == 1)
        shares = w / w.mean() * ((strata == strata[i]) & (time >= time[i]))
        shares[tied] *= 1 - (ties == "efron") * tied[:i].sum() / tied.sum()
        total += w[tied].mean() * special.logsumexp(eta[shares > 0], b=shares[shares > 0])
        total -= w[i] * eta[i]
    for rows in np.arange(n), rng.permutation(n):
        model, y = cr.Model(cr.Cox(ties, strata[rows])), np.c_[time, event][rows]
        found = cr.objective(model, X[rows], y, [size], sample_weight=w[rows])
        assert found == pytest.approx(total / w.sum(), abs=1e-10)


def test_a_bounded_loss_ignores_mistyped_rows():
    class BoundedLogistic(cr.NonconvexGeneralizedLoss):
        codes = (-1, 1)

        def expression(self, y, eta):
            margin = cp.multiply(y, eta)
            return cp.logistic(-margin) - cp.logistic(-margin - 3)

    cr.check_term(BoundedLogistic())
    model = cr.Model(BoundedLogistic(), cr.Ridge(0.01))
    spoilt, y = np.vstack([X, [50, 0, 0, 0, 0]]), np.append(LABELS, False)
    fit = cr.fit(model, spoilt, y)
    clean = cr.fit(model.with_params(penalty__alpha=0.01 * 61 / 60), X, LABELS)
    np.testing.assert_allclose(fit.coef, clean.coef, atol=1e-4)
    assert cr.verify(model, spoilt, y, fit).status == "stationary"
    assert cr.crosscheck(model, spoilt, y).agrees


def test_a_study_and_an_estimator_take_a_likelihood():
    def draw(rng):
        y = rng.poisson(np.exp(X[:, 0] + OFFSET))
        return cr.studies.Sample(X, y, [1, 0, 0, 0, 0], offset=OFFSET)

    study = cr.studies.run(draw, {"glm": cr.Model(cr.Poisson())}, replications=1)
    sample = draw(np.random.default_rng([0, 0]))
    fit = cr.fit(cr.Model(cr.Poisson()), X, sample.y, offset=OFFSET)
    assert study.table["mean"][0] == pytest.approx(np.sum((fit.coef - sample.coef) ** 2))
    estimator = cr.Regressor(fit.model).fit(X, sample.y)
    np.testing.assert_allclose(estimator.predict(X), cr.fit(fit.model, X, sample.y).predict(X))


def test_a_fit_with_an_offset_refuses_new_rows_without_one():
    model = cr.Model(cr.Logistic())
    fit, classifier = cr.fit(model, X, LABELS, offset=OFFSET), cr.Classifier(model)
    classifier.fit(X, LABELS, offset=OFFSET)
    for predictor in fit, classifier, cr.infer(model, X, LABELS, offset=OFFSET):
        with pytest.raises(ValueError, match="fitted with an offset"):
            predictor.predict(X)
    link = fit.predict(X, offset=0, kind="link")
    np.testing.assert_allclose(link + OFFSET, fit.linear_predictor)
    hits = fit.predict(X, offset=OFFSET, kind="class") == LABELS
    assert classifier.score(X, LABELS, offset=OFFSET) == hits.mean()
