"""The command `detect`."""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fire.cli.options import MasksDirectory, OutputTable, Overwrite, emit_rows
from fire.io.parquet import check_table_suffix

logger = logging.getLogger(__name__)


def detect(
    inputs: Annotated[
        list[str], Argument(metavar="INPUT...", help="Images, videos, directories, a URL or a camera index.")
    ],
    out: OutputTable = None,
    masks: MasksDirectory = None,
    overlays: Annotated[Path | None, Option(metavar="DIR", help="Write annotated images and videos.")] = None,
    method: Annotated[
        str, Option(metavar="NAME", help="full, or deep: a second network verifies candidates (deep extra).")
    ] = "full",
    boxes: Annotated[
        bool | None, Option(help="Localize flames. Default: for image arguments, not for directories.")
    ] = None,
    events: Annotated[Path | None, Option(metavar="FILE", help="Append video events as JSON lines.")] = None,
    seconds: Annotated[float | None, Option(metavar="N", help="Maximum duration to read per video.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Detect fire in images, videos, cameras and streams with the pretrained models."""
    from fire.detection.detector import COLUMNS, Detector
    from fire.io.overwrite import is_event_log, is_stream

    def report_event(name: str, event: Any) -> None:
        logger.info("%s: %s", name, event)
        if events:
            with events.open("a", encoding="utf-8") as log_file:
                log_file.write(json.dumps({"file": name, **asdict(event)}) + "\n")

    if out:
        check_table_suffix(out)
    sources = [int(text) if text.isdecimal() and not Path(text).exists() else text for text in inputs]
    detector = Detector(method, boxes, masks, overlays, seconds, overwrite, report_event)
    rows = detector.generate_rows(sources, table_path=out, event_log=events)
    if events:
        events.parent.mkdir(parents=True, exist_ok=True)
        if overwrite and not is_stream(events) and not is_event_log(events):
            events.unlink(missing_ok=True)
    emit_rows(COLUMNS, rows, out)
