import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from fire.models.granular_kmeans import BisectingGranularKMeans
from fire.models.granules import compute_bwp, find_densest_point, run_lloyd
from fire.utils.errors import InputError

BLOB_CENTERS = np.array([[0, 0], [10, 0], [0, 10], [10, 10], [5, 20]])


def make_weighted_points(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(40, 3)), rng.integers(1, 5, 40)


@pytest.mark.parametrize("seed", range(5))
def test_bwp_matches_pairwise_definition(seed):
    points, weights = make_weighted_points(seed)
    labels = np.arange(40) % (2 + seed)
    distances = cdist(points, points.repeat(weights, axis=0), "sqeuclidean")
    means = np.array([distances[:, labels.repeat(weights) == k].mean(axis=1) for k in range(2 + seed)]).T
    within = means[np.arange(40), labels]
    between = np.array([np.delete(row, label).min() for row, label in zip(means, labels, strict=True)])
    np.testing.assert_allclose(compute_bwp(points, weights, labels), (between - within) / (between + within))


@pytest.mark.parametrize("seed", range(5))
def test_densest_point_matches_pairwise_definition(seed):
    points, weights = make_weighted_points(seed)
    repeated_points = points.repeat(weights, axis=0)
    distances = cdist(repeated_points, repeated_points, "sqeuclidean")
    expected = repeated_points[(distances / distances.sum(axis=1, keepdims=True)).sum(axis=0).argmin()]
    np.testing.assert_array_equal(points[find_densest_point(points, weights)], expected)


def test_run_lloyd_matches_sklearn():
    points, weights = make_weighted_points(0)
    expected = KMeans(4, init=points[:4], tol=0).fit(points, sample_weight=weights)
    actual = run_lloyd(points, weights, points[:4], 100)
    np.testing.assert_allclose(actual.centers, expected.cluster_centers_)
    assert actual.objectives[-1] == pytest.approx(expected.inertia_)


@pytest.mark.parametrize("n_blobs", [2, 3, 4, 5])
def test_cluster_count_equals_blob_count(n_blobs):
    X, y = make_blobs(300, centers=BLOB_CENTERS[:n_blobs], cluster_std=0.5, random_state=0)
    model = BisectingGranularKMeans().fit(X)
    assert model.n_clusters_ == n_blobs
    assert adjusted_rand_score(y, model.labels_) == 1
    assert (np.diff(model.objectives_) < 1e-6).all()
    assert model.bwp_ > 0.9


@pytest.mark.parametrize("split", ["best_result", "largest_bwp"])
def test_sample_weight_matches_repeated_reordered_translated_samples(split):
    points, weights = make_weighted_points(1)
    model = BisectingGranularKMeans(n_clusters=4, split=split)
    actual = model.fit(points, sample_weight=weights).cluster_centers_
    expected = model.fit(points.repeat(weights, axis=0)[::-1] + 1e7).cluster_centers_ - 1e7
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_identical_samples_form_one_cluster():
    model = BisectingGranularKMeans(n_clusters=3).fit(np.ones((5, 2)))
    assert model.n_clusters_ == 1
    assert model.inertia_ == 0
    assert model.labels_.tolist() == [0] * 5


@pytest.mark.parametrize(("name", "value"), [("split", "best"), ("similarity", 2), ("max_clusters", 1)])
def test_invalid_parameter_raises(name, value):
    with pytest.raises(InputError, match=f"{name}.*{value}"):
        BisectingGranularKMeans(**{name: value}).fit([[0], [1]])
