"""Write results: Parquet, CSV and JSON."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TextIO, get_args, get_type_hints

from fire.io.atomic import write_atomically, write_bytes
from fire.utils.errors import InputError

FORMAT_VERSION = 1
METADATA_KEY = b"flamelab"
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")

Row = Mapping[str, Any]


def write_parquet(path: Path, table: Any, metadata: Mapping[str, Any] = {}) -> None:
    """Write a DataFrame or Arrow table, with the format version and `metadata` as JSON in its schema."""
    import pyarrow as pa

    arrow = table if isinstance(table, pa.Table) else pa.Table.from_pandas(table, preserve_index=False)
    write_row_groups(path, iter([arrow]), metadata)


def write_row_groups(path: Path, tables: Iterator[Any], metadata: Mapping[str, Any]) -> None:
    """Write one or more Arrow `tables` as row groups, loading one at a time; see `write_parquet`."""
    with write_atomically(path) as temporary_path:
        _write_tables(temporary_path, tables, metadata)


def _write_tables(path: Path, tables: Iterator[Any], metadata: Mapping[str, Any]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    first_table = next(tables)
    # One text type, whichever library made the column.
    text_types = (pa.string(), pa.large_string(), pa.null())
    types = {field.name: field.type for field in first_table.schema}
    text_columns = [name for name in types if types[name] in text_types]
    header = json.dumps({"format": FORMAT_VERSION, **metadata}, sort_keys=True)
    schema = pa.schema(types | dict.fromkeys(text_columns, pa.string()), {METADATA_KEY: header})
    with pq.ParquetWriter(path, schema, compression="zstd", use_dictionary=text_columns) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table.cast(schema))


def read_metadata(path: Path) -> dict[str, Any]:
    """Return the `metadata` that `write_parquet` stored in `path`."""
    import pyarrow.parquet as pq

    metadata = json.loads(pq.read_schema(path).metadata[METADATA_KEY])
    if metadata.pop("format") > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer flamelab. Upgrade flamelab.")
    return metadata


def write_json(path: Path, content: Any) -> None:
    """Write `content` to `path` as indented JSON, atomically. NaN raises `ValueError`."""
    write_bytes(path, (json.dumps(content, indent=2, allow_nan=False) + "\n").encode())


def write_csv(stream: TextIO, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Stream `rows` as CSV. Text that a spreadsheet would evaluate gets a leading apostrophe."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(columns)
    for row in rows:
        writer.writerow([_format_cell(row.get(column)) for column in columns])
        stream.flush()


def check_table_suffix(path: Path) -> None:
    """Raise `InputError` unless `write_rows` supports the suffix of `path`."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path} must end in .csv or .parquet.")


def write_rows(path: Path, columns: Mapping[str, type], rows: Iterable[Row]) -> None:
    """Write Parquet or CSV, by suffix.

    `columns` maps names to str, int, float, list (2-D floats) or `list[T]` of a TypedDict (JSON in CSV).
    """
    check_table_suffix(path)
    with write_atomically(path) as temporary_path:
        temporary_path.touch()  # so that a bad path fails before the rows are computed
        if path.suffix.lower() == ".csv":
            with temporary_path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream:
                write_csv(stream, list(columns), rows)
            from fire.io.overwrite import record_digest  # `flamelab --help` imports this module

            record_digest(temporary_path)
        else:
            import pyarrow as pa

            schema = pa.schema({name: _get_arrow_type(column_type) for name, column_type in columns.items()})
            _write_tables(temporary_path, iter([pa.Table.from_pylist(list(rows), schema)]), {})


def _get_arrow_type(column_type: type) -> Any:
    import pyarrow as pa

    if record_types := get_args(column_type):
        fields = get_type_hints(record_types[0])
        return pa.list_(pa.struct({name: _get_arrow_type(field) for name, field in fields.items()}))
    matrix = pa.list_(pa.list_(pa.float64()))
    return {str: pa.string(), int: pa.int64(), float: pa.float64(), list: matrix}[column_type]


def _format_cell(value: Any) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_PREFIXES):
        return f"'{value}"
    return round(value, 6) if isinstance(value, float) else value
