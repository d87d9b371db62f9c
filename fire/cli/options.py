"""Options and output that several command modules use."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

from typer import Option

from fire.io.parquet import Row, write_csv, write_rows
from fire.utils.errors import InputError, format_list

OutputTable = Annotated[
    Path | None, Option(metavar="FILE", help="Write a .csv or .parquet file, not stdout.")
]
MasksDirectory = Annotated[Path | None, Option(metavar="DIR", help="Write each image's mask as <stem>.png.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace files that flamelab did not write. Inputs are never replaced.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def emit_rows(columns: Mapping[str, type], rows: Iterable[Row], output_path: Path | None) -> None:
    """Write all rows to `output_path`, or as CSV to stdout. Then raise `InputError` if any has an error."""
    errors = []

    def record_error(row: Row) -> Row:
        if row.get("error"):
            errors.append(row["error"])
        return row

    if output_path:
        write_rows(output_path, columns, map(record_error, rows))
    else:
        write_csv(sys.stdout, list(columns), map(record_error, rows))
    if errors:
        raise InputError(f"{len(errors)} of the inputs could not be processed:{format_list(errors, 10)}")
