from itertools import product

import cvxopt
import numpy as np
import pytest
from scipy.optimize import lsq_linear
from sklearn.datasets import make_blobs, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

from fire.models import box_qp, twin_solvers
from fire.models.twin_svc import MAX_EXACT_SAMPLES, TwinSVC
from fire.utils.errors import InputError


def make_degenerate_dataset(n_samples=70, n_classes=2):
    """Generate a dataset with duplicate samples, conflicting labels and a constant feature."""
    X, y = make_classification(n_samples, 7, n_informative=4, n_classes=n_classes, flip_y=0.1, random_state=0)
    X[:10], y[:5] = X[10:20], y[10:15]
    return np.column_stack([scale(X), np.full(n_samples, 3.0)]), y


def compute_reference_objective(dual, upper):
    """Return the minimum of the box QP, from cvxopt with tight tolerances."""
    size = len(dual)
    constraints, bounds = np.vstack([-np.eye(size), np.eye(size)]), np.repeat([0.0, upper], size)
    options = {"show_progress": False, "abstol": 1e-11, "reltol": 1e-10, "feastol": 1e-10}
    problem = map(cvxopt.matrix, (dual, -np.ones(size), constraints, bounds))
    return cvxopt.solvers.qp(*problem, options=options)["primal objective"]


def recover_multipliers(plane, hessian, negatives, upper):
    """Solve the stationarity condition for multipliers that satisfy complementary slackness to 1e-6."""
    violations = 1 + negatives @ plane
    alpha, is_on_margin = np.where(violations > 1e-6, upper, 0.0), np.abs(violations) <= 1e-6
    if is_on_margin.any():
        residual = -hessian @ plane - alpha @ negatives
        alpha[is_on_margin] = lsq_linear(negatives[is_on_margin].T, residual, (0, upper), "bvls", 1e-14).x
    return alpha


@pytest.mark.parametrize("landmarks", [None, 25])
@pytest.mark.parametrize(("c", "sigma_ratio"), list(product([2**-6, 1, 2**6], [1 / 8, 1 / 2, 1, 4])))
def test_planes_satisfy_kkt_conditions_of_reference_dual(c, sigma_ratio, landmarks):
    X, y = make_degenerate_dataset()
    sigma, exact = sigma_ratio * 8**0.5, landmarks is None
    model = TwinSVC(c1=c, c2=c, sigma=sigma, landmarks=landmarks).fit(X, y)
    kernel = rbf_kernel(X, model.expansion_.points, 0.5 / sigma**2)
    design = np.column_stack([kernel, np.ones(len(X))])

    train_masks = np.ones((1, len(X)), bool)
    (planes,), converged = model.solve_folds(kernel if exact else design, y, train_masks, exact=exact)

    assert converged
    fitted_planes = np.column_stack([model.expansion_.weights.T, model.expansion_.bias])
    for label in (0, 1):
        plane, positives, negatives = planes[label], design[y == label], design[y != label]
        hessian = positives.T @ positives + model.ridge * np.eye(design.shape[1])
        dual = negatives @ np.linalg.solve(hessian, negatives.T)
        alpha = recover_multipliers(plane, hessian, negatives, c)
        gradient = dual @ alpha - 1
        assert gradient[alpha > 0].max(initial=0) < 1e-6
        assert gradient[alpha < c].min(initial=0) > -1e-6
        objective = alpha @ dual @ alpha / 2 - alpha.sum()
        assert objective == pytest.approx(compute_reference_objective(dual, c), rel=1e-6)
        fitted_direction = fitted_planes[label] / np.linalg.norm(fitted_planes[label])
        np.testing.assert_allclose(fitted_direction, plane / np.linalg.norm(plane), atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"landmarks": 20}, {"kernel": "linear"}, {"kernel": "poly", "degree": 2}, {"ridge": 1e-5}]
)
def test_fast_solver_matches_cvxopt(options, n_classes):
    X, y = make_degenerate_dataset(n_classes=n_classes)
    actual, expected = (
        TwinSVC(c1=0.5, c2=2, solver=solver, **options).fit(X, y).decision_function(X + 0.1)
        for solver in ("fast", "cvxopt")
    )
    np.testing.assert_allclose(actual, expected, atol=0.01 * np.abs(expected).max())


def test_linear_decision_is_difference_of_plane_distances():
    X = np.array(list(product([0.0, 4.0], [-2, -1, 1, 2])))
    model = TwinSVC(kernel="linear", ridge=1e-8).fit(X, ["left"] * 4 + ["right"] * 4)
    decision = model.decision_function([[1, 7], [2, 0], [9, -3]])
    np.testing.assert_allclose(decision, [1 - 3, 0, 9 - 5], atol=1e-6)


def test_linear_kernel_is_invariant_to_orthonormal_embedding():
    X, y = make_degenerate_dataset(30)
    X_embedded = X @ np.linalg.qr(np.random.default_rng(0).normal(size=(200, 8)))[0].T
    expected = TwinSVC(kernel="linear").fit(X, y).decision_function(X)
    actual = TwinSVC(kernel="linear").fit(X_embedded, y).decision_function(X_embedded)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("c", [2**-6, 1, 2**6])
def test_screening_preserves_decision_function(monkeypatch, c):
    X, y = make_degenerate_dataset(600)
    model = TwinSVC(c1=c, c2=c, landmarks=30)
    expected = model.fit(X, y).decision_function(X)
    monkeypatch.setattr(twin_solvers, "SCREENING_THRESHOLD", 50)
    np.testing.assert_allclose(model.fit(X, y).decision_function(X), expected, atol=1e-6)


def test_large_dataset_uses_landmarks_by_default():
    X, y = make_blobs(MAX_EXACT_SAMPLES + 1, centers=[[0, 0], [0, 6], [6, 0]], random_state=0)
    model = TwinSVC().fit(scale(X), y)
    assert len(model.expansion_.points) < 400
    assert model.score(scale(X), y) > 0.99


@pytest.mark.parametrize("options", [{"landmarks": None}, {"solver": "cvxopt"}, {"landmarks": 10**6}])
def test_exact_kernel_rejects_too_many_samples(options):
    with pytest.raises(InputError, match="at most 6,000 samples"):
        TwinSVC(**options).fit(np.arange(50_000.0)[:, None], np.arange(50_000) % 2)


def test_iteration_limit_emits_convergence_warning(monkeypatch):
    monkeypatch.setattr(box_qp, "MAX_ITERATIONS", 1)
    with pytest.warns(ConvergenceWarning):
        TwinSVC(c1=64, c2=64).fit(*make_degenerate_dataset())


def test_identical_samples_give_finite_scores():
    X = np.ones((12, 3))
    assert np.isfinite(TwinSVC().fit(X, [0, 0, 1] * 4).decision_function(X)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "rfb"}, "Did you mean 'rbf'"),
        ({"c1": 0}, "`c1` must be"),
        ({"sigma": np.nan}, "`sigma` must be"),
        ({"landmarks": 0}, "`landmarks` must be"),
        ({"landmarks": np.ones((3, 2))}, "`landmarks` has 2 features"),
    ],
)
def test_invalid_parameter_raises(options, message):
    with pytest.raises(InputError, match=message):
        TwinSVC(**options).fit(*make_degenerate_dataset())
