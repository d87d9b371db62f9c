import numpy as np
import openpyxl
import pandas as pd
import pytest

from fire.io import table_rows, tables
from fire.io.tables import read_table
from fire.tabular.examples import read_examples
from fire.utils.errors import InputError

CLEAN_CSV = "mass,town,label\n1234.5,Zürich,fire\n-2.25,São Paulo,lamp\n30,Zürich,fire\n"
VALUES = {
    "mass": [1234.5, -2.25, 30],
    "town": ["Zürich", "São Paulo", "Zürich"],
    "label": ["fire", "lamp", "fire"],
}
ROWS = [list(VALUES), *map(list, zip(*VALUES.values(), strict=True))]
SEMICOLON_CSV = CLEAN_CSV.replace(",", ";")
NUMERIC_CSV = "x,label\n" + "".join(f"{index}.5,{'ab'[index % 2]}\n" for index in range(30))


@pytest.fixture
def write_table(tmp_path):
    def write_content(content):
        path = tmp_path / "table.csv"
        if isinstance(content, dict):
            workbook = openpyxl.Workbook()
            for name, rows in content.items():
                sheet = workbook.create_sheet(name)
                for row in rows:
                    sheet.append(row)
            workbook.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


EQUIVALENT_TABLES = {
    "clean": CLEAN_CSV,
    "byte-order mark": CLEAN_CSV.encode("utf-8-sig"),
    "Unicode text": CLEAN_CSV.replace(",", "\t").encode("utf-16"),
    "Windows code page": CLEAN_CSV.encode("cp1252"),
    "combining accents": CLEAN_CSV.replace("ü", "u\u0308", 1),
    "Windows line ends": CLEAN_CSV.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN_CSV.replace("\n", "\r"),
    "spaces": CLEAN_CSV.replace(",", " , "),
    "quotes": pd.DataFrame(VALUES).to_csv(index=False, quoting=1),
    "row numbers": pd.DataFrame(VALUES).to_csv(),
    "title": "Results, 2024\n\n" + CLEAN_CSV,
    "separator line": "sep=;\n" + SEMICOLON_CSV,
    "empty rows and column": CLEAN_CSV.replace("\n", ",\n\n") + ",,,\n",
    "concatenated files": CLEAN_CSV.replace("30,", "mass,town,label\n30,"),
    "header case": CLEAN_CSV.replace("label", "LABEL "),
    "decimal commas": SEMICOLON_CSV.replace(".", ",").replace("1234", "1.234"),
    "thousands commas": CLEAN_CSV.replace("1234.5", '"1,234.5"'),
    "parenthesized negative": CLEAN_CSV.replace("-2.25", "(2.25)"),
    "typographic minus": CLEAN_CSV.replace("-", "\u2212"),
    "units": CLEAN_CSV.replace("5,", "5 kg,").replace("30,", "30 kg,"),
    "workbook": {"data": ROWS},
    "notes sheet and margins": {"notes": [["Read me"]], "data": [[], *([None, *row] for row in ROWS)]},
}


@pytest.mark.parametrize("content", EQUIVALENT_TABLES.values(), ids=EQUIVALENT_TABLES)
def test_table_variants_are_equivalent(write_table, content):
    assert read_table(write_table(content), expected_columns=["label"]).to_dict("list") == VALUES


def test_parquet_index_is_dropped(tmp_path):
    pd.DataFrame(VALUES, index=[7, 3, 5]).astype({"town": "category"}).to_parquet(tmp_path / "t")
    assert read_table(tmp_path / "t").to_dict("list") == VALUES


def test_utf8_is_not_misdetected(write_table, caplog, monkeypatch):
    monkeypatch.setattr(table_rows, "HEAD_BYTES", 1000)
    for ascii_row_count in (0, 500):
        table = read_table(
            write_table("x,label\n" + "1,plain\n" * ascii_row_count + "1,Roë Fösü-Duçfélâ\n" * 20)
        )
        assert table["label"].iloc[-1] == "Roë Fösü-Duçfélâ"
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "?", "N/A", "#DIV/0!"], [1, np.nan, np.nan, np.nan]),
        (["y", "?", "NA", "none"], ["y", "?", "NA", "none"]),
        (["1", "1a", "2a", "3a"], ["1", "1a", "2a", "3a"]),
        (["TRUE", "true", "False"], ["true", "true", "false"]),
        (["Aa", "aa", "aa", "Aa"], ["Aa", "aa", "aa", "Aa"]),
    ],
)
def test_cells_are_parsed_as_numeric_missing_or_categorical(write_table, cells, expected):
    table = read_table(write_table("x,label\n" + "".join(f"{cell},a\n" for cell in cells)))
    np.testing.assert_array_equal(table["x"], expected)


def test_text_option_disables_conversion(write_table):
    assert read_table(write_table("a,b\n01,NA\n1,\n"), text=True).to_dict("list") == {
        "a": ["01", "1"],
        "b": ["NA", ""],
    }


def test_decimal_commas_imply_thousands_points(write_table):
    rows = [["a", "b", "label"], ["1,5", "37.821", "x"], ["2,5", "1.000", "y"]]
    assert read_table(write_table({"data": rows}))["b"].tolist() == [37821, 1000]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN_CSV.encode("cp1252"), "read as Windows-1252"),
        ("x,label\n" + "1,a\n2,b\n" * 20 + "about 2,b\n", "line 42, column 'x': 'about 2' is not a number"),
        ("x,label\n" + "1,yes\n2,Yes\n" * 2, "is a separate category"),
    ],
)
def test_read_table_warns_on_ambiguous_cells(write_table, caplog, content, message):
    read_table(write_table(content))
    assert message in caplog.text


INVALID_TABLES = {
    "the file is empty": "",
    "no rows below the header": "x,label\n",
    "not a table": b"\x89PNG\r\n\x1a\n" + bytes(range(256)),
    "corrupt, or not a table": b"PAR1 and no more",
    "Did you mean 'lable'": CLEAN_CSV.replace("label", "lable"),
    "more than one column is named 'mass'": CLEAN_CSV.replace("town", "mass"),
    "line 3 has 4 cells": CLEAN_CSV.replace("São Paulo", "São, Paulo"),
    "line 4 has 2 cells": CLEAN_CSV[:-8],
    "line 3 has an unmatched quote": CLEAN_CSV.replace("lamp", '"lamp'),
    "line 3, column 'label' has no class": CLEAN_CSV.replace("lamp", ""),
    "line 32, column 'x': 'Total' starts a row of totals": NUMERIC_CSV + "Total,30\n",
    "line 5, column 'x': '3.S' is not a number": NUMERIC_CSV.replace("\n3.5", "\n3.S"),
    "'Fire' differs from 'fire'": CLEAN_CSV + "1,Bern,fire\n2,Bern,Fire\n",
    "decimal mark or a thousands separator": "x;label\n1.234;a\n2.500;b\n",
    "each contain a table": {"2023": ROWS, "2024": ROWS},
    "no column besides": "label\na\nb\n",
    "Two classes or more": CLEAN_CSV.replace("lamp", "fire"),
    "measurements, not classes": NUMERIC_CSV.replace("x,label", "label,x"),
}


@pytest.mark.parametrize(("message", "content"), INVALID_TABLES.items(), ids=INVALID_TABLES)
def test_error_names_file_and_cause(write_table, message, content):
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        read_examples(write_table(content), "label")


def test_ignored_column_is_not_parsed(write_table):
    columns, _ = read_examples(write_table("id;x;label\n1.234;1;a\n2.500;2;b\n"), "label", ["ID"])
    assert list(columns) == ["x"]


@pytest.mark.parametrize(
    ("module", "limit", "content"),
    [
        (tables, "MAX_BYTES", CLEAN_CSV),
        (tables, "MAX_CELLS", CLEAN_CSV),
        (tables, "MAX_COLUMNS", CLEAN_CSV),
        (table_rows, "MAX_WORKBOOK_BYTES", {"data": ROWS}),
        (table_rows, "MAX_SHEET_CELLS", {"data": ROWS}),
    ],
)
def test_size_limits_are_enforced(write_table, monkeypatch, module, limit, content):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match="over"):
        read_table(write_table(content))
