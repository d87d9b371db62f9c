"""Read and normalize a dataset's manifest."""

import logging
import posixpath
import unicodedata
from collections import Counter
from difflib import get_close_matches
from functools import cache
from pathlib import Path

import pandas as pd

from fire.io.table_rows import normalize_name
from fire.io.tables import read_table
from fire.utils.errors import InputError, format_list, format_suggestion

logger = logging.getLogger(__name__)

MANIFEST_NAMES = ("manifest.csv", "manifest.tsv", "manifest.xlsx")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def find_manifest(path: Path) -> Path | None:
    """Return the manifest in the directory `path`, if any, or `path` itself if it is a file."""
    if path.is_file():
        return path
    if not path.is_dir():
        raise InputError(f"{path}: no such directory.")
    entries = {entry.name.casefold(): entry for entry in path.iterdir()}
    return next((entries[name] for name in MANIFEST_NAMES if name in entries), None)


def read_manifest(path: Path, target: str | None) -> pd.DataFrame:
    """Return the text columns `file`, `target` ("label" or "mask"), `group` and `split` of `path`.

    The manifest of an annotated dataset has no `target`, and may have `unlabelled_classes` instead.
    """
    required = ["file", target] if target else ["file"]
    optional = ["group", "split"] if target else ["group", "split", "unlabelled_classes"]
    table = read_table(path, text=True, expected_columns=required).rename(columns=normalize_name)
    if table.columns.has_duplicates:
        raise InputError(f"{path} has the column {table.columns[table.columns.duplicated()][0]!r} twice.")
    for column in optional:
        if column not in table and (matches := get_close_matches(column, table.columns, 1, cutoff=0.72)):
            logger.warning("%s: the column %r is ignored. To use it, name it %r.", path, matches[0], column)
    rows = table.reindex(columns=required + optional, fill_value="")
    rows = rows[(rows[required] != "").any(axis=1)]
    if rows.empty:
        raise InputError(f"{path} lists no files.")
    for column, other in zip(required, reversed(required), strict=True):
        if incomplete := rows.loc[rows[column] == "", other].tolist():
            raise InputError(f"{path}: the {column} is empty for:{format_list(incomplete)}")
    splits = rows["split"].map(normalize_name)
    if unknown := sorted(set(splits) - {"", *SPLIT_NAMES}):
        suggestion = format_suggestion(unknown[0], ("train", "val", "test"))
        raise InputError(f"{path}: unknown split {unknown[0]!r}. {suggestion}")
    rows["split"] = splits.replace(SPLIT_NAMES)
    for column in rows.filter(["file", "mask"]):
        rows[column] = _resolve_paths(path.parent, rows[column])
    for column in rows.filter(["label", "group"]):
        rows[column] = canonicalize_labels(rows[column])
    rows = rows.drop_duplicates()
    if duplicates := rows.loc[rows["file"].duplicated(), "file"].tolist():
        raise InputError(f"{path} has conflicting rows for the same file:{format_list(duplicates)}")
    return rows


def normalize_filename(name: str) -> str:
    """Case-fold and NFC-normalize `name`, as Windows and macOS do to compare file names."""
    return unicodedata.normalize("NFC", name).casefold()


def canonicalize_labels(names: pd.Series) -> pd.Series:
    """Replace each of `names` by its most frequent case variant. Single characters keep their case."""
    names = names.str.normalize("NFC")
    canonical: dict[str, str] = {}
    for name, _ in Counter(sorted(names, reverse=True)).most_common():
        canonical.setdefault(normalize_name(name), name)
    return names.map(lambda name: canonical[normalize_name(name)] if len(name) > 1 else name)


def _resolve_paths(directory: Path, names: pd.Series) -> pd.Series:
    """Resolve `names` under `directory`, accepting backslashes and any letter case."""

    @cache
    def list_entries(parent: Path) -> dict[str, str]:
        return {normalize_filename(entry.name): entry.name for entry in parent.glob("*")}

    def resolve_path(user_path: str) -> str:
        name = posixpath.normpath(user_path.replace("\\", "/"))
        if (directory / name).exists():
            return name
        path = Path()
        for part in Path(name).parts:
            path /= list_entries(directory / path).get(normalize_filename(part), part)
        return path.as_posix()

    return names.map(resolve_path)
