import numpy as np
import pytest
from sklearn.datasets import load_iris, make_moons
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from fire.models.elm import ELM, KernelELM
from fire.models.kernel_learning import refit_output_weights, tune_kernel
from fire.utils.errors import InputError


@pytest.mark.parametrize("seed", range(5))
def test_binary_kernel_elm_matches_kernel_ridge(seed):
    rng = np.random.default_rng(seed)
    X, X_test = rng.normal(size=(2, 60, 3))
    y, weights = rng.choice([-1, 1], 60), rng.uniform(0.1, 3, 60)
    C, sigma = 10 ** rng.uniform(-1, 3), rng.uniform(0.5, 3)
    reference = KernelRidge(alpha=1 / C, kernel="rbf", gamma=0.5 / sigma**2).fit(X, y, weights)
    model = KernelELM(C=C, sigma=sigma).fit(X, y, weights)
    np.testing.assert_allclose(model.decision_function(X_test), reference.predict(X_test), atol=1e-9)


def test_multiclass_kernel_elm_matches_kernel_ridge():
    X, y = load_iris(return_X_y=True)
    reference = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.5).fit(X, np.eye(3)[y])
    model = KernelELM(sigma=1).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), reference.predict(X), atol=1e-9)


def test_landmarks_approximate_exact_kernel():
    X, y = make_moons(600, noise=0.2, random_state=0)
    reference, model = (KernelELM(landmarks=landmarks).fit(X, y) for landmarks in (None, 80))
    assert len(model.expansion_.points) == 80
    np.testing.assert_allclose(model.decision_function(X), reference.decision_function(X), atol=0.02)


def test_exact_kernel_rejects_too_many_samples():
    with pytest.raises(InputError, match="at most 6,000 samples"):
        KernelELM(landmarks=None).fit(np.arange(6001)[:, None], np.arange(6001) % 2)


@pytest.mark.parametrize(
    ("model_class", "name", "value"),
    [(KernelELM, "C", 0), (KernelELM, "sigma", "wide"), (KernelELM, "landmarks", 0), (ELM, "hidden", 0)],
)
def test_invalid_parameter_raises(model_class, name, value):
    with pytest.raises(InputError, match=f"`{name}` must be .* got {value!r}"):
        model_class(**{name: value}).fit([[0], [1]], [0, 1])


def test_elm_matches_ridge_on_hidden_activations():
    X, y = make_moons(200, noise=0.1, random_state=0)
    model = ELM(hidden=30, C=50).fit(X, y)
    activations = np.tanh(X @ model.input_weights_ + model.biases_)
    reference = Ridge(alpha=1 / 50, fit_intercept=False).fit(activations, 2 * y - 1)
    np.testing.assert_allclose(model.decision_function(X), reference.predict(activations), atol=1e-8)
    assert model.score(X, y) > 0.95


def test_tune_kernel_identifies_informative_features():
    X = np.random.default_rng(0).standard_normal((6000, 20), np.float32)
    y = np.sign(X[:, 3] * X[:, 7])
    probabilities = np.full(4000, 1 / 4000)
    projection, expansion, _ = tune_kernel(
        X[:4000], y[:4000], probabilities, n_components=4, n_landmarks=48, n_steps=900, noise_std=0, seed=0
    )
    assert set(np.linalg.norm(projection, axis=1).argsort()[-2:]) == {3, 7}
    expansion = refit_output_weights(expansion, X[:4000] @ projection, y[:4000], 1e6 * probabilities)
    assert np.mean(np.sign(expansion.compute_scores(X[4000:] @ projection)[:, 0]) == y[4000:]) > 0.93
