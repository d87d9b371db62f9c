from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest

from fire.selection import reducts
from fire.selection.genetic import GeneticConfig
from fire.selection.rough_sets import DecisionTable
from fire.utils.errors import InputError

SMALL_CONFIG = GeneticConfig(20, 10, crossover=(0.85, 0.6), mutation=(0.1, 0.01), prune_distance=1.8)


def compute_reference_region(X, y, attributes):
    """Compute the positive region of `attributes` by grouping the labels of equal rows."""
    keys, labels_by_key = [tuple(row) for row in X[:, list(attributes)]], defaultdict(set)
    for key, label in zip(keys, y, strict=True):
        labels_by_key[key].add(label)
    return [len(labels_by_key[key]) == 1 for key in keys]


def enumerate_reducts(X, y):
    """List all reducts by exhaustive search, in order of size."""
    full_region, all_reducts = compute_reference_region(X, y, range(X.shape[1])), []
    for size in range(X.shape[1] + 1):
        for subset in combinations(range(X.shape[1]), size):
            is_minimal = not any(set(reduct) <= set(subset) for reduct in all_reducts)
            if is_minimal and compute_reference_region(X, y, subset) == full_region:
                all_reducts.append(list(subset))
    return all_reducts


def make_random_table(seed):
    """Generate a small table that may be inconsistent, constant or single-class."""
    rng = np.random.default_rng(seed)
    n_samples = rng.integers(2, 40)
    X = rng.integers(rng.integers(1, 5), size=(n_samples, rng.integers(1, 8)))
    return X, rng.integers(3, size=n_samples)


def test_approximations_match_expected_masks():
    table = DecisionTable([["a"], ["a"], ["b"], ["b"], ["c"]], [1, 1, 1, 0, 0])
    mask = np.array([True, True, True, False, False])
    assert table.assign_blocks([0]).tolist() == [0, 0, 1, 1, 2]
    assert table.compute_lower_approximation([0], mask).tolist() == [True, True, False, False, False]
    assert table.compute_upper_approximation([0], mask).tolist() == [True, True, True, True, False]
    assert table.compute_dependency([0]) == 3 / 5


@pytest.mark.parametrize("seed", range(30))
def test_dependency_reducts_and_core_match_exhaustive_search(seed):
    X, y = make_random_table(seed)
    table, all_reducts = DecisionTable(X, y), enumerate_reducts(X, y)
    for size in range(table.n_attributes + 1):
        expected_region = compute_reference_region(X, y, range(size))
        assert table.compute_positive_region(range(size)).tolist() == expected_region
        assert table.compute_dependency(range(size)) == np.mean(expected_region)
    minimum_reducts = [reduct for reduct in all_reducts if len(reduct) == len(all_reducts[0])]
    rng = np.random.default_rng(seed)
    assert reducts.smallest_reducts(table) == minimum_reducts
    assert reducts.find_genetic_reduct(table, rng, SMALL_CONFIG).reduct in minimum_reducts
    assert reducts.find_genetic_reduct(table, rng, SMALL_CONFIG, beta=0.7).reduct in all_reducts
    assert reducts.find_greedy_reduct(table) in all_reducts
    assert set(reducts.find_core(table, all_reducts[-1])) == set.intersection(*map(set, all_reducts))


def test_keys_wider_than_64_bits_do_not_collide():
    X = np.vstack([np.eye(150, dtype=int), np.zeros((1, 150), int)])
    table = DecisionTable(X, [1] * 150 + [0])
    assert table.compute_dependency(range(150)) == 1
    assert table.compute_dependency(range(1, 150)) == table.compute_dependency(range(149)) == 149 / 151


def test_genetic_search_finds_parity_attributes():
    X = np.random.default_rng(0).integers(2, size=(300, 30))
    table = DecisionTable(X, X[:, [3, 11, 17, 29]].sum(axis=1) % 2)
    assert reducts.find_genetic_reduct(table, np.random.default_rng(0)).reduct == [3, 11, 17, 29]


def test_paper_fitness_completes_fittest_subset_to_reduct():
    y = np.arange(100) % 2
    X = np.column_stack([y, np.zeros_like(y), np.arange(100) // 99])
    X[:2, :2] = [[2, 0], [2, 1]]
    result = reducts.find_genetic_reduct(DecisionTable(X, y), np.random.default_rng(0), SMALL_CONFIG, 0.7)
    assert result.fittest == [0]
    assert result.reduct == [0, 1]
    assert result.history["best_fitness"].iloc[-1] == pytest.approx(0.7 * 0.98 + 0.3 * 2 / 3)


def test_pair_limit_keeps_genetic_reduct_valid_and_aborts_exact_search(monkeypatch):
    monkeypatch.setattr(reducts, "MAX_CACHED_PAIRS", 200)
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(2000, 40)), rng.integers(2, size=2000)
    table = DecisionTable(X, y)
    cache = reducts.DiscernibilityCache(table)
    cache.complete_reduct([])
    assert cache.n_checked_samples <= 2 * X.size
    reduct = reducts.find_genetic_reduct(table, rng, SMALL_CONFIG).reduct
    assert all(compute_reference_region(X, y, reduct))
    for subset in combinations(reduct, len(reduct) - 1):
        assert not all(compute_reference_region(X, y, subset))
    with pytest.raises(InputError, match="too large for the exact search"):
        reducts.smallest_reducts(table)


def test_unknown_search_method_raises_with_suggestion():
    with pytest.raises(InputError, match="Did you mean 'greedy'"):
        reducts.find_reduct(DecisionTable([[0]], [0]), "gredy", np.random.default_rng(0))
