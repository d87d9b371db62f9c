"""Run stages as Prefect flows and their steps as tasks, with logs, progress and artifacts."""

import base64
import json
import logging
import os
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial, wraps
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

import pandas as pd
from prefect import flow, get_client, task
from prefect.artifacts import (
    create_image_artifact,
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)
from prefect.flow_engine import run_flow
from prefect.logging.handlers import APILogHandler
from prefect.states import Pending
from prefect.utilities.annotations import quote

from fire.utils.errors import InputError
from fire.utils.runtime import capture_logs
from fire.utils.version import __version__
from flows.orchestration import PARENT_RUN_VARIABLE

MAX_ARTIFACT_ROWS = 60


def check_server() -> None:
    """Raise `InputError` unless the configured Prefect server responds."""
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise InputError(
                f"The Prefect server at {client.api_url} is unreachable. Start it, or unset PREFECT_API_URL."
            ) from error


def run_as_flow(stage: partial[None], name: str, guard: AbstractContextManager) -> None:
    """Run `stage` inside `guard` as flow run `name`, whose parameters are the keywords of `stage`.

    If a deployment started DVC, the run becomes a subflow of that deployment's run.
    """

    @wraps(stage.func)
    def run_guarded(*args: Any, **kwargs: Any) -> None:
        with capture_logs(APILogHandler(logging.INFO)), capture_logs(_ProgressHandler()), guard:
            stage.func(*args, **kwargs)

    stage_flow = flow(name=name.partition("@")[0], version=__version__, persist_result=False)(run_guarded)
    check_server()
    with get_client(sync_client=True) as client:
        parent_task_id = None
        if parent_run_id := os.environ.get(PARENT_RUN_VARIABLE):
            parent_task = task(name=name)(stage.func)
            parent_task_id = client.create_task_run(
                parent_task, UUID(parent_run_id), uuid4().hex, name=name
            ).id
        flow_run = client.create_flow_run(
            stage_flow, name, stage.keywords, parent_task_run_id=parent_task_id, state=Pending()
        )
    run_flow(stage_flow, flow_run=flow_run, parameters=stage.keywords)


def run_as_task[Result](step: Callable[..., Result], name: str, arguments: Sequence[Any]) -> Result:
    """Call `step` as task run `name`. Quoting stops Prefect from traversing the arrays in `arguments`."""
    return task(task_run_name=name, persist_result=False)(step)(*map(quote, arguments))


class _ProgressHandler(logging.Handler):
    """Show the records of `fire.utils.progress` as progress artifacts."""

    def __init__(self) -> None:
        super().__init__()
        self._artifact_ids: dict[str, Any] = {}

    def emit(self, record: logging.LogRecord) -> None:
        description, percentage = getattr(record, "progress", (None, 0))
        if description in self._artifact_ids:
            update_progress_artifact(self._artifact_ids[description], percentage)
        elif description:
            self._artifact_ids[description] = create_progress_artifact(percentage, description=description)


def create_artifacts(directory: Path) -> None:
    """Create an artifact for metrics.json and for each table and plot in `directory`."""
    prefix = "-".join(directory.parts[2:])
    if (path := directory / "metrics.json").exists():
        metrics = json.loads(path.read_bytes())
        table = pd.json_normalize(list(metrics.values())).set_axis(list(metrics)).T
        _create_table_artifact(f"{prefix}-metrics", table.reset_index(names="test metric"))
    for path in sorted(directory.glob("tables/*.parquet")):
        _create_table_artifact(f"{prefix}-{path.stem}", pd.read_parquet(path))
    for path in sorted(directory.glob("plots/*.png")):
        url = f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}"
        create_image_artifact(url, _make_key(f"{prefix}-{path.stem}-plot"), path.stem)


def _create_table_artifact(name: str, table: pd.DataFrame) -> None:
    rows = [map(_escape_cell, table.columns), ["---"] * table.shape[1]]
    rows += [map(_escape_cell, row) for row in table.head(MAX_ARTIFACT_ROWS).itertuples(index=False)]
    markdown = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    if len(table) > MAX_ARTIFACT_ROWS:
        markdown += f"\n\nThe first {MAX_ARTIFACT_ROWS} of {len(table)} rows."
    create_markdown_artifact(markdown, _make_key(name))


def _escape_cell(value: object) -> str:
    """Format `value` so that a class or file name is not interpreted as Markdown or HTML."""
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    return re.sub(r"[^\w ]|_", lambda match: f"&#{ord(match[0])};", text)


def _make_key(name: str) -> str:
    return re.sub("[^a-z0-9]+", "-", name.lower())
