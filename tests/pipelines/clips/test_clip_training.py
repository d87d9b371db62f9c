from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fire.features.table import FeatureTable
from fire.pipelines.clips.comparison import compare_methods
from fire.pipelines.clips.config import ClipsConfig, DiscretizeConfig
from fire.pipelines.clips.discretization import build_decision_tables
from fire.pipelines.clips.training import fit_classifier, subsample_windows
from fire.utils.errors import InputError
from fire.vision.candidate_region import COLUMNS

SMALL_SEARCH = {"budget": 4, "folds": 2, "genetic": {"generations": 5}}


@pytest.fixture(scope="module")
def features():
    """Return windows labelled fire if `corners` and `flicker` are both high; other features are noise."""
    rng = np.random.default_rng(0)
    values = rng.random((240, 6)).astype(np.float32)
    is_high = rng.random((240, 2)) < 0.7
    values[:, [1, 5]] += 2 * is_high
    clip_indices = np.arange(240) // 2
    index = pd.DataFrame(
        {
            "file": clip_indices.astype(str),
            "label": np.where(is_high.all(axis=1), "fire", "other"),
            "group": clip_indices.astype(str),
            "split": np.where(clip_indices < 90, "train", "test"),
            "start": np.arange(240) % 2.0,
        }
    )
    return FeatureTable(index, list(COLUMNS), values, {"method": "paper", "positive": "fire"})


def test_build_decision_tables_ignores_test_rows(features):
    corrupted = replace(features, values=np.where(features.index[["split"]] == "test", 99, features.values))
    expected = build_decision_tables(features, DiscretizeConfig())
    tables = build_decision_tables(corrupted, DiscretizeConfig())
    pd.testing.assert_frame_equal(tables["cuts"], expected["cuts"])
    np.testing.assert_array_equal(tables["table"]["corners"], features.select_training().values[:, 1] > 1.5)


def test_build_decision_tables_sorts_fixed_edges(features):
    edges = build_decision_tables(features, DiscretizeConfig(cuts={"flicker": [2.5, 0.5]}))["cuts"]
    assert edges.loc[edges["feature"] == "flicker", "cut"].tolist() == [0.5, 2.5]


def test_build_decision_tables_rejects_unknown_feature(features):
    with pytest.raises(InputError, match=r"clips\.discretize\.cuts.*Did you mean 'flicker'"):
        build_decision_tables(features, DiscretizeConfig(cuts={"flickr": [1]}))


@pytest.mark.parametrize("uses_bins", [False, True])
def test_fit_classifier_recovers_reduct_and_rule(features, uses_bins):
    config, test = ClipsConfig(tune=SMALL_SEARCH | {"discretised": uses_bins}), features.select_test()
    classifier, tables = fit_classifier(features.select_training(), config, 0)
    assert set(tables) == {"search", "reduct", "rules", "generations"}
    assert tables["reduct"].to_numpy()[:, :3].tolist() == [["corners", True, 1], ["flicker", True, 1]]
    (rule,) = tables["rules"].query("then == 'fire'").to_dict("records")
    assert rule["if"].startswith("corners > 1.")
    assert " and flicker > 1." in rule["if"]
    assert rule["confidence"] == 1
    assert classifier.preprocessor.feature_indices.tolist() == [1, 5]
    np.testing.assert_array_equal(classifier.predict(test.values), test.labels)


def test_fit_classifier_uses_bin_edges_of_discretize_stage(features):
    config = ClipsConfig(tune=SMALL_SEARCH | {"discretised": True, "reduce": []})
    classifier = fit_classifier(features.select_training(), config, 0).classifier
    expected = build_decision_tables(features, config.discretize)["cuts"]["cut"]
    np.testing.assert_array_equal(classifier.preprocessor.bin_edges.ravel(), expected)


def test_fit_classifier_accepts_constant_features(features):
    constant = replace(features, values=np.zeros_like(features.values)).select_training()
    classifier, tables = fit_classifier(constant, ClipsConfig(tune=SMALL_SEARCH), 0)
    assert tables["reduct"].empty
    np.testing.assert_allclose(classifier.predict_proba(constant.values), 0.5, atol=0.1)


def test_subsample_windows_reduces_longest_clips(features):
    index = features.index.assign(file=np.repeat(["a", "b", "c"], [10, 80, 150]))
    windows = subsample_windows(replace(features, index=index), 100)
    assert windows.index["file"].value_counts().to_dict() == {"a": 10, "b": 45, "c": 45}


def test_compare_methods_scores_four_subsets_in_two_encodings(features):
    section = compare_methods({"paper": features}, ClipsConfig(compare=SMALL_SEARCH), 0)
    table = section.tables["comparison"].set_index(["choice", "values"])
    assert len(table) == 8
    assert table.loc[("GA, paper's fitness", "discretised"), "features"] == "corners, flicker"
    assert table.loc[("GA, paper's fitness", "discretised"), "accuracy"] == 1
    assert table.loc[("fixed", "undiscretised"), "accuracy"] < 0.9
    assert set(section.figures) == {"comparison", "features", "reduct_search"}
