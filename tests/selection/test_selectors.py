import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from fire.selection import ChaoticGASelector, RoughSetSelector
from fire.selection.selectors import SeparabilityCriterion
from fire.utils.errors import InputError


def test_separability_equals_penalized_log_variance_ratio():
    y = np.arange(100) % 2
    feature = y + np.random.default_rng(0).normal(size=100)
    criterion = SeparabilityCriterion(np.column_stack([feature, 3 * feature + 1, np.ones(100)]), y)
    within_variance = (feature[::2].var() + feature[1::2].var()) / 2
    fitness = criterion(np.array([True, False, False]))
    assert fitness == pytest.approx(np.log(feature.var() / within_variance) - np.log(100) / 98, abs=1e-5)
    assert criterion(np.array([True, True, False])) < fitness
    assert criterion(np.array([True, False, True])) < fitness


def test_chaotic_ga_matches_exhaustive_search():
    X, y = make_classification(200, 12, n_informative=5, n_redundant=5, n_classes=3, random_state=0)
    X += np.random.default_rng(0).normal(0, 0.3, X.shape)
    masks = (np.arange(1, 2**12)[:, None] >> np.arange(12) & 1).astype(bool)
    expected = max(masks, key=SeparabilityCriterion(X, y))
    for seed in range(3):
        selector = ChaoticGASelector(generations=30, random_state=seed).fit(X, y)
        np.testing.assert_array_equal(selector.support_, expected)


@pytest.mark.parametrize("options", [{}, {"overlap": False}, {"plain": True}])
def test_chaotic_ga_selects_only_informative_features(options):
    y = np.arange(400) % 2
    X = np.random.default_rng(0).normal(size=(400, 8)) + np.outer(y, [1, 0, 0, 1, 0, 1, 0, 0])
    selector = ChaoticGASelector(generations=30, **options).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [0, 3, 5]


@pytest.mark.parametrize("search", ["genetic", "greedy", "exact"])
def test_rough_set_selector_accepts_strings_numbers_and_missing_values(search):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"noise": rng.random(200), "hue": rng.choice(["red", "blue", None], 200), "size": rng.random(200)}
    )
    y = (X["hue"] == "red") & (X["size"] > 0.5)
    selector = RoughSetSelector(cuts={"size": [0.5]}, search=search, generations=5)
    X_selected = selector.set_output(transform="pandas").fit_transform(X, y)
    pd.testing.assert_frame_equal(X_selected, X[["hue", "size"]])
    assert selector.core_ == [1, 2]
    assert selector.dependency_ == 1
    assert selector.rules_.query("then")["if"].tolist() == ["hue = red and size > 0.5"]


def test_rough_set_selector_in_pipeline():
    X = np.random.default_rng(0).integers(3, size=(200, 8))
    pipeline = make_pipeline(RoughSetSelector(generations=5), DecisionTreeClassifier())
    assert cross_val_score(pipeline, X, X[:, 2] == X[:, 5], cv=2).tolist() == [1, 1]


def test_empty_reduct_selects_all_features():
    selector = RoughSetSelector(generations=2).fit([[0, 1], [0, 1]], [0, 1])
    assert selector.reduct_ == []
    assert selector.dependency_ == 0
    assert selector.support_.tolist() == [True, True]


@pytest.mark.parametrize("selector", [RoughSetSelector(), ChaoticGASelector()])
def test_single_class_raises(selector):
    with pytest.raises(InputError, match="only one class"):
        selector.fit(np.eye(3), [1, 1, 1])
