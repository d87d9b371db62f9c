"""`tune` and `reduct` on repeated rows, identifier columns, dates and very wide tables."""

import csv
import json

import numpy as np
import pandas as pd
import pytest

from fire.io.tables import read_table
from fire.utils.errors import InputError

ROW_COUNT = 150
SEARCH_OPTIONS = ("--budget", 20, "--folds", 3)
RNG = np.random.default_rng(1)
UNIX_TIMES = 1_700_000_000 + RNG.exponential(5000, ROW_COUNT).cumsum()
IDENTIFIERS = {
    "row numbers": np.arange(ROW_COUNT),
    "descending": np.arange(ROW_COUNT)[::-1] * 10,
    "deleted rows": np.sort(RNG.choice(400, ROW_COUNT, replace=False)),
    "random increments": RNG.integers(1, 50, ROW_COUNT).cumsum(),
    "blocks": np.r_[1000:1075, 5000:5075],
    "shuffled keys": np.r_[RNG.permutation(75), 75 + RNG.permutation(75)],
    "missing value": np.r_[np.nan, 1:ROW_COUNT],
    "elapsed time": np.arange(ROW_COUNT) * 0.04 + RNG.normal(0, 0.002, ROW_COUNT),
    "Unix time": UNIX_TIMES,
    "timestamps": pd.to_datetime(UNIX_TIMES.round(), unit="s"),
    "repeated dates": pd.to_datetime(UNIX_TIMES, unit="s").strftime("%d.%m.%Y"),
    "text": [f"sample {index}" for index in range(ROW_COUNT)],
}
MEASUREMENTS = {
    "normal": np.sort(RNG.normal(size=ROW_COUNT)),
    "uniform": np.sort(RNG.uniform(size=ROW_COUNT)),
    "ages": np.sort(RNG.integers(18, 90, ROW_COUNT)),
    "incomes": np.sort(RNG.lognormal(11, 0.5, ROW_COUNT).astype(int)),
    "birth dates": pd.to_datetime(np.r_[RNG.integers(-9000, 0, 75), RNG.integers(0, 9000, 75)], unit="D"),
}


@pytest.fixture
def noise_table():
    """Return random features, sorted by a label that they do not predict."""
    features = np.random.default_rng(0).normal(size=(ROW_COUNT, 6)).round(3)
    return pd.DataFrame(features, columns=list("abcdef")).assign(label=np.repeat(["x", "y"], 75))


@pytest.fixture
def run_command(run_cli, tmp_path):
    def run_on_table(command, table, *options):
        table.to_csv(path := tmp_path / "table.csv", index=False)
        exit_code, stdout, stderr = run_cli(command, path, "--label", "label", "--json", *options)
        assert exit_code == 0, stderr
        return json.loads(stdout)

    return run_on_table


@pytest.mark.parametrize("has_row_numbers", [False, True])
def test_tune_groups_repeated_rows(run_command, noise_table, has_row_numbers):
    table = pd.concat([noise_table] * 3, ignore_index=True)
    result = run_command("tune", table.reset_index() if has_row_numbers else table, *SEARCH_OPTIONS)
    assert result["test_accuracy"] < 0.68
    assert result["cv_accuracy"] < 0.68
    assert np.ptp(result["test_interval"]) > 0.25  # of 45 rows, not 135
    assert result["repeated_rows"] == 300


def test_tune_does_not_group_low_cardinality_rows(run_command):
    table = pd.DataFrame(np.random.default_rng(0).integers(2, size=(80, 2)), columns=["a", "b"])
    assert (
        run_command("tune", table.assign(label=table["a"] ^ table["b"]), *SEARCH_OPTIONS)["test_accuracy"]
        == 1
    )


def test_tune_excludes_row_numbers(run_command, noise_table):
    table = noise_table.assign(n=range(ROW_COUNT))
    result = run_command("tune", table, *SEARCH_OPTIONS)
    assert result["test_accuracy"] < 0.68
    assert result["identifier_columns"] == ["n"]
    assert run_command("tune", table, *SEARCH_OPTIONS, "--keep", "N")["test_accuracy"] > 0.8


@pytest.mark.parametrize("values", IDENTIFIERS.values(), ids=IDENTIFIERS)
def test_reduct_excludes_identifiers(run_command, noise_table, values):
    result = run_command("reduct", noise_table.assign(n=values), "--search", "greedy")
    assert "n" not in result["reduct"]
    assert result["identifier_columns"] == ["n"]


@pytest.mark.parametrize("values", MEASUREMENTS.values(), ids=MEASUREMENTS)
def test_reduct_keeps_sorted_measurements(run_command, noise_table, values):
    assert "n" in run_command("reduct", noise_table.assign(n=values), "--search", "greedy")["reduct"]


def test_reduct_rules_require_overwrite(run_cli, noise_table, tmp_path):
    noise_table.to_csv(path := tmp_path / "table.csv", index=False)
    (rules_path := tmp_path / "rules.csv").write_text("my notes")
    arguments = ("reduct", path, "--label", "label", "--rules", rules_path)
    assert "--overwrite" in run_cli(*arguments)[2]
    assert rules_path.read_text() == "my notes"
    assert run_cli(*arguments, "--overwrite")[0] == 0
    assert run_cli(*arguments)[0] == 0


@pytest.mark.parametrize(("separator", "name_length"), [(",", 300), (";", 2200)])
def test_read_table_accepts_long_header(tmp_path, separator, name_length):
    names = [*(str(index).rjust(name_length, "g") for index in range(500)), "label"]
    pd.DataFrame(np.eye(3, 501), columns=names).to_csv(tmp_path / "wide.csv", sep=separator, index=False)
    cell_size_limit = csv.field_size_limit()
    assert list(read_table(tmp_path / "wide.csv", expected_columns=["label"])) == names
    assert csv.field_size_limit() == cell_size_limit


@pytest.mark.parametrize(
    "date_format",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%Y-%m-%dT%H:%MZ"],
)
def test_read_table_parses_dates(tmp_path, date_format):
    dates = pd.Series(pd.to_datetime(["2024-02-01", None, "2023-12-31"]))
    pd.DataFrame({"day": dates.dt.strftime(date_format), "x": 1}).to_csv(tmp_path / "t.csv", index=False)
    assert read_table(tmp_path / "t.csv")["day"].tolist() == dates.tolist()


@pytest.mark.parametrize("dates", [("01/02/2024", "03/04/2024"), ("13/02/2024", "02/13/2024")])
def test_read_table_rejects_ambiguous_dates(tmp_path, dates):
    pd.DataFrame({"day": dates, "x": 1}).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=f"line 2, column 'day': '{dates[0]}' may have the day or the month"):
        read_table(tmp_path / "t.csv")
