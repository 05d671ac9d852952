"""Harrell's index against its definition."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convexreg as cr
from convexreg.core.concordance import concordance


def by_pairs(time, event, risk, weights):
    outlives = (time[:, None] < time) | ((time[:, None] == time) & (event == 0))
    pairs = np.outer(weights * event, weights) * outlives
    return (pairs * (np.sign(risk[:, None] - risk) + 1) / 2).sum() / pairs.sum()


@settings(deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_with_ties_and_weights(seed):
    time, event, risk, weights = np.random.default_rng(seed).integers(
        0, [[6], [2], [5], [3]], (4, 40)
    )
    columns = 1.0 * time, 1.0 * event, 1.0 * risk, weights + 0.5
    assert concordance(*columns) == pytest.approx(by_pairs(*columns))


def test_it_is_the_score_of_a_cox_regressor():
    x, noise = np.random.default_rng(0).normal(size=(2, 50))
    table = {"x": x, "time": np.exp(noise - x), "event": np.resize([1, 1, 0], 50)}
    formula = "Surv(time, event) ~ x"
    score = cr.Regressor(cr.Model(cr.Cox())).fit(pd.DataFrame(table), formula).score(table, formula)
    assert score == pytest.approx(by_pairs(table["time"], table["event"], x, np.ones(50)))
