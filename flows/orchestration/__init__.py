"""The only importer of Prefect.

Without PREFECT_API_URL, Prefect is not imported: it would start a temporary server, at 9 s a stage.
"""

import os
from collections.abc import Callable
from pathlib import Path

SERVER_VARIABLE = "PREFECT_API_URL"
PARENT_RUN_VARIABLE = "FLAMELAB_PARENT_RUN"

# Prefect and DVC read these when they are imported.
os.environ.update(
    DO_NOT_TRACK="1",
    DVC_NO_ANALYTICS="1",
    DVC_STUDIO_OFFLINE="true",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS="false",
    PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW="ignore",  # worker threads log outside the run's context
)


def has_server() -> bool:
    """Return whether a Prefect server is configured."""
    return bool(os.environ.get(SERVER_VARIABLE))


def run_step[*Arguments, Result](
    name: str, step: Callable[[*Arguments], Result], *arguments: *Arguments
) -> Result:
    """Call `step`; if a server is configured, as the Prefect task run `name`."""
    if not has_server():
        return step(*arguments)
    from flows.orchestration.tracking import run_as_task

    return run_as_task(step, name, arguments)


def publish_artifacts(directory: Path) -> None:
    """Show metrics.json, tables/ and plots/ of `directory` in the Prefect UI, if a server is configured."""
    if has_server():
        from flows.orchestration.tracking import create_artifacts

        create_artifacts(directory)
