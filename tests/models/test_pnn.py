import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import make_blobs, make_moons
from sklearn.neighbors import KernelDensity

from fire.models.pnn import PNN
from fire.utils.errors import InputError


@pytest.mark.parametrize(("priors", "class_weights"), [("empirical", (10, 30, 60)), ("uniform", (1, 1, 1))])
def test_predict_proba_matches_kernel_density_posterior(priors, class_weights):
    X, y = make_blobs([10, 30, 60], 3, cluster_std=5, random_state=0)
    X_test = X[::3] + 1
    log_densities = [KernelDensity(bandwidth=3).fit(X[y == k]).score_samples(X_test) for k in range(3)]
    expected = softmax(np.column_stack(log_densities) + np.log(class_weights), axis=1)
    model = PNN(sigma=3.0, priors=priors).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X_test), expected, atol=1e-9)


def test_auto_sigma_scales_with_input_and_ignores_duplicates():
    X, y = make_moons(400, noise=0.25, random_state=0)
    X_train, y_train = X[:200], y[:200]
    model = PNN().fit(X_train, y_train)
    assert model.score(X[200:], y[200:]) > 0.9
    assert PNN().fit(X_train * 1e-4, y_train).sigma_ == pytest.approx(model.sigma_ * 1e-4)
    assert PNN().fit(X_train.repeat(2, axis=0), y_train.repeat(2)).sigma_ == pytest.approx(model.sigma_)


def test_identical_samples_predict_priors():
    model = PNN().fit(np.ones((4, 2)), list("abbb"))
    np.testing.assert_allclose(model.predict_proba([[1, 1]]), [[0.25, 0.75]])


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (PNN(sigma=0), "ab", "`sigma` must be"),
        (PNN(priors="unifrom"), "ab", "'uniform'"),
        (PNN(), "aa", "one class"),
    ],
)
def test_invalid_input_raises(model, labels, message):
    with pytest.raises(InputError, match=message):
        model.fit([[0], [1]], list(labels))
