"""Stratified splits and folds that keep each group in one partition."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fire.utils.errors import InputError

MIN_ROWS_PER_CLASS = 20

Folds = list[tuple[np.ndarray, np.ndarray]]


def assign_groups(labels: np.ndarray, groups: np.ndarray, ratios: Sequence[float], seed: int) -> np.ndarray:
    """Assign whole groups to stratified partitions, each class to as many as it has groups for.

    Parameters
    ----------
    labels, groups : ndarray of shape (n_rows,)
    ratios : sequence of float
        The relative size of each partition.

    Returns
    -------
    ndarray of shape (n_rows,)
        Each row's index into `ratios`.
    """
    rows = pd.DataFrame({"label": pd.factorize(labels)[0], "group": pd.factorize(groups)[0]})
    # A group with several classes is assigned by its rarest class.
    rows["class_size"] = rows.groupby("label")["label"].transform("size")
    by_group = rows.sort_values(["class_size", "label"]).groupby("group")["label"].agg(["first", "size"])
    shuffled = by_group.iloc[np.random.default_rng(seed).permutation(len(by_group))]

    assignments = np.empty(len(by_group), int)
    partitions, totals = range(len(ratios)), [0] * len(ratios)
    for _, class_groups in shuffled.groupby("first"):
        sizes = [0] * len(ratios)
        for assigned_count, (group, size) in enumerate(class_groups["size"].items()):
            empty = [index for index in partitions if not sizes[index]]
            candidates = empty if len(class_groups) - assigned_count <= len(empty) else partitions
            loads = [(sizes[index] + size / 2) / ratios[index] for index in partitions]
            *_, partition = min((loads[index], totals[index], index) for index in candidates)
            assignments[group] = partition
            sizes[partition] += size
            totals[partition] += size
    return assignments[rows["group"].to_numpy()]


def make_test_mask(labels: np.ndarray, groups: np.ndarray, test_size: float, seed: int) -> np.ndarray:
    """Return a boolean mask of about `test_size` of the rows. Every class keeps a training group."""
    is_test = assign_groups(labels, groups, (1 - test_size, test_size), seed) == 1
    for label in set(labels[is_test]) - set(labels[~is_test]):
        is_test[groups == groups[labels == label][0]] = False
    return is_test


def make_group_folds(labels: np.ndarray, groups: np.ndarray, fold_count: int, seed: int) -> Folds:
    """Return (train, test) row indices of up to `fold_count` folds, each of which trains on every class.

    A class with a single group cannot be held out, so its rows are assigned individually. Such folds can
    guide a search, but their accuracy is biased.
    """
    rows = pd.DataFrame({"label": labels, "group": pd.factorize(groups)[0]})
    if len(singletons := rows["label"].value_counts().loc[lambda sizes: sizes < 2]):
        raise InputError(f"Class {singletons.index[0]!r} has one training example; at least two are needed.")
    while True:
        folds = assign_groups(labels, rows["group"].to_numpy(), [1] * fold_count, seed)
        is_single_fold = pd.Series(folds).groupby(rows["label"]).transform("nunique") == 1
        if not is_single_fold.any():
            masks = [folds == fold for fold in np.unique(folds)]
            return [(np.flatnonzero(~is_test), np.flatnonzero(is_test)) for is_test in masks]
        rows.loc[is_single_fold, "group"] = -1 - rows.index[is_single_fold]


def sample_stratified(
    labels: np.ndarray, row_count: int, seed: int, min_per_class: int = MIN_ROWS_PER_CLASS
) -> np.ndarray:
    """Return about `row_count` sorted row indices, stratified, with up to `min_per_class` guaranteed."""
    shuffled = pd.Series(labels).sample(frac=1, random_state=seed)
    by_class = shuffled.groupby(shuffled)
    quota = np.maximum(by_class.transform("size") * row_count / len(labels), min_per_class)
    return np.sort(shuffled.index[by_class.cumcount() < quota].to_numpy())


def summarize_group_source(rows: pd.DataFrame) -> str | None:
    """Return "given", "inferred" or "mixed"; None for a manifest that predates `group_source`."""
    if "group_source" not in rows:
        return None
    return rows["group_source"].iloc[0] if rows["group_source"].nunique() == 1 else "mixed"
