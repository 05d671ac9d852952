"""The short form of ``python -m benchmarks.optimality``."""

from dataclasses import replace

import pytest

import convexreg as cr
from benchmarks.optimality.cases import Case
from benchmarks.optimality.judge import FALSE, findings


@pytest.mark.parametrize("seed", range(30))
def test_nothing_is_falsely_called_optimal(seed):
    found = findings(Case(seed))
    assert found[0].endswith("optimal")
    assert not any(finding.endswith(FALSE) for finding in found)


@pytest.mark.parametrize("seed", [1380, 2099, 2812, 3535, 4208, 4475])
def test_hard_cases_of_the_whole_campaign(seed):
    assert not any(finding.endswith(FALSE) for finding in findings(Case(seed)))


@pytest.mark.parametrize("is_honest", [False, True])
def test_the_judge_notices_a_wrong_fit(monkeypatch, is_honest):
    case, fit = Case(14, ["squared"]), cr.fit

    def wrong(model, X, y, **options):
        right = fit(model, X, y, **options)
        intercept = right.intercept + 0.01 * case.unit
        value = cr.objective(model, X, y, right.coef, intercept, sample_weight=case.weights)
        return replace(
            right, intercept=intercept, objective=value if is_honest else right.objective
        )

    monkeypatch.setattr(cr, "fit", wrong)
    assert findings(case)[0] == ("fit: above the minimum" if is_honest else "fit: misreported")
