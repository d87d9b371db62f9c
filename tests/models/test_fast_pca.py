import tracemalloc

import numpy as np
import pytest
from sklearn.decomposition import PCA

from fire.models.fast_pca import fast_pca


@pytest.mark.parametrize("shape", [(30, 400), (5000, 20), (25, 25)])
@pytest.mark.parametrize("variance", [0.5, 0.85, 0.99])
def test_fast_pca_matches_sklearn_up_to_sign(shape, variance):
    X = 1000 + np.random.default_rng(0).normal(size=shape) * np.geomspace(1, 0.05, shape[1])
    actual, expected = fast_pca(X, variance), PCA(variance, svd_solver="full").fit(X)
    signs = np.sign((actual.axes * expected.components_.T).sum(axis=0))
    np.testing.assert_allclose(actual.axes * signs, expected.components_.T, atol=1e-8)
    ratios = actual.variance_ratios[: expected.n_components_]
    np.testing.assert_allclose(ratios, expected.explained_variance_ratio_)
    np.testing.assert_allclose(actual.transform(X) * signs, expected.transform(X), atol=1e-7)


def test_component_count_is_capped_by_rank_and_max_components():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10, 3)) @ rng.normal(size=(3, 50))
    assert fast_pca(X).axes.shape == (50, 3)
    assert fast_pca(X, max_components=2).axes.shape == (50, 2)


def test_identical_samples_project_to_zero():
    X = np.ones((4, 6))
    np.testing.assert_array_equal(fast_pca(X).transform(X), np.zeros((4, 1)))


def test_peak_memory_is_below_input_size():
    X = np.random.default_rng(0).random((100_000, 40), np.float32)
    tracemalloc.start()
    fast_pca(X)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < X.nbytes / 4
