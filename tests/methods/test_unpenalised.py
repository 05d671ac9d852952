"""The high-breakdown estimators without a penalty, against their definitions."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.robust.covariance import _outlier_gy

import convexreg as cr
from benchmarks.high_breakdown import COEF, METHODS, generate

#: A fine sample of the standard normal law.
NORMAL = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)


@pytest.mark.parametrize("case", ["scattered", "clustered"])
@pytest.mark.parametrize("name", METHODS)
def test_thirty_percent_of_bad_leverage_rows(name, case):
    samples = [generate(np.random.default_rng(seed), case) for seed in range(5)]
    coefs = [cr.fit(getattr(cr.methods, name)(), s.X, s.y).coef for s in samples]
    # Least squares is off by about 8 and 38.
    assert np.sum((coefs - COEF) ** 2, axis=1).max() < 1


@pytest.mark.parametrize("seed", [38, 57, 61, 91])
def test_where_the_tau_estimator_is_far_off_its_scale_is_lowest_there(seed):
    sample, model = generate(np.random.default_rng(seed), "scattered"), cr.methods.tau_estimator()
    clean = cr.fit(cr.Model(cr.Squared()), sample.X[60:], sample.y[60:])
    fit, near = (cr.fit(model, sample.X, sample.y, start=start) for start in (None, clean))
    assert np.sum((near.coef - COEF) ** 2) < 0.3 < 7 < np.sum((fit.coef - COEF) ** 2)
    assert fit.objective < 0.99 * near.objective


@pytest.mark.parametrize("seed", range(5))
def test_the_least_median_of_a_line_is_the_exact_one(seed):
    # The best line is parallel to the one through some two rows.
    x, y = np.random.default_rng(seed).standard_t(2, size=(2, 25))
    slopes = np.array([(y[i] - y[j]) / (x[i] - x[j]) for i, j in combinations(range(25), 2)])
    residuals = np.sort(y - slopes[:, None] * x)
    least = np.min(residuals[:, 12:] - residuals[:, :13]) ** 2 / 8
    fit = cr.fit(cr.methods.least_median_of_squares(), x[:, None], y)
    assert fit.objective == pytest.approx(least)
    assert fit.objective == pytest.approx(np.median(fit.residuals**2) / 2)


def test_the_tau_estimator_minimises_its_scale():
    sample = generate(np.random.default_rng(0), "scattered")

    def rho(z):
        return 1 - np.maximum(1 - z**2, 0) ** 3

    def loss(point):
        r = sample.y - point[0] - sample.X @ point[1:]
        sigma = optimize.brentq(lambda s: rho(r / 1.547645 / s).sum() - (200 - 6) / 2, 0.01, 100)
        return sigma**2 / 2 * rho(r / 6.08 / sigma).mean() / rho(NORMAL / 6.08).mean()

    fit = cr.fit(cr.methods.tau_estimator(), sample.X, sample.y)
    found = optimize.minimize(loss, np.append(0, COEF))
    assert fit.objective == pytest.approx(found.fun, rel=1e-4)
    assert_allclose(fit.coef, found.x[1:], atol=1e-3)


@pytest.mark.parametrize("loss", [cr.TauScale(df=0), cr.HuberExp(scale=1.0)], ids=repr)
def test_the_constants_are_95_percent_efficient(loss):
    cr.check_term(loss)
    slopes = NORMAL * loss.gradient(NORMAL[None] ** 2, np.full(len(NORMAL), 1 / len(NORMAL)))[0]
    assert np.mean(NORMAL * slopes) ** 2 / np.mean(slopes**2) == pytest.approx(0.95, abs=2e-3)


def test_rewls_drops_the_rows_of_gervini_and_yohais_rule():
    sample = generate(np.random.default_rng(0), "scattered")
    start = cr.fit(cr.Model(cr.SScale()), sample.X, sample.y)
    squares = start.residuals**2 / (2 * start.loss)
    count = _outlier_gy(squares, trim_prob=stats.chi2(1).cdf(2.5**2))[2]
    kept = np.argsort(squares)[:-count]
    expected = cr.fit(cr.Model(cr.Squared()), sample.X[kept], sample.y[kept])
    assert_allclose(cr.fit(cr.methods.rewls(), sample.X, sample.y).coef, expected.coef)
