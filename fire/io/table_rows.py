"""Parse a text file or a workbook into a header and rows of strings."""

import csv
import logging
import unicodedata
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import median_high, mode
from typing import NamedTuple

import chardet
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fire.utils.errors import InputError

logger = logging.getLogger(__name__)

SEPARATORS = "\t;|,"  # in tie-breaking order: a comma may be a decimal mark
HEAD_ROWS = 100
HEAD_BYTES = 1 << 20
# A table has too few non-ASCII characters to distinguish more encodings.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030")
MAX_WORKBOOK_BYTES = 500 * 10**6  # uncompressed
MAX_SHEET_CELLS = 10_000_000
EMPTY_SCORE = (-1, False, 0)


class RawTable(NamedTuple):
    """An unconverted table. `separator` is None for a workbook."""

    header: list[str]
    rows: Iterator[tuple[int, list[str]]]  # below the header, each with its line number
    separator: str | None


def normalize_name(name: str) -> str:
    """Normalize the Unicode form, case, whitespace and trailing periods of `name` for comparison."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".") or name


def read_text_table(path: Path, expected: Sequence[str]) -> RawTable:
    """Read delimited text, detecting the encoding, the separator and the header with `expected` names."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    encoding = chardet.detect(head, max_bytes=HEAD_BYTES, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError("not a table in a known format (CSV, TSV, Parquet, xlsx, xls, ods)")
    encoding = encoding.replace("ascii", "utf-8")  # non-ASCII bytes may follow `head`
    if not encoding.lower().startswith("utf"):
        logger.warning("%s was read as %s. If names are decoded wrongly, save it as UTF-8.", path, encoding)
    # csv.Sniffer cannot replace this: title rows and decimal commas mislead it.
    heads = {separator: _read_first_rows(path, encoding, separator) for separator in SEPARATORS}
    separator = max(heads, key=lambda candidate: _score_rows(heads[candidate], expected))
    rows = heads[separator]
    if not any(map(_count_values, rows)):
        list(_iterate_text_rows(path, encoding, separator))  # raises if the first cell is too long
        raise InputError("the file is empty")
    index = _find_header(rows, expected)
    body = islice(_iterate_text_rows(path, encoding, separator), index + 1, None)
    return RawTable(rows[index], body, separator)


def read_workbook_table(path: Path, expected: Sequence[str]) -> RawTable:
    """Read the visible sheet whose header best matches the `expected` column names."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"decompresses to over {MAX_WORKBOOK_BYTES // 10**6} MB. Save the table as CSV."
                )
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        sheets = {
            sheet.name: _read_sheet_rows(workbook.get_sheet_by_name(sheet.name, load_merged_cells=True))
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        }
    scores = {name: _score_rows(rows[:HEAD_ROWS], expected)[:2] for name, rows in sheets.items()}
    best_score = max(scores.values(), default=EMPTY_SCORE[:2])
    if best_score == EMPTY_SCORE[:2]:
        raise CalamineError("no visible sheet has any cells")
    best_names = [name for name, score in scores.items() if score == best_score]
    if len(best_names) > 1 and best_score[0] == len(expected):
        raise InputError(f"the sheets {', '.join(map(repr, best_names))} each contain a table. Keep one.")
    rows = sheets[best_names[0]]
    index = _find_header(rows[:HEAD_ROWS], expected)
    return RawTable(rows[index], islice(enumerate(rows, 1), index + 1, None), None)


def _read_first_rows(path: Path, encoding: str, separator: str) -> list[list[str]]:
    """Read up to HEAD_ROWS rows. With the wrong `separator`, a long line exceeds csv's cell size limit."""
    rows: list[list[str]] = []
    with path.open(encoding=encoding, errors="replace", newline="") as file, suppress(csv.Error):
        rows.extend(islice(csv.reader(file, delimiter=separator, skipinitialspace=True), HEAD_ROWS))
    return rows


def _iterate_text_rows(path: Path, encoding: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    line = 1
    with path.open(encoding=encoding, newline="") as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"line {line} has an unmatched quote or an oversized cell ({error}).") from error


def _read_sheet_rows(sheet: CalamineSheet) -> list[list[str]]:
    if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MAX_SHEET_CELLS:
        raise InputError(f"sheet {sheet.name!r} spans over {MAX_SHEET_CELLS:,} cells. Save the table as CSV.")
    rows = [list(map(_format_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    return rows


def _format_cell(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _count_values(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _count_matches(row: list[str], expected: Sequence[str]) -> int:
    return len(set(map(normalize_name, row)) & set(map(normalize_name, expected)))


def _find_header(rows: list[list[str]], expected: Sequence[str]) -> int:
    """Return the index of the first row with the most `expected` names and about a full set of cells."""
    nonempty_rows = [row for row in rows if _count_values(row)]
    median_count, width = (
        median_high(map(_count_values, nonempty_rows)),
        mode(map(len, reversed(nonempty_rows))),
    )

    def score_row(row: list[str]) -> tuple[int, bool, bool]:
        is_full = 2 * _count_values(row) > median_count
        return _count_matches(row, expected), is_full and len(row) >= width - 1, is_full

    return max(range(len(rows)), key=lambda index: score_row(rows[index]))


def _score_rows(rows: list[list[str]], expected: Sequence[str]) -> tuple[int, bool, float]:
    """Score `rows` as a table by `expected` names, then multiple columns, then constant width."""
    if not any(map(_count_values, rows)):
        return EMPTY_SCORE
    header, *body = (row for row in rows[_find_header(rows, expected) :] if _count_values(row))
    regular_fraction = sum(len(row) == len(header) for row in body) / max(1, len(body))
    return _count_matches(header, expected), _count_values(header) > 1, regular_fraction
