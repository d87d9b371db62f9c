import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from fire.selection.discretization import assign_bins, categorize_columns, fit_bin_edges
from fire.selection.rough_sets import extract_decision_rules
from fire.utils.errors import InputError


@pytest.mark.parametrize("n_bins", [2, 3, 4])
def test_bin_edges_match_entropy_tree_thresholds(n_bins):
    rng = np.random.default_rng(n_bins)
    y = rng.integers(4, size=400)
    X = (y + rng.normal(0, 0.3, 400))[:, None]
    tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=n_bins).fit(X, y).tree_
    assert fit_bin_edges(X, y, n_bins)[0] == pytest.approx(np.sort(tree.threshold[tree.feature == 0]))


def test_uninformative_feature_gets_equal_frequency_bins():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 1))
    bin_edges = fit_bin_edges(X, rng.integers(2, size=1000), 4)
    assert np.bincount(assign_bins(X, bin_edges)[:, 0]).tolist() == [250] * 4


def test_fixed_edges_take_precedence_and_pure_bins_are_not_split():
    X = np.array([[1.0, 1], [2, 2], [4, 4], [5, 5]])
    bin_edges = fit_bin_edges(X, np.array(list("aabb")), 4, {1: [4.5, 1.5]})
    assert bin_edges.tolist() == [[3, np.inf], [1.5, 4.5]]
    assert assign_bins(X, bin_edges).tolist() == [[0, 0], [0, 1], [1, 1], [1, 2]]


@pytest.mark.parametrize("pair", [(1.0, np.nextafter(1, 2)), (1.5e308, 1.7e308), (-1e-320, 0)])
def test_bin_edge_separates_adjacent_and_extreme_floats(pair):
    X = np.array(pair)[:, None]
    assert assign_bins(X, fit_bin_edges(X, np.array([0, 1]))).ravel().tolist() == [0, 1]


def test_categorize_columns_bins_only_continuous_columns():
    sizes = np.r_[np.nan, np.arange(1.0, 20)]
    table = pd.DataFrame({"size": sizes, "legs": [2, 4] * 10, "hue": "red"})
    y = np.where(sizes > 9, "big", "small")
    categories, bin_edges = categorize_columns(table, y, 4)
    assert {name: edges.tolist() for name, edges in bin_edges.items()} == {"size": [9.5]}
    assert extract_decision_rules(categories[["size", "hue"]], y).to_numpy().tolist() == [
        ["size > 9.5 and hue = red", "big", 10, 1],
        ["size <= 9.5 and hue = red", "small", 9, 1],
        ["size is missing and hue = red", "small", 1, 1],
    ]
    assert categorize_columns(table, y, None)[1] == {}


@pytest.mark.parametrize(
    ("n_bins", "fixed_edges", "message"),
    [(1, None, "`bins` must"), (2, {"sise": [1]}, "Did you mean 'size'"), (2, {"size": [np.nan]}, "finite")],
)
def test_invalid_parameter_raises(n_bins, fixed_edges, message):
    with pytest.raises(InputError, match=message):
        categorize_columns(pd.DataFrame({"size": np.arange(20.0)}), np.arange(20) % 2, n_bins, fixed_edges)
