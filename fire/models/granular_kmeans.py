"""Bisecting granular k-means (Duan, Ren, Pan and Wang) as a scikit-learn estimator."""

from typing import Any, Self, get_args

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils.validation import check_is_fitted, validate_data

from fire.models.granules import SplitRule, bisect_clusters, compute_bwp, count_granules
from fire.models.validation import check_choice, check_integer, check_number, check_sample_weight


class BisectingGranularKMeans(ClusterMixin, BaseEstimator):
    """Cluster with deterministic bisecting k-means.

    The granule count sets the number of clusters, density sets the first center, and the between-within
    proportion (BWP) selects each split.

    Parameters
    ----------
    n_clusters : int, optional
        Number of clusters, capped at the number of distinct samples. Defaults to the granule count.
    similarity : float, default=0.85
        Minimum similarity of a sample to the center of its granule. Higher values give more granules.
    min_share : float, default=0.05
        Minimum fraction of the total weight in a counted granule.
    min_clusters, max_clusters : int, default=2, 8
        Bounds on the granule count.
    split : {"best_result", "largest_bwp"}, default="best_result"
        Split selection rule; see `fire.models.granules.bisect_clusters`.
    max_iter : int, default=100
        Maximum iterations of each 2-means and of the final k-means.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_
        As in `sklearn.cluster.KMeans`.
    n_clusters_ : int
        Number of non-empty clusters.
    objectives_ : ndarray
        Weighted sum of squares initially, after each split and after each final k-means iteration.
    bwp_ : float
        Weighted mean BWP in [-1, 1]; 0 for a single cluster.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [9, 9], [9, 10], [20, 0], [20, 1]]
    >>> BisectingGranularKMeans().fit(X).n_clusters_
    3
    """

    def __init__(
        self,
        *,
        n_clusters: int | None = None,
        similarity: float = 0.85,
        min_share: float = 0.05,
        min_clusters: int = 2,
        max_clusters: int = 8,
        split: SplitRule = "best_result",
        max_iter: int = 100,
    ) -> None:
        self.n_clusters = n_clusters
        self.similarity = similarity
        self.min_share = min_share
        self.min_clusters = min_clusters
        self.max_clusters = max_clusters
        self.split = split
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Compute the clusters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training samples.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 2 is equivalent to duplicating the sample.

        Returns
        -------
        self
        """
        self._check_parameters()
        X = validate_data(self, X, dtype=np.float64)
        sample_weight = check_sample_weight(sample_weight, len(X))
        points, inverse = np.unique(X[sample_weight > 0], axis=0, return_inverse=True)
        weights = np.bincount(inverse, sample_weight[sample_weight > 0])
        self._origin = points.mean(axis=0)  # centering avoids cancellation in the distances
        points -= self._origin
        n_clusters = self.n_clusters or max(
            self.min_clusters,
            count_granules(points, weights, self.similarity, self.min_share, self.max_clusters),
        )
        labels, centers, objectives = bisect_clusters(points, weights, n_clusters, self.split, self.max_iter)
        used_labels, labels = np.unique(labels, return_inverse=True)
        self.cluster_centers_, self.n_clusters_ = centers[used_labels] + self._origin, len(used_labels)
        self.objectives_, self.inertia_ = np.array(objectives), objectives[-1]
        self.n_iter_ = len(objectives) - len(centers)
        bwp = compute_bwp(points, weights, labels) if self.n_clusters_ > 1 else np.zeros(len(points))
        self.bwp_, self.labels_ = float(np.average(bwp, 0, weights)), self._assign_clusters(X)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the index of the nearest center for each sample of `X`, shape (n_samples,)."""
        check_is_fitted(self)
        return self._assign_clusters(validate_data(self, X, dtype=np.float64, reset=False))

    def _assign_clusters(self, X: np.ndarray) -> np.ndarray:
        return pairwise_distances_argmin(X - self._origin, self.cluster_centers_ - self._origin)

    def _check_parameters(self) -> None:
        if self.n_clusters is not None:
            check_integer("n_clusters", self.n_clusters)
        check_integer("min_clusters", self.min_clusters)
        check_integer("max_clusters", self.max_clusters, low=self.min_clusters)
        check_integer("max_iter", self.max_iter)
        check_number("similarity", self.similarity, high=1)
        check_number("min_share", self.min_share, high=1)
        check_choice("split", self.split, get_args(SplitRule))
