"""Files of format 1, made from demo data by release 0.1.0. Every later release must open them unchanged.

Never regenerate these fixtures; a new format gets its own directory.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

import fire
from fire.features.table import FeatureTable

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures/format-1"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_stored_model_reproduces_its_prediction(name):
    expected = EXPECTED[name]
    (row,) = fire.predict(FIXTURE_DIRECTORY / f"{name}.safetensors", FIXTURE_DIRECTORY / expected["input"])
    assert row["label"] == expected["label"]
    assert row["score"] == pytest.approx(expected["score"], abs=0.005)


def test_stored_features_reproduce_stored_predictions():
    features = FeatureTable.read(FIXTURE_DIRECTORY / "features.parquet").select_test()
    stored = pd.read_parquet(FIXTURE_DIRECTORY / "predictions.parquet").query("method == 'paper'")
    classifier = fire.load_model(FIXTURE_DIRECTORY / "flames-paper.safetensors").classifier
    labels, scores = classifier.decode_predictions(classifier.predict_proba(features.values))
    assert features.index["file"].tolist() == stored["file"].tolist()
    assert labels.tolist() == stored["predicted"].tolist()
    assert scores == pytest.approx(stored["score"].to_numpy())
