import json
from itertools import product

import pandas as pd
import pytest


@pytest.fixture
def table():
    """Return a table whose label depends on `size`, and on `hue` or its copy `tint`."""
    table = pd.DataFrame(product(["red", "blue"], range(20), [0, 1]), columns=["hue", "size", "noise"])
    is_fire = (table["hue"] == "red") & (table["size"] > 9)
    return table.assign(tint=table["hue"], label=is_fire.map({True: "fire", False: "lamp"}))


@pytest.fixture
def table_path(table, tmp_path):
    table.assign(name=[f"row {index}" for index in table.index]).to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def test_reduct_is_independent_of_format_and_column_order(table, tmp_path, run_cli):
    table.to_csv(tmp_path / "table.csv", index=False)
    table.iloc[:, ::-1].to_parquet(tmp_path / "table.parquet")
    table.to_excel(tmp_path / "table.xlsx", index=False)
    outputs = {run_cli("reduct", path, "--label", "label", "--json")[1] for path in tmp_path.iterdir()}
    assert len(outputs) == 1
    result = json.loads(outputs.pop())
    assert result["reduct"] in (["hue", "size"], ["size", "tint"])
    assert result["core"] == ["size"]
    assert result["dependency"] == 1
    assert result["cuts"]["size"][0] == 9.5


def test_reduct_warns_on_identifier_column(table_path, run_cli):
    _, _, stderr = run_cli("reduct", table_path, "--label", "label")
    assert "identifier columns (row numbers, keys or timestamps): 'name'" in stderr


@pytest.mark.parametrize(("suffix", "read_rules"), [(".csv", pd.read_csv), (".parquet", pd.read_parquet)])
def test_reduct_writes_rules(table_path, run_cli, suffix, read_rules):
    rules_path = table_path.with_name(f"rules{suffix}")
    options = ("--label", "label", "--ignore", "tint", "--search", "exact", "--rules", rules_path)
    _, stdout, _ = run_cli("reduct", table_path, *options)
    assert stdout.startswith("reduct      hue, size\n")
    assert read_rules(rules_path).groupby("then")["support"].sum().to_dict() == {"fire": 20, "lamp": 60}


def test_reduct_does_not_overwrite_input(table_path, run_cli):
    content = table_path.read_bytes()
    exit_code, _, stderr = run_cli("reduct", table_path, "--label", "label", "--rules", table_path)
    assert exit_code != 0
    assert "would overwrite" in stderr
    assert table_path.read_bytes() == content
