"""Bisecting granular k-means (Duan, Ren, Pan and Wang) on weighted points, using only NumPy.

Cluster distances are squared Euclidean, so every sum over pairs reduces to centers and variances.
"""

from typing import Literal, NamedTuple

import numpy as np

SplitRule = Literal["best_result", "largest_bwp"]

MEAN_SHIFT_STEPS = 4  # move a granule's center to the nearest mode
ATTEMPTS_PER_GRANULE = 4  # granules below the minimum weight also cost one pass over the points


class ClusteringResult(NamedTuple):
    """Labels (n_points,), centers (n_clusters, n_features) and the weighted sum of squares per step."""

    labels: np.ndarray
    centers: np.ndarray
    objectives: list[float]


def count_granules(
    points: np.ndarray, weights: np.ndarray, similarity: float, min_fraction: float, max_count: int
) -> int:
    """Count the granules that contain at least `min_fraction` of the total weight.

    Parameters
    ----------
    points : ndarray of shape (n_points, n_features)
        Input points.
    weights : ndarray of shape (n_points,)
        Point weights.
    similarity : float
        Minimum 1 / (1 + d) within a granule, where d is the mean range-normalized L1 distance to its center.
    min_fraction : float
        Minimum weight fraction of a counted granule.
    max_count : int
        Upper bound on the result.

    Returns
    -------
    int
        Number of granules.
    """
    ranges = np.ptp(points, axis=0)
    points = points[:, ranges > 0] / (ranges[ranges > 0] * np.count_nonzero(ranges))
    radius, min_weight, n_granules = 1 / similarity - 1, min_fraction * weights.sum(), 0
    for _ in range(ATTEMPTS_PER_GRANULE * max_count):
        if n_granules == max_count or not len(points):
            break
        mask = np.abs(points - points[weights.argmax()]).sum(axis=1) <= radius
        for _ in range(MEAN_SHIFT_STEPS):
            shifted_mask = np.abs(points - _compute_mean(points[mask], weights[mask])).sum(axis=1) <= radius
            mask = shifted_mask if shifted_mask.any() else mask
        n_granules += bool(weights[mask].sum() >= min_weight)
        points, weights = points[~mask], weights[~mask]
    return n_granules


def find_densest_point(points: np.ndarray, weights: np.ndarray) -> int:
    """Return the index j that minimizes sum_i (d_ij / sum_l d_il). `points` must not all be equal."""
    distances = _compute_distances(points, _compute_mean(points, weights))
    normalized_weights = weights / (distances + _compute_mean(distances, weights))
    return int(_compute_distances(points, _compute_mean(points, normalized_weights)).argmin())


def compute_bwp(points: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Compute the between-within proportion (b - w) / (b + w) of each point.

    Parameters
    ----------
    points : ndarray of shape (n_points, n_features)
        Input points.
    weights, labels : ndarray of shape (n_points,)
        Point weights and consecutive cluster indices.

    Returns
    -------
    ndarray of shape (n_points,)
        w is the mean distance to the point's cluster, and b the smallest mean distance to another cluster.

    Examples
    --------
    >>> compute_bwp(np.array([[0.0], [2.0], [4.0]]), np.ones(3), np.array([0, 0, 1])).round(2)
    array([0.78, 0.33, 1.  ])
    """
    masks = [labels == label for label in range(labels.max() + 1)]
    return _score_partition(np.array([_compute_linkage(points, weights, mask) for mask in masks]), labels)


def run_lloyd(
    points: np.ndarray, weights: np.ndarray, centers: np.ndarray, max_iter: int
) -> ClusteringResult:
    """Run weighted k-means.

    Parameters
    ----------
    points : ndarray of shape (n_points, n_features)
        Input points.
    weights : ndarray of shape (n_points,)
        Point weights.
    centers : ndarray of shape (n_clusters, n_features)
        Initial centers; not modified.
    max_iter : int
        Maximum number of center updates.

    Returns
    -------
    ClusteringResult
        Each label is the index of the nearest returned center.
    """
    centers, labels, objectives = centers.copy(), np.full(len(points), -1), []
    weighted_points = points.T * weights
    sum_of_squares = float(np.vdot(weighted_points, points.T))
    for iteration in range(max_iter + 1):
        partial_distances = (centers**2).sum(axis=1)[:, None] - 2 * centers @ points.T
        previous_labels, labels = labels, partial_distances.argmin(axis=0)
        objectives.append(max(0.0, sum_of_squares + float(partial_distances.min(axis=0) @ weights)))
        if iteration == max_iter or (labels == previous_labels).all():
            break
        membership = (labels == np.arange(len(centers))[:, None]).astype(float)
        cluster_weights = (membership @ weights)[:, None]
        np.divide(membership @ weighted_points.T, cluster_weights, out=centers, where=cluster_weights > 0)
    return ClusteringResult(labels, centers, objectives)


def bisect_clusters(
    points: np.ndarray, weights: np.ndarray, n_clusters: int, rule: SplitRule, max_iter: int
) -> ClusteringResult:
    """Bisect `points` into `n_clusters` clusters, then refine them with k-means.

    Parameters
    ----------
    points : ndarray of shape (n_points, n_features)
        Distinct points.
    weights : ndarray of shape (n_points,)
        Positive weights.
    n_clusters : int
        Requested number of clusters; capped at n_points.
    rule : {"best_result", "largest_bwp"}
        Apply the split that maximizes the overall mean BWP, or split the cluster with the largest mean BWP.
    max_iter : int
        Maximum iterations of each k-means.

    Returns
    -------
    ClusteringResult
        The objectives cover both the splits and the refinement.
    """
    labels, new_clusters = np.zeros(len(points), dtype=np.intp), [0]
    linkage = _compute_linkage(points, weights, labels == 0)[None]
    objectives = [float(linkage[0] @ weights) / 2]
    splits: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    for new_label in range(1, n_clusters):
        for label in new_clusters:
            if split := _split_cluster(points, weights, labels == label, max_iter):
                splits[label] = split
        if not splits:
            break
        if new_label > 1 and rule == "largest_bwp":
            bwp = _score_partition(linkage, labels)
            scores = np.bincount(labels, bwp * weights) / np.bincount(labels, weights)
        else:
            scores = np.zeros(new_label)
            for label, split in splits.items():
                scores[label] = _score_partition(*_apply_split(linkage, labels, label, *split)) @ weights
        best_label = max(splits, key=scores.__getitem__)
        linkage, labels = _apply_split(linkage, labels, best_label, *splits.pop(best_label))
        objectives.append(float(linkage[labels, np.arange(len(labels))] @ weights) / 2)
        new_clusters = [best_label, new_label]
    centers = [_compute_mean(points, weights * (labels == label)) for label in range(len(linkage))]
    result = run_lloyd(points, weights, np.array(centers), max_iter)
    return result._replace(objectives=objectives + result.objectives)


def _split_cluster(
    points: np.ndarray, weights: np.ndarray, mask: np.ndarray, max_iter: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Run 2-means on cluster `mask`; return the second child's mask and the linkage to both children."""
    members, member_weights = points[mask], weights[mask]
    if len(members) < 2:
        return None
    origin = members[find_densest_point(members, member_weights)]
    centers = np.array([origin, members[_compute_distances(members, origin).argmax()]])
    is_moved = np.zeros_like(mask)
    is_moved[mask] = run_lloyd(members - origin, member_weights, centers - origin, max_iter).labels
    child_masks = (mask & ~is_moved, is_moved)
    return is_moved, np.array([_compute_linkage(points, weights, child_mask) for child_mask in child_masks])


def _apply_split(
    linkage: np.ndarray, labels: np.ndarray, label: int, is_moved: np.ndarray, child_linkage: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    new_linkage = np.concatenate([linkage, child_linkage[1:]])
    new_linkage[label] = child_linkage[0]
    return new_linkage, np.where(is_moved, len(linkage), labels)


def _score_partition(linkage: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Compute each point's BWP from `linkage`, of shape (n_clusters, n_points)."""
    assigned_index = (labels, np.arange(len(labels)))
    within, masked_linkage = linkage[assigned_index], linkage.copy()
    masked_linkage[assigned_index] = np.inf
    between = masked_linkage.min(axis=0)
    return (between - within) / np.maximum(between + within, np.finfo(float).tiny)


def _compute_linkage(points: np.ndarray, weights: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Compute each point's mean distance to cluster `mask`: the distance to its center plus its variance."""
    member_weights = weights * mask
    distances = _compute_distances(points, _compute_mean(points, member_weights))
    return distances + _compute_mean(distances, member_weights)


def _compute_distances(points: np.ndarray, center: np.ndarray) -> np.ndarray:
    offsets = points - center
    return np.einsum("ij,ij->i", offsets, offsets)


def _compute_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights @ values / weights.sum()
