import numpy as np
import pytest
from scipy.optimize import lsq_linear

from fire.models.box_qp import solve_qp


@pytest.mark.parametrize("factored", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_solve_qp_satisfies_kkt_conditions(seed, factored):
    rng = np.random.default_rng(seed)
    n_variables, rank, upper = rng.integers(2, 80), rng.integers(1, 80), 2.0 ** rng.uniform(-6, 6)
    factor = (rng.normal(size=(n_variables, rank)) + 1) * np.geomspace(1, 1e-3, rank)
    factor[0], factor[-1] = factor[1], 0
    alpha = rng.uniform(0, upper, n_variables) * (seed % 2)

    assert solve_qp(factor if factored else factor @ factor.T, upper, alpha, factored=factored)

    gradient = factor @ (factor.T @ alpha) - 1
    assert alpha.min() >= 0
    assert alpha.max() <= upper
    assert gradient[alpha > 0].max(initial=0) < 1e-7
    assert gradient[alpha < upper].min(initial=0) > -1e-7


def test_solve_qp_matches_bounded_least_squares():
    factor = np.random.default_rng(0).normal(size=(30, 30))
    expected = lsq_linear(factor.T, np.linalg.solve(factor, np.ones(30)), (0, 0.4), method="bvls").x
    alpha = np.zeros(30)
    solve_qp(factor, 0.4, alpha, factored=True)
    np.testing.assert_allclose(alpha, expected, atol=1e-8)
