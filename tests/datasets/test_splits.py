import numpy as np
import pytest

from fire.datasets.splits import make_group_folds, make_test_mask, sample_stratified
from fire.utils.errors import InputError


def make_random_dataset(seed):
    rng = np.random.default_rng(seed)
    group_labels = np.repeat(np.arange(rng.integers(2, 6)), rng.integers(3, 12))
    groups = np.repeat(np.arange(len(group_labels)), rng.integers(1, 9, len(group_labels)))
    return group_labels[groups].astype(str), groups


@pytest.mark.parametrize("seed", range(15))
def test_make_test_mask_separates_groups_and_covers_every_class(seed):
    labels, groups = make_random_dataset(seed)
    is_test = make_test_mask(labels, groups, 0.3, seed)
    assert not set(groups[is_test]) & set(groups[~is_test])
    assert set(labels[is_test]) == set(labels[~is_test]) == set(labels)


@pytest.mark.parametrize("seed", range(15))
def test_folds_cover_each_row_once_and_train_on_every_class(seed):
    labels, groups = make_random_dataset(seed)
    folds = make_group_folds(labels, groups, 5, seed)
    assert sorted(np.concatenate([test_indices for _, test_indices in folds])) == list(range(len(labels)))
    for train_indices, test_indices in folds:
        assert not set(groups[train_indices]) & set(groups[test_indices])
        assert set(labels[train_indices]) == set(labels)


def test_singleton_groups_are_split_proportionally():
    labels = np.repeat(["a", "b"], [100, 300])
    is_test = make_test_mask(labels, np.arange(400), 0.3, 0)
    assert is_test[:100].sum() == 30
    assert is_test[100:].sum() == 90


def test_folds_reject_class_with_one_row():
    with pytest.raises(InputError, match="'b' has one"):
        make_group_folds(np.array(["a", "a", "b"]), np.arange(3), 2, 0)


def test_stratified_sample_keeps_proportions_and_rare_classes():
    labels = np.repeat(["a", "b", "c"], [7500, 2470, 30])
    _, counts = np.unique(labels[sample_stratified(labels, 1000, 0)], return_counts=True)
    assert counts.tolist() == [750, 247, 20]
    assert sample_stratified(labels, 10_000, 0).tolist() == list(range(10_000))
