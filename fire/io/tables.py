"""Read a table or manifest from CSV, TSV, Parquet or a spreadsheet."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from python_calamine import CalamineError

from fire.io.table_cells import convert_columns
from fire.io.table_rows import RawTable, normalize_name, read_text_table, read_workbook_table
from fire.utils.errors import InputError, format_suggestion

MAX_BYTES = 2 * 10**9
MAX_CELLS = 200_000_000
MAX_COLUMNS = 25_000
BATCH_CELLS = 200_000
WHITESPACE = " \t\r\n\0\xa0\u200b\u202f\u3000\ufeff"
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    path: Path,
    *,
    text: bool = False,
    expected_columns: Sequence[str] = (),
    label: str | None = None,
    ignore: Sequence[str] = (),
) -> pd.DataFrame:
    """Read the table in `path`, detecting its format from the content.

    Parameters
    ----------
    text : bool
        Return every column as strings, which preserves values such as "01" and "NA".
    expected_columns : sequence of str
        Required columns. They identify the header row, match in any case, and are returned as spelled here.
    label : str, optional
        The column of `expected_columns` that must have a value in every row.
    ignore : sequence of str
        The columns of `expected_columns` to drop without parsing.

    Returns
    -------
    DataFrame
        Numeric columns (NaN if missing), datetime64 columns, and stripped strings (empty if missing).
    """
    try:
        with path.open("rb") as file:
            signature = file.read(4)
        if not path.is_file():
            raise InputError("is a pipe or a device. Save the table to a file.")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"over the limit of {MAX_BYTES // 10**9} GB")
        if signature == b"PAR1":
            columns, line_numbers, separator = _read_parquet_columns(path, expected_columns), None, None
        else:
            read_raw_table = read_workbook_table if signature in WORKBOOK_SIGNATURES else read_text_table
            raw_table = read_raw_table(path, expected_columns)
            columns, line_numbers = _collect_columns(raw_table, expected_columns, pad=text)
            separator = raw_table.separator
        if not any(map(len, columns.values())):
            raise InputError("there are no rows below the header")
        for name in ignore:
            columns.pop(name, None)
        if text:
            return pd.DataFrame({name: _strip_cells(columns[name]).to_pandas() for name in columns})
        return pd.DataFrame(convert_columns(columns, line_numbers, separator, label), copy=False)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeError as error:
        raise InputError(f"{path}: is not UTF-8 throughout. Save it as UTF-8.") from error
    except (OSError, CalamineError, pa.ArrowException, csv.Error, BadZipFile) as error:
        reason = getattr(error, "strerror", None) or f"corrupt, or not a table ({error})"
        raise InputError(f"{path}: {reason}") from error


def _read_parquet_columns(path: Path, expected: Sequence[str]) -> dict[str, pa.ChunkedArray]:
    with pq.ParquetFile(path) as file:
        stored_names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        _check_size(file.metadata.num_rows, len(stored_names))
        columns = {}
        for name, stored_name in zip(_resolve_names(stored_names, expected), stored_names, strict=True):
            cells = file.read([stored_name], use_threads=False).column(0)
            if pa.types.is_nested(cells.type):
                raise InputError(f"column {name!r} has a nested type. Flatten it into scalar columns.")
            is_numeric = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
            columns[name] = cells if is_numeric else _strip_cells(cells)
    return columns


def _collect_columns(
    table: RawTable, expected: Sequence[str], pad: bool
) -> tuple[dict[str, pa.ChunkedArray], np.ndarray]:
    """Return the stripped cells by column, and the line number of each row."""
    names = _resolve_names(table.header, expected)
    chunks: list[list[pa.Array]] = [[] for _ in names]
    rows, line_numbers, row_count = _iterate_rows(table, pad), [np.empty(0, int)], 0
    while batch := list(islice(rows, max(100, BATCH_CELLS // len(names)))):
        row_count += len(batch)
        _check_size(row_count, len(names))
        batch_numbers, cells = zip(*batch, strict=True)
        line_numbers.append(np.array(batch_numbers))
        flat_cells = _strip_cells(pa.array(cells, pa.list_(pa.string())).values)
        starts = np.arange(0, len(flat_cells), len(names))
        for index, column in enumerate(chunks):
            column.append(flat_cells.take(starts + index))
    columns = {name: pa.chunked_array(parts, pa.string()) for name, parts in zip(names, chunks, strict=True)}
    for index, name in enumerate(names):
        if not table.header[index].strip() and _is_empty_or_index(columns[name], is_first=index == 0):
            del columns[name]
    return columns, np.concatenate(line_numbers)


def _iterate_rows(raw_table: RawTable, pad: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield rows at the header's width, skipping empty rows and the headers of concatenated files."""
    width = len(raw_table.header)
    named_count = max(index for index, name in enumerate(raw_table.header, 1) if name.strip())
    for line, row in raw_table.rows:
        if row == raw_table.header or not any(map(str.strip, row)):
            continue
        if len(row) != width:
            if row == ["```"]:
                continue
            if any(map(str.strip, row[width:])) or (len(row) < named_count and not pad):
                raise InputError(
                    f"line {line} has {len(row)} cells, but the header has {named_count}. "
                    f"Remove notes below the table, and quote values that contain {raw_table.separator!r}."
                )
            row = (row + [""] * width)[:width]
        yield line, row


def _is_empty_or_index(cells: pa.ChunkedArray, is_first: bool) -> bool:
    """Return whether an unnamed column is empty, or is the row index that pandas and R write."""
    values = cells.to_pylist()
    return not any(values) or (is_first and all(map(str.isdigit, values)) and len(set(values)) == len(values))


def _resolve_names(header: Sequence[str], expected: Sequence[str]) -> list[str]:
    _check_size(0, len(header))
    names = [" ".join(cell.split()) or f"column {index}" for index, cell in enumerate(header, 1)]
    for expected_name in expected:
        if expected_name not in names:
            key = normalize_name(expected_name)
            names = [expected_name if normalize_name(name) == key else name for name in names]
        if expected_name not in names:
            suggestion = format_suggestion(expected_name, names[:100])
            raise InputError(f"there is no column {expected_name!r}. {suggestion}")
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"more than one column is named {duplicates[0]!r}. Rename or remove one.")
    return names


def _strip_cells(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pc.utf8_trim(pc.fill_null(cells.cast(pa.string()), ""), WHITESPACE)


def _check_size(row_count: int, column_count: int) -> None:
    if column_count > MAX_COLUMNS or row_count * column_count > MAX_CELLS:
        raise InputError(f"over the limit of {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells")
