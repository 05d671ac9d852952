"""Standard errors against R, whose figures reference.R writes, and against statsmodels."""

import json
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import convexreg as cr
from tests.reference import table

R = json.loads(Path(__file__).with_name("reference.json").read_text())["cases"]
CHICKS, GROWTH = table("datasets", "ChickWeight"), "weight ~ Time + C(Diet)"
ENGEL, FOOD = table("quantreg", "engel"), "foodexp ~ income"
OLS, MM = cr.Model(cr.Squared()), cr.Model(cr.Tukey(4.685061))
EARLY = {"sample_weight": 1 / (1 + CHICKS["Time"])}

CASES = {
    **{f"lm {k}": (OLS, CHICKS, GROWTH, {"cov_type": k}) for k in ("HC0", "HC1", "classical")},
    "lm HC3": (OLS, CHICKS, GROWTH, {}),
    "lm clustered": (OLS, CHICKS, GROWTH, {"groups": CHICKS["Chick"]}),
    "weighted lm HC3": (OLS, CHICKS, GROWTH, EARLY),
    "weighted lm classical": (OLS, CHICKS, GROWTH, EARLY | {"cov_type": "classical"}),
    **{f"rq {tau}": (cr.Model(cr.Quantile(tau)), ENGEL, FOOD, {}) for tau in (0.02, 0.9)},
    "rq 0.5": (cr.Model(cr.Absolute()), ENGEL, FOOD, {}),
    "weighted rq": (cr.Model(cr.Quantile(0.25)), ENGEL, FOOD, {"sample_weight": 1 / ENGEL.income}),
    "lmrob stackloss": (MM, table("datasets", "stackloss"), "stack.loss ~ . - rownames", {}),
    "lmrob coleman": (MM, table("robustbase", "coleman"), "Y ~ . - rownames", {}),
}

BIRTHS, LOW = table("MASS", "birthwt"), "low ~ age + lwt + smoke"
CLAIMS, MENARCHE = table("MASS", "Insurance"), table("MASS", "menarche")
TREES, VOLUME = table("datasets", "trees"), "Volume ~ Girth + Height"
VETERANS, EYES = table("survival", "veteran"), table("survival", "diabetic")
CELLS = "C(celltype, levels=['squamous', 'smallcell', 'adeno', 'large'])"
LOGISTIC, POISSON, GAMMA = cr.Model(cr.Logistic()), cr.Model(cr.Poisson()), cr.Model(cr.Gamma())
for kind in "classical", "HC0", "HC3":
    given = {"cov_type": kind}
    exposed, trials = {"offset": np.log(CLAIMS.Holders)}, {"sample_weight": MENARCHE.Total}
    CASES |= {
        f"logistic {kind}": (LOGISTIC, BIRTHS, LOW, given),
        f"poisson {kind}": (POISSON, CLAIMS, "Claims ~ C(District)", given | exposed),
        f"proportions {kind}": (LOGISTIC, MENARCHE, "I(Menarche / Total) ~ Age", given | trials),
    }
CASES["gamma classical"] = GAMMA, TREES, VOLUME, {"cov_type": "classical"}
for kind in "classical", "HC0":
    given, survival = {"cov_type": kind}, "Surv(time, status) ~ karno + age"
    for ties in "efron", "breslow":
        cox = cr.Model(cr.Cox(ties))
        CASES[f"coxph {ties} {kind}"] = cox, VETERANS, f"{survival} + {CELLS}", given
    cox, given = cr.Model(cr.Cox(strata=VETERANS.celltype)), given | {"sample_weight": VETERANS.trt}
    CASES[f"coxph weighted strata {kind}"] = cox, VETERANS, survival, given
paired = {"groups": EYES["id"], "cov_type": "HC0"}
CASES["coxph clustered"] = cr.Model(cr.Cox()), EYES, "Surv(time, status) ~ trt + risk", paired


@pytest.mark.parametrize("name", R)
def test_errors_match_r(name):
    model, rows, formula, options = CASES[name]
    found = cr.infer(model, rows, formula, **options).table
    # lmrob rounds the constant of its S stage to six digits.
    tolerance = 1e-4 if model is MM else 1e-7
    assert_allclose(found["coef"], R[name]["coef"], rtol=tolerance)
    assert_allclose(found["std_error"], R[name]["std_error"], rtol=tolerance)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {"cov_type": "HC3"}),
        ({"cov_type": "classical"}, {}),
        ({"groups": CHICKS.Chick}, {"cov_type": "cluster", "cov_kwds": {"groups": CHICKS.Chick}}),
    ],
)
def test_tables_contrasts_and_means_match_statsmodels(ours, theirs):
    result = cr.infer(OLS, CHICKS, GROWTH, level=0.9, **ours)
    peer = smf.ols(GROWTH, CHICKS).fit(use_t=True, **theirs)
    found = result.table.rename({"intercept": "Intercept"}).loc[peer.params.index]
    assert_allclose(found, np.c_[peer.params, peer.bse, peer.conf_int(0.1), peer.pvalues])
    test = peer.t_test("C(Diet)[T.3] - C(Diet)[T.2] + 2 * Intercept")
    contrast = result.contrast({"C(Diet)[T.3]": 1, "C(Diet)[T.2]": -1, "intercept": 2})
    assert_allclose(contrast, test.summary_frame(alpha=0.1).iloc[:, [0, 1, 4, 5, 3]])
    # statsmodels' predictions forget that clusters have fewer degrees of freedom.
    new, shared = CHICKS[::100], 2 if "groups" in ours else 4
    means = peer.get_prediction(new).summary_frame(alpha=0.1)
    assert_allclose(result.predict(new).iloc[:, :shared], means.iloc[:, :shared])


def test_hubers_classical_errors_match_statsmodels():
    peer = smf.rlm(FOOD, ENGEL).fit(tol=1e-13, conv="coefs")
    found = cr.infer(cr.Model(cr.Huber(1.345 * peer.scale)), ENGEL, FOOD, cov_type="classical")
    assert_allclose(found.table[["coef", "std_error"]], np.c_[peer.params, peer.bse], rtol=1e-7)


def test_the_gamma_sandwich_matches_statsmodels():
    family = sm.families.Gamma(sm.families.links.Log())
    peer = smf.glm(VOLUME, TREES, family=family).fit(cov_type="HC0", method="newton", tol=1e-12)
    assert_allclose(
        cr.infer(GAMMA, TREES, VOLUME, cov_type="HC0").cov, peer.cov_params(), rtol=1e-6
    )


def test_probabilities_and_expected_counts_match_statsmodels():
    peer = smf.glm(LOW, BIRTHS, family=sm.families.Binomial()).fit(tol=1e-13)
    result = cr.infer(LOGISTIC, BIRTHS, LOW)
    truth = np.c_[peer.params, peer.bse, peer.conf_int(), peer.pvalues]
    assert_allclose(result.table, truth, rtol=1e-6)
    new = BIRTHS[::40]
    assert_allclose(result.predict(new), peer.get_prediction(new).summary_frame(), rtol=1e-6)

    formula, offset = "Claims ~ C(District)", np.log(CLAIMS.Holders)
    peer = smf.glm(formula, CLAIMS, family=sm.families.Poisson(), offset=offset).fit(tol=1e-13)
    result = cr.infer(POISSON, CLAIMS, formula, offset=offset, cov_type="classical")
    truth = peer.get_prediction(CLAIMS, offset=offset).summary_frame()
    assert_allclose(result.predict(CLAIMS, offset=offset), truth, rtol=1e-6)
    link = result.predict(CLAIMS, offset=offset, kind="link")
    assert_allclose(np.exp(link[["link", "lower"]]), truth.iloc[:, [0, 2]], rtol=1e-6)
