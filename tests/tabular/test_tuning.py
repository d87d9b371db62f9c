import json
import logging

import numpy as np
import pandas as pd
import pytest

from fire.tabular import tuning
from fire.tabular.tuning import tune_table
from fire.training.config import SearchConfig
from fire.utils.errors import InputError

CONFIG = SearchConfig(budget=12, folds=3)


@pytest.fixture
def table():
    """Return a table whose label `kind` is the XOR of a large-scale numeric column and a text column."""
    rng = np.random.default_rng(0)
    signs, colors = rng.choice([-1, 1], 120), rng.choice(["red", "blue"], 120)
    return pd.DataFrame(
        {
            "id": [f"row {index}" for index in range(120)],
            "size": 1e6 * (signs + rng.normal(0, 0.1, 120)),
            "color": colors,
            "incomplete": np.where(rng.random(120) < 0.2, np.nan, 1.0),
            "empty": np.nan,
            "kind": np.where((signs > 0) == (colors == "red"), "yes", "no"),
        }
    )


def write_csv(table, directory):
    table.to_csv(directory / "table.csv", index=False)
    return directory / "table.csv"


def test_tune_supports_numeric_text_and_missing_values(table, tmp_path, run_cli):
    path = write_csv(table, tmp_path)
    _, stdout, _ = run_cli("tune", path, "--label", "kind", "--budget", 12, "--folds", 3, "--json")
    result = json.loads(stdout)
    assert set(result["best_params"]) == {"c1", "c2", "sigma"}
    assert result["cv_accuracy"] > 0.9
    assert result["test_accuracy"] > 0.9
    assert result == tune_table(path, "kind", CONFIG)


def test_tune_table_excludes_ignored_column(table, tmp_path):
    assert tune_table(write_csv(table, tmp_path), "kind", CONFIG, ignore=["color"])["test_accuracy"] < 0.75


def test_tune_table_subsamples_search_rows(table, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(tuning, "MAX_SEARCH_ROWS", 40)
    caplog.set_level(logging.INFO, tuning.__name__)
    table.loc[:2, "kind"] = "rare"
    assert tune_table(write_csv(table, tmp_path), "kind", CONFIG)["test_accuracy"] > 0.8
    assert "Searching on 4" in caplog.text


@pytest.mark.parametrize(
    ("corrupt_table", "message"),
    [
        (lambda table: table.assign(kind=["rare", *table["kind"][1:]]), "'rare' has 1"),
        (lambda table: table.assign(size=[np.inf, *table["size"][1:]]), "'size' has a magnitude above"),
        (lambda table: table.assign(kind=table["id"]), "120 classes"),
        (lambda table: table[["id", "empty", "kind"]], "no usable features"),
        (lambda table: table[["id", "kind"]], "all feature columns are identifiers"),
    ],
)
def test_tune_table_rejects_invalid_table(table, tmp_path, corrupt_table, message):
    with pytest.raises(InputError, match=message):
        tune_table(write_csv(corrupt_table(table), tmp_path), "kind", CONFIG)
