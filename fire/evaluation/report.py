"""Render the outputs of the evaluate stages as one self-contained HTML page."""

import base64
import json
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment

from fire.datasets.splits import summarize_group_source
from fire.io.atomic import write_bytes
from fire.io.parquet import read_metadata
from fire.utils.errors import InputError
from fire.utils.version import __version__

TEMPLATE = Path(__file__).with_name("report.html")
MIN_TEST_GROUPS = 5  # per class; metrics on fewer are unreliable
MAX_TABLE_ROWS = 80


def write_report(artifacts: Path, output_path: Path, headings: Mapping[str, tuple[str, str]]) -> None:
    """Write the report on `artifacts`; `headings` maps a pipeline to its description and primary metric."""
    paths = [artifacts / name / "metrics.json" for name in headings]
    directories = [path.parent for path in paths if path.exists() and json.loads(path.read_bytes())]
    if not directories:
        raise InputError(f"{artifacts} contains no evaluated pipeline. Run `dvc repro` first.")
    sections = [_load_context(directory, *headings[directory.name]) for directory in directories]
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"cell": _format_cell, "base64": lambda data: base64.b64encode(data).decode()}
    html = environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        sections=sections, version=__version__, min_test_groups=MIN_TEST_GROUPS, max_rows=MAX_TABLE_ROWS
    )
    write_bytes(output_path, html.encode())


def _load_context(directory: Path, description: str, primary_metric: str) -> dict[str, Any]:
    """Load the template variables of one pipeline from its artifact `directory`."""
    metrics = {
        method: pd.json_normalize(values, sep=" ").to_dict("records")[0]
        for method, values in json.loads((directory / "metrics.json").read_bytes()).items()
    }
    metric_names = dict.fromkeys(chain([primary_metric], *metrics.values()))
    directories = (directory, directory / "compare")
    plot_paths = [path for parent in directories for path in sorted(parent.glob("plots/*.png"))]
    error_path = directory / "mistakes.parquet"
    manifest = pd.read_parquet(directory / "manifest.parquet")
    labels = manifest.get("label", pd.Series("the dataset", manifest.index))
    test_group_counts = manifest["group"].where(manifest["split"] == "test").groupby(labels).nunique()
    return {
        "name": directory.name,
        "description": description,
        "is_generated": read_metadata(directory / "predictions.parquet")["generated"],
        "primary_metric": primary_metric,
        "metrics": metrics,
        "metric_names": [name for name in metric_names if not name.endswith(("_low", "_high"))],
        "small_classes": test_group_counts[test_group_counts < MIN_TEST_GROUPS].to_dict(),
        "group_source": summarize_group_source(manifest),
        "groups": manifest["group"][manifest["split"] != "unused"],
        "tables": dict(chain.from_iterable(map(_read_tables, directories))),
        "plots": {str(path): path.read_bytes() for path in plot_paths},
        "errors": pd.read_parquet(error_path) if error_path.exists() else None,
    }


def _read_tables(directory: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    for path in sorted(directory.glob("tables/*.parquet")):
        yield path.stem.replace("_", " ").replace("-", " "), pd.read_parquet(path)
    if (path := directory / "seconds.json").exists() and (rows := json.loads(path.read_bytes())):
        yield "seconds", pd.DataFrame(rows)


def _format_cell(value: Any) -> str:
    if hasattr(value, "__iter__") and not isinstance(value, str):
        return ", ".join(map(_format_cell, value))
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:.3f}" if value == 0 or 0.005 <= abs(value) < 1000 else f"{value:.3g}"
    return str(value)
