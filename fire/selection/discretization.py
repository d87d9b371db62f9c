"""Discretization of continuous features, with entropy-based or user-defined bin edges."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from fire.models.validation import check_integer
from fire.utils.errors import InputError, format_suggestion

MAX_BINS = 256
MAX_CATEGORIES = 16  # a numeric column with more distinct values is continuous

type FixedEdges = Mapping[Hashable, Sequence[float]]


def fit_bin_edges(
    X: np.ndarray, y: np.ndarray, n_bins: int = 2, fixed_edges: Mapping[int, Sequence[float]] | None = None
) -> np.ndarray:
    """Fit the bin edges of each feature by greedy minimization of the class entropy.

    If no split gains more than chance would, the largest impure bin is split at its median. The best split
    of noise isolates only a few samples, and the feature may still interact with another, as in XOR.

    Parameters
    ----------
    X : ndarray of shape (n_samples, n_features)
        Feature values; non-finite values are ignored.
    y : ndarray of shape (n_samples,)
        Class labels.
    n_bins : int, default=2
        Maximum number of bins per feature.
    fixed_edges : mapping of int to sequence of float, optional
        User-defined edges by feature index.

    Returns
    -------
    ndarray of shape (n_features, max_edge_count)
        Increasing inner edges, padded with inf.

    Examples
    --------
    >>> fit_bin_edges(np.array([[1.0, 0], [2, 0], [4, 0], [5, 0]]), np.array([0, 0, 1, 1]))
    array([[ 3.],
           [inf]])
    """
    fixed_edges, labels = fixed_edges or {}, np.unique(y, return_inverse=True)[1]
    feature_edges = [
        _check_edges(fixed_edges[index]) if index in fixed_edges else _fit_edges(column, labels, n_bins)
        for index, column in enumerate(X.T)
    ]
    bin_edges = np.full((len(feature_edges), max(1, *map(len, feature_edges))), np.inf)
    for row, edges in zip(bin_edges, feature_edges, strict=True):
        row[: len(edges)] = edges
    return bin_edges


def assign_bins(X: np.ndarray, bin_edges: np.ndarray) -> np.ndarray:
    """Return the bin index of each value of `X` (n_samples, n_features), for edges from `fit_bin_edges`.

    Examples
    --------
    >>> assign_bins(np.array([[3.0], [3.5]]), np.array([[3.0]])).ravel().tolist()
    [0, 1]
    """
    return (X[:, :, None] > bin_edges).sum(axis=2)


def categorize_columns(
    table: pd.DataFrame, y: np.ndarray, n_bins: int | None, fixed_edges: FixedEdges | None = None
) -> tuple[pd.DataFrame, dict[Hashable, np.ndarray]]:
    """Convert every column of `table` to a categorical, binning the continuous columns.

    Parameters
    ----------
    table : DataFrame of shape (n_samples, n_features)
        String and numeric columns. Missing values form a separate category.
    y : ndarray of shape (n_samples,)
        Class labels.
    n_bins : int or None
        Maximum number of bins per continuous column. None treats all numbers as category codes.
    fixed_edges : mapping of column name to sequence of float, optional
        User-defined edges.

    Returns
    -------
    categories : DataFrame of shape (n_samples, n_features)
        Categorical columns.
    bin_edges : dict of column name to ndarray
        Edges of the binned columns.
    """
    fixed_edges, numeric_names = fixed_edges or {}, table.select_dtypes("number").columns
    for name in fixed_edges:
        if name not in numeric_names:
            suggestion = format_suggestion(str(name), map(str, numeric_names))
            raise InputError(f"Unknown numeric column {name!r}. {suggestion}")
    labels, columns, bin_edges = pd.factorize(y)[0], {}, {}
    for name, column in table.items():
        if name in fixed_edges:
            bin_edges[name] = _check_edges(fixed_edges[name])
        elif n_bins is not None and name in numeric_names and _is_continuous(column):
            bin_edges[name] = _fit_edges(column.to_numpy(float, na_value=np.nan), labels, n_bins)
        if name in bin_edges:
            columns[name] = label_intervals(column.to_numpy(float, na_value=np.nan), bin_edges[name])
        else:
            columns[name] = pd.Categorical(column if name in numeric_names else column.astype(str))
    return pd.DataFrame(columns), bin_edges


def label_intervals(values: np.ndarray, edges: np.ndarray) -> pd.Categorical:
    """Return the interval label of each of `values` (n_samples,). Infinite `edges` are padding.

    Examples
    --------
    >>> list(label_intervals(np.array([0.5, 2, 9]), np.array([1, 2.5, np.inf])))
    ['<= 1', '(1, 2.5]', '> 2.5']
    """
    edges = edges[np.isfinite(edges)]
    edge_labels = [f"{edge:.6g}" for edge in edges]
    if len(set(edge_labels)) < len(edge_labels):
        edge_labels = [str(edge) for edge in edges]
    inner_labels = [f"({low}, {high}]" for low, high in pairwise(edge_labels)]
    labels = [f"<= {edge_labels[0]}", *inner_labels, f"> {edge_labels[-1]}"] if edge_labels else ["any"]
    return pd.Categorical.from_codes(np.where(np.isnan(values), -1, np.searchsorted(edges, values)), labels)


def _is_continuous(column: pd.Series) -> bool:
    """Return whether `column` has many distinct values, or mostly unique values that are not all integers."""
    values = column.dropna().unique()
    is_mostly_unique = 2 * len(values) > len(column)
    return len(values) > MAX_CATEGORIES or (is_mostly_unique and (values != np.round(values)).any())


def _check_edges(edges: Sequence[float]) -> np.ndarray:
    sorted_edges = np.unique(np.asarray(edges, dtype=float))
    if not np.isfinite(sorted_edges).all():
        raise InputError(f"Fixed bin edges must be finite, got {edges}.")
    return sorted_edges


def _fit_edges(values: np.ndarray, labels: np.ndarray, n_bins: int) -> np.ndarray:
    """Return at most `n_bins` - 1 edges for one feature, for class indices `labels`."""
    check_integer("bins", n_bins, 2, MAX_BINS)
    finite_indices = np.flatnonzero(np.isfinite(values))
    order = finite_indices[np.argsort(values[finite_indices])]
    values = values[order].astype(float)
    labels = labels[order].astype(np.min_scalar_type(labels.max()))  # small integer types use radix sort
    boundaries = [0, len(values)]
    splits: dict[tuple[int, int], tuple[float, int]] = {}
    while len(boundaries) <= n_bins:
        splits = {
            (start, end): splits.get((start, end)) or _find_best_split(values[start:end], labels[start:end])
            for start, end in pairwise(boundaries)
        }
        (start, _), (_, offset) = max(splits.items(), key=lambda split: split[1][0])
        if not offset:
            break
        boundaries = sorted([*boundaries, start + offset])
    split_indices = np.array(boundaries[1:-1], dtype=int)
    lower, upper = values[split_indices - 1], values[split_indices]
    midpoints = lower / 2 + upper / 2
    return np.where(midpoints < upper, midpoints, lower)  # the midpoint of adjacent floats may round up


def _find_best_split(values: np.ndarray, labels: np.ndarray) -> tuple[float, int]:
    """Return the priority and offset of the best split of sorted `values`; the offset is 0 if none exists."""
    candidates = np.flatnonzero(values[1:] > values[:-1])
    if not len(candidates) or labels.min() == labels.max():
        return -np.inf, 0
    left_entropy, right_entropy = _compute_prefix_entropy(labels), _compute_prefix_entropy(labels[::-1])[::-1]
    gains = left_entropy[-1] - left_entropy[candidates] - right_entropy[candidates + 1]
    # The expected gain under independence is 0.5 nat per degree of freedom, plus a multiple-testing term.
    if gains.max() > (np.count_nonzero(np.bincount(labels)) - 1) / 2 + np.log(len(candidates)):
        return gains.max(), candidates[gains.argmax()] + 1
    return -1 / len(values), candidates[np.abs(candidates + 1 - len(values) / 2).argmin()] + 1


def _compute_prefix_entropy(labels: np.ndarray) -> np.ndarray:
    """Compute length * class entropy of every prefix of `labels`, in time independent of the class count."""
    lengths, counts = np.arange(len(labels) + 1), np.bincount(labels)
    increments = np.diff(lengths * np.log(np.maximum(lengths, 1)))
    class_ranks = np.empty(len(labels), dtype=int)  # number of preceding samples of the same class
    class_ranks[np.argsort(labels, kind="stable")] = lengths[:-1] - (counts.cumsum() - counts).repeat(counts)
    return np.cumsum(increments - increments[class_ranks])
