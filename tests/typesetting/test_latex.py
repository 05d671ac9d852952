"""Every model as LaTeX."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import convexreg as cr
from convexreg.terms.base import Loss, Penalty
from convexreg.typesetting.values import number, text
from tests import samples
from tests.samples import NAMES

D = samples.differences(4)


def models():
    """Every term, and every form that an argument may take."""
    a, b = NAMES[:2]
    losses = [*samples.LOSSES, *samples.AUTOMATIC_LOSSES, samples.LogCosh()]
    losses += [cr.Tukey(), cr.Trimmed(), cr.Trimmed(0.8), cr.SScale(), cr.DensityPower()]
    losses += [cr.MinimumDistance(), cr.Squared(2.0), cr.Squared(np.ones(60))]
    losses += [cr.Squared(np.eye(60)), cr.Huber(np.ones(60)), cr.CompositeQuantile([0.2, 0.7])]
    losses += [cr.ErrorsInVariables({a: 0.1}), cr.ErrorsInVariables(np.ones((60, 4)), np.ones(60))]
    losses += [cr.ErrorsInVariables(1, np.eye(60), column_cov=np.eye(4), row_cov=np.eye(60))]
    losses += [cr.ErrorsInVariables([1, 0, 1, 1], row_cov=np.ones(60))]
    losses += [cr.HuberExp(), cr.TauScale(), cr.MedianSquare(), cr.MedianSquare(0.6)]
    losses += [cr.WeightedCompositeQuantile(), cr.WeightedCompositeQuantile(2, [1, 2])]
    losses += [
        cr.Expectile(0.8),
        cr.SmoothedQuantile(0.3),
        cr.EpsilonInsensitive(1),
        cr.SquareRoot(),
    ]
    yield cr.Model(cr.Squared(), cr.L1(groups=[[a], [a, b]], latent=True))
    likelihoods = [cr.Logistic(), cr.Hinge(), cr.Poisson(), cr.NegativeBinomial(2.0), cr.Gamma()]
    yield from map(cr.Model, [*likelihoods, cr.Tweedie(1.5), cr.Cox(), cr.Multinomial()])
    yield cr.Model(cr.Squared(), cr.Nuclear(0.1))
    yield from (cr.methods.best_subset(), cr.methods.best_subset(2))
    for loss in losses:
        yield cr.Model(loss)
        yield cr.Model(loss, cr.L1(scale="auto"), row_weights=cr.Leverage(), fit_intercept=False)
    forms = [
        {},
        {"weights": {a: 0, b: np.inf}, "alpha": None},
        {"weights": cr.Adaptive(power=2), "groups": [a, a, b, None], "scale": 2.0},
        {"groups": {a: 1, b: 1}, "size_weights": False},
        {"operator": sparse.csr_array(D), "weights": [1, 2, 3]},
        {"operator": pd.DataFrame(D, columns=NAMES)},
    ]
    for penalty in [*samples.PENALTIES, samples.Largest(0.1), cr.SLOPE(0.1)]:
        for k, form in enumerate(forms):
            standardize = (False, True, "robust")[k % 3]
            yield cr.Model(cr.Squared(), penalty.replace(**form), standardize=standardize)
    priors = cr.Prior({a: 1, b: -2}, 1, 0.1) + cr.Prior(D, [0, 0, 0], [1, 2, 3], 1e-9)
    yield cr.Model(cr.Squared(), priors + cr.SCAD() + cr.L1(weights=cr.Adaptive(), operator=D))
    constraints = [cr.NonNegative(), cr.Bounds(-1, [1, None, 2, 3]), cr.Bounds({a: 0}, {b: 1})]
    constraints += [cr.Equality([1, 1, 1, 1], 1), cr.Inequality(D.tolist(), [0, 1, 2])]
    constraints += [cr.Equality({a: 1, b: -1}, 0), lambda coef: [coef[0] >= 0]]
    constraints += [cr.Equality([{a: 1}, {b: 2}], 0)]
    yield cr.Model(cr.Squared(), None, constraints, row_weights=np.ones(60))


def test_every_model_is_well_formed_latex():
    for model in models():
        source = model.latex()
        assert not re.search(r"\\text\{[^}]*[_$&%#{\\^~<>]", source), source
        bare = re.sub(r"\\[^a-zA-Z]", "", source)
        depths = np.cumsum([{"{": 1, "}": -1}.get(char, 0) for char in bare])
        assert depths.min() == depths[-1] == 0, source
        assert "$" not in bare
        assert source in model._repr_latex_()


def test_every_built_in_term_has_a_formula():
    shown = {type(term): m.latex() for m in models() for term in (m.loss, *m.penalties)}
    for name, kind in vars(cr).items():
        is_term = isinstance(kind, type) and issubclass(kind, Loss | Penalty)
        if is_term and not name.startswith(("Convex", "Concave", "Nonconvex", "Generalized")):
            assert f" {name}}}" not in shown[kind]


@pytest.mark.parametrize(
    ("model", "parts"),
    [
        (
            cr.Model(cr.Squared(), cr.L1(0.1)),
            [r"\frac{1}{2n} \sum_{i=1}^n r_i^2 + \alpha \sum_j |\beta_j|", r"\alpha = 0.1"],
        ),
        (
            cr.Model(cr.Huber(), cr.L1(groups=[0, 0, 1]) + cr.Ridge(2e-7), standardize=True),
            [
                r"\alpha_{1} \sum_g \sqrt{|g|}\, \|S_g \beta_g\|",
                r"\alpha_{1}\text{ is to be chosen}",
                r"\alpha_{2} = 2 \cdot 10^{-7}",
                r"\delta = 1.345\,\hat{s}",
            ],
        ),
        (
            cr.Model(cr.Absolute(), constraints=[cr.Equality({"a": 1, "b": -2}, 3)]),
            [r"\beta_{\text{a}} - 2\,\beta_{\text{b}} = 3"],
        ),
        (cr.methods.wnexp(), [r"\beta \ge 0", r"w_j = 1 / |s_j \tilde\beta_j|", r"\chi^2_{p"]),
    ],
)
def test_formulas(model, parts):
    for part in parts:
        assert part in model.latex()


def test_names_and_numbers():
    assert text("a_b$<") == r"\text{a}\_\text{b}\${<}"
    assert [number(x) for x in (-1e-9, 0, -np.inf)] == ["-10^{-9}", "0", r"-\infty"]


def test_own_terms_may_give_a_formula_and_inherit_none():
    class Cauchy(samples.Cauchy):
        kappa: float = 2.0
        latex = r"\log(1 + r^2)"

    class Changed(cr.SCAD):
        pass

    source = cr.Model(Cauchy(), Changed(0.1)).latex()
    assert r"\ell(r) = \log(1 + r^2), \quad \kappa = 2" in source
    assert "is the penalty Changed" in source
    assert "cases" not in source
