"""What explain says of a model and its solvers."""

import re

import numpy as np
import pytest

import convexreg as cr
from tests import samples
from tests.samples import named


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (cr.Model(cr.Squared(), cr.L1(0.1)), "QP"),
        (cr.Model(cr.Quantile(0.3), cr.SCAD(0.1)), "LP"),
        (cr.Model(cr.Squared(), cr.L1(0.1, groups=[0, 0, 1, 1])), "SOCP"),
        (cr.Model(cr.ErrorsInVariables(0.1), cr.L1(0.1)), "QP"),
        (cr.Model(samples.LogCosh()), "conic"),
    ],
    ids=repr,
)
def test_explain_names_the_solver_that_fit_uses(model, kind):
    how = cr.explain(model, *named())
    assert (how.problem_class, how.convex) == (kind, model.convex)
    assert (how.majorizer is None) == model.convex
    assert how.solver == cr.fit(model, *named()).solver
    for name, reason in how.declined.items():
        assert reason in repr(how)
        if reason.startswith("another solver is faster"):
            assert cr.fit(model, *named(), solver=name).solver == name
            continue
        with pytest.raises(ValueError, match=re.escape(reason)):
            cr.fit(model, *named(), solver=name)


def test_explain_counts_and_takes_an_unset_strength():
    model = cr.Model(cr.CompositeQuantile(3), cr.Ridge(), [cr.NonNegative()])
    how = cr.explain(model, *named(), sample_weight=np.arange(60) >= 10, solver="active_set")
    assert (how.problem_class, how.solver) == ("QP", None)
    assert [how.size[key] for key in ("rows", "loss terms", "bounds")] == [50, 150, 4]
