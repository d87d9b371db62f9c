from itertools import combinations

import numpy as np
import pytest

from fire.selection import ChaoticGASelector, RoughSetSelector
from fire.selection.selectors import SeparabilityCriterion
from fire.tabular.examples import read_examples

pytestmark = pytest.mark.acceptance


@pytest.fixture
def read_real_table(real_data_directory):
    if not (real_data_directory / "tables").is_dir():
        pytest.skip("FLAMELAB_DATA has no tables directory")
    return lambda name: read_examples(real_data_directory / "tables" / f"{name}.csv", "label")


def compute_pandas_dependency(table, labels, columns):
    blocks = table.assign(decision=labels).groupby(list(columns), dropna=False)["decision"]
    return (blocks.transform("nunique") == 1).mean()


@pytest.mark.parametrize(
    ("name", "reduct_size", "core_size"),
    [
        ("soybean-small", 2, 0),
        ("mushroom", 4, 0),
        ("zoo", 5, 2),
        ("lymphography", 6, 0),
        ("m-of-n", 6, 6),
        ("tic-tac-toe", 8, 0),
        ("breast-cancer", 8, 8),
        ("vote", 9, 7),
    ],
)
def test_genetic_search_finds_minimum_reduct_and_core(read_real_table, name, reduct_size, core_size):
    table, labels = read_real_table(name)
    full_dependency = compute_pandas_dependency(table, labels, table.columns)
    for seed in range(3):
        selector = RoughSetSelector(random_state=seed).fit(table, labels)
        reduct = selector.get_feature_names_out()
        assert len(selector.reduct_) == reduct_size
        assert len(selector.core_) == core_size
        assert compute_pandas_dependency(table, labels, reduct) == full_dependency
        for subset in combinations(reduct, reduct_size - 1):
            assert compute_pandas_dependency(table, labels, subset) < full_dependency


def test_chaotic_ga_finds_exhaustive_optimum(read_real_table):
    table, labels = read_real_table("wdbc")
    values = table.to_numpy(float)[:, -16:]
    subsets = (np.arange(1, 2**16)[:, None] >> np.arange(16) & 1).astype(bool)
    optimum = max(map(SeparabilityCriterion(values, labels), subsets))
    selectors = [ChaoticGASelector(random_state=seed).fit(values, labels) for seed in range(10)]
    assert sum(selector.fitness_ == pytest.approx(optimum) for selector in selectors) >= 9
    assert max(selector.n_evaluations_ for selector in selectors) <= 0.05 * 2**16
