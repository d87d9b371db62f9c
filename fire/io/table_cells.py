"""Convert columns of strings to numbers, dates or categories, rejecting ambiguous values."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fire.io.table_rows import normalize_name
from fire.utils.errors import InputError

logger = logging.getLogger(__name__)

MISSING = r"(?i)|\?|-+|\x{2013}|\x{2014}|\.|n/?a|nan|null|none|#[a-z/0]+[!?]?"
UNIT = r"[$€£¥] ?| ?[$€£¥%]$| ?[\pL°][\pL/23]*$"
NUMBER = {
    mark: rf"(?i)[+-]?(((\d+|[1-9]\d?\d?([{group} ']\d\d\d)+)(\{mark}\d*)?|\{mark}\d+)(e[+-]?\d+)?"
    r"|inf(inity)?)"
    for mark, group in (".,", ",.")
}
YEAR_LAST_DATE = r"^(\d\d?)([./-]) ?(\d\d?)[./-] ?(\d{4}|\d\d)\b"
MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = (
    r"(?i)(\d{4}[./-]\d\d?[./-]\d\d?|\d\d?[./-] ?\d\d?[./-] ?\d{4}|\d\d?/\d\d?/\d\d|\d\d[.-]\d\d[.-]\d\d"
    rf"|([a-z]+day,? )?(\d\d?[a-z.]*[ -]{MONTH_NAME}|{MONTH_NAME} \d\d?[a-z]*),?[ -](\d\d)?\d\d)"
    r"(,?[ T]\d\d?:\d\d[\d:.]*( ?[ap]m)?( ?(z|utc|[+-]\d\d:?\d\d))?)?"
)
TOTAL_LABELS = ("total", "totals", "grand total", "sum")
MAX_CODE_COUNT = 10  # with more distinct numbers, a column is numeric and text in it is an error

ValueDescriber = Callable[[str], str]


def convert_columns(
    columns: dict[str, pa.ChunkedArray], lines: np.ndarray | None, separator: str | None, label: str | None
) -> dict[str, pd.Series]:
    """Convert `columns`, removing each entry so that its strings are freed at once.

    Parameters
    ----------
    lines : ndarray of shape (n_rows,), or None
        The line numbers for error messages; None for Parquet.
    separator : str or None
        The cell separator of a text file. A semicolon suggests decimal commas.
    label : str or None
        The column that must have no empty cell, and is never parsed as dates.
    """
    marks = _detect_decimal_marks(columns)
    # "1.234" is a decimal, unless other columns or a semicolon separator indicate decimal commas.
    assume_point = "," not in marks and ("." in marks or separator != ";")
    converted = {}
    for name in list(columns):
        cells = columns.pop(name)
        describe = partial(_describe_value, name, cells, lines)
        converted[name] = column = _convert_column(cells, marks, assume_point, describe, name == label)
        if name == label and (is_empty := column.isna() | (column == "")).any():
            location = _format_location(name, lines, is_empty.argmax())
            raise InputError(f"{location} has no class. Set it, or remove the row if it is a total or note.")
    return converted


def _detect_decimal_marks(columns: dict[str, pa.ChunkedArray]) -> set[str]:
    """Return each decimal mark that is the only valid one for the first rows of some column."""
    marks = set()
    for head in (cells[:1000] for cells in columns.values() if pa.types.is_string(cells.type)):
        matches = {mark: pc.match_substring_regex(head, f"^({NUMBER[mark]}|{MISSING})$") for mark in NUMBER}
        matching_marks = {mark for mark in NUMBER if pc.all(matches[mark]).as_py()}
        if len(matching_marks) == 1:
            marks |= matching_marks
    return marks


def _convert_column(
    cells: pa.ChunkedArray, marks: set[str], assume_point: bool, describe: ValueDescriber, is_label: bool
) -> pd.Series:
    if not pa.types.is_string(cells.type):
        return cells.to_pandas()
    if assume_point:
        for dtype in (pa.int64(), pa.float64()):
            with suppress(pa.ArrowInvalid):
                return cells.cast(dtype).to_pandas()
    encoded = cells.combine_chunks().dictionary_encode()
    uniques, codes = encoded.dictionary.to_pandas(), encoded.indices.to_numpy()
    counts = pd.Series(np.bincount(codes))
    last_value = uniques[codes[-1]]
    if counts[codes[-1]] == 1 and normalize_name(last_value).rstrip(":") in TOTAL_LABELS:
        raise InputError(f"{describe(last_value)} starts a row of totals. Remove that row.")
    values = None if is_label else _parse_dates(uniques, describe)
    if values is None:
        values = _parse_numbers(uniques, counts, marks, assume_point, describe)
    if values is None:
        values = _parse_categories(uniques, counts, describe)
    return pd.Series(values.array.take(codes))


def _parse_dates(uniques: pd.Series, describe: ValueDescriber) -> pd.Series | None:
    """Parse the distinct values of a column as dates in UTC. Return None if it is not a column of dates."""
    if not pc.any(pc.match_substring_regex(pa.array(uniques[:20]), f"^({DATE})$")).as_py():
        return None
    texts = uniques[~uniques.str.fullmatch(MISSING)]
    is_date = texts.str.fullmatch(DATE)
    parts = texts[is_date & texts.str.match(YEAR_LAST_DATE)].str.extract(YEAR_LAST_DATE)
    first, second = parts[0].astype(int), parts[2].astype(int)
    is_day_first = (first > 12).any() or (parts[1] == ".").all()
    ordered = _replace_regex(texts, YEAR_LAST_DATE, r"\3/\1/\4" if is_day_first else r"\1/\3/\4")
    dates = pd.to_datetime(ordered.where(is_date), format="mixed", errors="coerce", utc=True)
    if dates.notna().mean() <= 0.75:
        return None
    if dates.isna().any():
        raise InputError(f"{describe(texts[dates.isna().idxmax()])} is not a date. Fix or clear it.")
    if is_day_first == (second > 12).any() and (first != second).any():
        raise InputError(
            f"{describe(texts[(first != second).idxmax()])} may have the day or the month first. "
            "Write dates like 2024-01-31, or --ignore the column."
        )
    return dates.dt.tz_localize(None).reindex(uniques.index)


def _parse_numbers(
    uniques: pd.Series, counts: pd.Series, marks: set[str], assume_point: bool, describe: ValueDescriber
) -> pd.Series | None:
    """Parse the distinct values `uniques` as numbers. Return None for a categorical column."""
    if not pc.any(pc.match_substring_regex(pa.array(uniques), r"\p{Nd}")).as_py():
        return None
    texts = uniques.str.normalize("NFKC").str.replace("\u2212", "-").str.replace("\u2019", "'")
    texts = texts[~texts.str.fullmatch(MISSING)]
    if texts.empty:
        return None
    unitless = _replace_regex(texts, UNIT, "")
    units = _replace_regex(texts[unitless != texts], r"[\d.,' ()+-]", "")
    # Among a few codes, "1a" beside "1" is another code, and "a" is not a unit.
    unit_threshold = min(len(texts) - 1, max(MAX_CODE_COUNT, len(texts) / 2))
    if units.nunique() == 1 and len(units) > unit_threshold:
        texts = unitless
    texts = _replace_regex(texts, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
    matches = {mark: texts.str.fullmatch(pattern) for mark, pattern in NUMBER.items()}
    parsed = {mark: _cast_numbers(texts, mark) for mark in NUMBER if matches[mark].all()}
    if not parsed:
        is_number = max(matches.values(), key=np.sum)
        cell = describe(uniques[is_number.idxmin()])
        is_numeric = is_number.mean() > 0.75 or (matches["."] | matches[","]).all()
        if is_number.sum() > MAX_CODE_COUNT and is_numeric:
            raise InputError(f"{cell} is not a number like {uniques[is_number.idxmax()]!r}. Fix or clear it.")
        if np.average(is_number, weights=counts[is_number.index]) > 0.95:
            logger.warning("%s is not a number, so the column is categorical.", cell)
        return None
    if len(parsed) == 2 and (is_ambiguous := parsed["."] != parsed[","]).any():
        example = uniques[is_ambiguous.idxmax()]
        parsed = {mark: parsed[mark] for mark in ({"."} if assume_point and "." in example else marks)}
        if len(parsed) != 1:
            raise InputError(
                f"{describe(example)} may have a decimal mark or a thousands separator. "
                "Write numbers like 1234.5 with commas between cells, or save them as numbers in xlsx."
            )
    return next(iter(parsed.values())).reindex(uniques.index)


def _replace_regex(values: pd.Series, pattern: str, replacement: str) -> pd.Series:
    replaced = pc.replace_substring_regex(pa.array(values), pattern, replacement)
    return replaced.to_pandas().set_axis(values.index)


def _cast_numbers(texts: pd.Series, mark: str) -> pd.Series:
    digits = _replace_regex(texts, "[, ']" if mark == "." else "[. ']", "").str.replace(",", ".")
    return digits.astype("int64" if digits.str.fullmatch(r"-?\d{1,18}").all() else "float64")


def _parse_categories(uniques: pd.Series, counts: pd.Series, describe: ValueDescriber) -> pd.Series:
    """Normalize the distinct values `uniques`, and reject a rare variant of a frequent value as a typo."""
    values = uniques.str.normalize("NFC")
    if values.str.lower().isin(["true", "false", ""]).all():
        return values.str.lower()
    totals: Counter[str] = Counter()
    for value, count in zip(values.tolist(), counts.tolist(), strict=True):
        totals[value] += count
    canonical: dict[str, str] = {}
    variants = []
    for value, count in totals.most_common():
        key = normalize_name(value)
        canonical_value = canonical.setdefault(key, value)
        # Short codes, such as the genotypes "Aa" and "aa", often differ by case alone.
        if canonical_value != value and (len(key) > 2 or count == 1):
            variants.append((totals[canonical_value] / count, value, canonical_value))
    if variants:
        count_ratio, value, canonical_value = max(variants)
        cell = describe(uniques[values == value].iloc[0])
        message = f"{cell} differs from {canonical_value!r} only in case or format"
        if count_ratio > 2:
            raise InputError(f"{message}. Use one spelling, or distinct names.")
        logger.warning("%s, but is a separate category.", message)
    return values


def _describe_value(name: str, cells: pa.ChunkedArray, line_numbers: np.ndarray | None, value: str) -> str:
    return f"{_format_location(name, line_numbers, pc.index(cells, value).as_py())}: {value!r}"


def _format_location(name: str, line_numbers: np.ndarray | None, row_index: int) -> str:
    row = f"row {row_index + 1}" if line_numbers is None else f"line {line_numbers[row_index]}"
    return f"{row}, column {name!r}"
