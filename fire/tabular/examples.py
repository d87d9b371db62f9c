"""Read a table as features and labels, and detect what would leak the label into the test split."""

import logging
import re
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd

from fire.io.table_rows import normalize_name
from fire.io.tables import read_table
from fire.utils.errors import InputError, format_suggestion

logger = logging.getLogger(__name__)

MIN_ROW_COUNT = 8  # fewer values are distinct or sorted by chance
MIN_DISTINCT_FRACTION = 0.9
MIN_TIMESTAMP = 1e7  # below 20240131 and Unix times
KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|key|row|serial|timestamp))$|[a-z]I[dD]$")
MIN_GROUP_COUNT, MAX_MEAN_GROUP_SIZE = 30, 10


def read_examples(path: Path, label: str, ignore: Sequence[str] = ()) -> tuple[pd.DataFrame, np.ndarray]:
    """Read the table in `path`, without the columns `ignore`, and split off the column `label`.

    Returns
    -------
    features : DataFrame of shape (row_count, feature_count)
        Typed as by `read_table`.
    labels : ndarray of shape (row_count,)

    Raises
    ------
    InputError
        If there is no feature column, or `label` is ignored, constant or continuous.
    """
    if label in ignore:
        raise InputError(f"--label {label!r} cannot also be passed to --ignore.")
    table = read_table(path, expected_columns=[label, *ignore], label=label, ignore=ignore)
    labels = table.pop(label)
    if table.columns.empty:
        raise InputError(f"{path}: there is no column besides --label {label!r}.")
    if (class_count := labels.nunique()) < 2:
        raise InputError(f"{path}: --label {label!r} is constant. Two classes or more are required.")
    if labels.dtype.kind == "f" and (labels % 1 != 0).any() and 2 * class_count > len(labels):
        raise InputError(f"{path}: --label {label!r} has measurements, not classes. Bin it, or use another.")
    return table, labels.to_numpy()


def drop_identifiers(table: pd.DataFrame, path: Path, keep: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """Return `table` without its identifier columns, and their names. Dates become fractional years.

    The columns in `keep` are never identifiers. `path` is for the error messages.
    """
    name_by_key = {normalize_name(name): name for name in table}
    for name in keep:
        if normalize_name(name) not in name_by_key:
            raise InputError(f"{path}: --keep {name!r} is not a feature. {format_suggestion(name, table)}")
    kept_names = {name_by_key[normalize_name(name)] for name in keep}
    unique_rows = table[~pd.util.hash_pandas_object(table, index=False).duplicated()]
    names = [name for name in table if name not in kept_names and _is_identifier(unique_rows[name])]
    message = f"{', '.join(map(repr, names))}. To use one as a feature, pass --keep COLUMN."
    if len(names) == table.shape[1]:
        raise InputError(f"{path}: all feature columns are identifiers: {message}")
    if names:
        logger.warning("Excluded identifier columns (row numbers, keys or timestamps): %s", message)
    table = table.drop(columns=names)
    for name in table.select_dtypes("datetime"):
        table[name] = 1970 + _convert_to_days(table[name]) / 365.2425
    return table, names


def group_repeated_rows(table: pd.DataFrame) -> np.ndarray:
    """Return a group index per row, shared by rows that are equal in every column.

    If the columns allow only a few combinations, new data repeats them too: equal rows are then independent
    observations, and each is its own group.
    """
    groups, hashes = pd.factorize(pd.util.hash_pandas_object(table, index=False))
    if len(hashes) < MIN_GROUP_COUNT or len(table) > MAX_MEAN_GROUP_SIZE * len(hashes):
        frequencies = (column.value_counts(normalize=True, dropna=False) for _, column in table.items())
        entropies = accumulate(-fractions @ np.log(fractions) for fractions in frequencies)
        if all(entropy <= np.log(len(table)) for entropy in entropies):
            return np.arange(len(table))
    return groups


def _is_identifier(column: pd.Series) -> bool:
    """Return whether `column` is a row number, key or timestamp rather than a measurement."""
    is_date = column.dtype.kind == "M"
    if not is_date and not pd.api.types.is_numeric_dtype(column):
        return len(column) >= MIN_ROW_COUNT and column.nunique() > MIN_DISTINCT_FRACTION * len(column)
    values = (_convert_to_days(column) if is_date else column).to_numpy()
    values = values[np.isfinite(values)]
    distinct = np.unique(values)
    if len(values) < max(MIN_ROW_COUNT, len(column) / 2) or len(distinct) < 2:
        return False
    is_monotonic = (values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all()
    is_integer = (distinct % 1 == 0).all()
    is_timestamp = is_date or MIN_TIMESTAMP <= distinct[0] > distinct[-1] / 1.5
    if is_timestamp and is_monotonic:
        return True
    if len(distinct) <= MIN_DISTINCT_FRACTION * len(values):
        return False
    if is_date and not is_integer:  # with a time of day
        return True
    if not (is_integer or is_monotonic):
        return False
    if KEY_NAME.search(str(column.name)):
        return True
    # Sorted measurements have exponentially distributed gaps, and collide where those are small.
    gaps = np.sort(np.diff(distinct).astype(float))
    expected_ties = 0.35 * len(values) / np.median(gaps)
    if is_integer and expected_ties >= 8 * (1 + len(values) - len(distinct)):
        return True
    if len(distinct) < 0.97 * len(values):  # rounding makes the gaps of measurements regular too
        return False
    gaps = gaps[: len(gaps) - len(gaps) // 20]  # a counter may jump between blocks
    max_variation = np.clip(0.84 - 2.5 / np.sqrt(len(gaps)), 0.01, 0.7)  # measurements give 0.84 or more
    is_ordered_or_long = is_monotonic or len(values) >= 3 * MIN_ROW_COUNT
    return bool(is_ordered_or_long and gaps.std() < max_variation * gaps.mean())


def _convert_to_days(dates: pd.Series) -> pd.Series:
    return (dates - pd.Timestamp(0).as_unit("s")) / pd.Timedelta(days=1)
