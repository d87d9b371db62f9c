"""The results of an evaluation, and the tables and plots of the report."""

import io
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from fire.io.atomic import write_bytes
from fire.io.parquet import write_json, write_parquet

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GENERATED_CAPTION = "Generated demo data: no evidence of accuracy"


@dataclass(frozen=True)
class EvaluationResult:
    """The metrics of one model, and its per-file tables by name; `predictions` is always among them."""

    metrics: dict[str, Any]
    tables: dict[str, pd.DataFrame]


@dataclass(frozen=True)
class ReportSection:
    """Tables and figures by file stem. `timings` is separate, because only it varies between runs."""

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    figures: dict[str, Figure] = field(default_factory=dict)
    timings: pd.DataFrame | None = None

    def __or__(self, other: ReportSection) -> ReportSection:
        timings = self.timings if other.timings is None else other.timings
        return ReportSection(self.tables | other.tables, self.figures | other.figures, timings)

    def write(self, directory: Path, is_generated: bool) -> None:
        """Write tables/, plots/ and seconds.json in `directory`; `is_generated` marks synthetic data."""
        from matplotlib.text import Text

        for name in ("tables", "plots"):
            (directory / name).mkdir(parents=True, exist_ok=True)
        for name, table in self.tables.items():
            write_parquet(directory / "tables" / f"{name}.parquet", table, {"generated": is_generated})
        for name, figure in self.figures.items():
            if is_generated:
                figure.supxlabel(GENERATED_CAPTION, fontsize="small", color="0.4")
            for text in figure.findobj(Text):
                text.set_parse_math(False)  # a class or file name may contain dollar signs
            content = io.BytesIO()
            with warnings.catch_warnings():
                warnings.filterwarnings(
                    "ignore", "Glyph .* missing from"
                )  # a class name in a non-Latin script
                figure.savefig(content, format="png", dpi=100, metadata={"Software": None})
            write_bytes(directory / "plots" / f"{name}.png", content.getvalue())
        write_json(
            directory / "seconds.json", [] if self.timings is None else self.timings.to_dict("records")
        )


def time_call(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Call `function`, and return its result and the CPU seconds that this thread spent on it."""
    start_time = time.thread_time()
    return function(*arguments), time.thread_time() - start_time
