from dataclasses import replace

import numpy as np
import pytest

from fire.inference.classifier import BLOCK_ROW_COUNT
from fire.pipelines.flames.config import FlamesConfig, TuneConfig
from fire.pipelines.flames.training import APPEARANCE_COMPONENT_COUNT, fit_classifier, fit_preprocessor
from tests.support.feature_tables import generate_feature_tables


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    directory, config = tmp_path_factory.mktemp("flames"), FlamesConfig(methods=["full"])
    return generate_feature_tables("flames", directory, config, file_count=120, test_size=0)["full"]


@pytest.fixture(scope="module")
def training_features(features):
    return features.select(np.arange(120) % 3 > 0)


@pytest.fixture(scope="module")
def evaluation_features(features):
    return features.select(np.arange(120) % 3 == 0)


def fit_with_overrides(features, **tune_overrides):
    return fit_classifier(features, FlamesConfig(tune=TuneConfig(budget=15, folds=3, **tune_overrides)), 0)


def test_fit_classifier_is_accurate_and_records_search(training_features, evaluation_features):
    classifier, tables = fit_with_overrides(training_features)
    assert np.mean(classifier.predict(evaluation_features.values) == evaluation_features.labels) >= 0.8
    assert len(tables["search"]) == 15


@pytest.mark.parametrize(("landmarks", "expected_count"), [(20, 20), (1000, 80)])
def test_landmarks_limit_model_size(training_features, landmarks, expected_count):
    classifier = fit_with_overrides(training_features, landmarks=landmarks).classifier
    assert len(classifier.expansion.points) == expected_count


def test_full_recall_threshold_is_below_zero_false_alarm_threshold(training_features):
    high_recall = fit_with_overrides(training_features, threshold={"recall": 1}).classifier
    high_specificity = fit_with_overrides(training_features, threshold={"false_alarm_rate": 0}).classifier
    assert 0 < high_recall.threshold < high_specificity.threshold < 1


def test_near_constant_feature_does_not_dominate(training_features, evaluation_features):
    X_train, X_test = training_features.values.copy(), evaluation_features.values.copy()
    X_train[:, 0] = np.arange(80) % 2 * 1e-7
    X_test[:, 0] = 0.02
    classifier = fit_with_overrides(replace(training_features, values=X_train)).classifier
    assert np.mean(classifier.predict(X_test) == evaluation_features.labels) >= 0.8


def test_appearance_and_pair_blocks_have_equal_variance(training_features):
    X = fit_preprocessor(training_features, 0.5, seed=0).transform(training_features.values)
    appearance_variances, pair_variances = np.hsplit(X.var(axis=0), [APPEARANCE_COMPONENT_COUNT])
    assert appearance_variances.sum() == pytest.approx(X.shape[1] / 2, rel=1e-4)
    assert pair_variances.sum() == pytest.approx(X.shape[1] / 2, rel=1e-4)


def test_preprocessor_output_is_independent_of_block_size(training_features):
    X, preprocessor = training_features.values, fit_preprocessor(training_features, 0.5, seed=0)
    repeats = (BLOCK_ROW_COUNT // len(X) + 2, 1)
    expected = np.tile(preprocessor.transform(X), repeats)
    np.testing.assert_allclose(preprocessor.transform(np.tile(X, repeats)), expected, atol=1e-8)
