"""The solvers' variables stand for the user's coefficients."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from convexreg.core.data import check_data
from convexreg.problem.scaling import scaled_design


@settings(deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.booleans(), st.booleans())
def test_a_point_has_the_users_residuals_and_maps_back(seed, is_centred, is_sparse):
    rng = np.random.default_rng(seed)
    units = 10.0 ** rng.integers(-6, 7, 4)
    X = rng.normal([0, 0, 5, 100], size=(12, 4)) * (rng.random((12, 4)) < [0.5, 1, 1, 1]) * units
    y, coef = 50 + rng.normal(size=12), rng.normal(size=4) / units
    design, scaling = scaled_design(
        check_data(sparse.csr_array(X) if is_sparse else X, y), 1, is_centred
    )
    theta = scaling.to_theta(coef, 3.0)
    np.testing.assert_allclose(design.residuals(theta)[0], y - 3 - X @ coef, atol=1e-10)
    coefs, intercepts = scaling.to_user(theta)
    assert (coefs[0] == coef).all() and abs(intercepts.item() - 3) < 1e-10
