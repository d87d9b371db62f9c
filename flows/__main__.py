"""Run one stage of dvc.yaml: `python -m flows <pipeline>-<step> [method]`."""

import sys
from functools import partial
from typing import Any

from fire.io.atomic import remove_temporary_files
from fire.utils.errors import InputError, format_suggestion
from fire.utils.paths import ARTIFACTS_DIRECTORY
from fire.utils.runtime import handle_cli_errors
from flows.inputs import InputGuard, read_stage_definitions
from flows.orchestration import has_server
from flows.stages import STAGES


def run_stage(name: str = "", *methods: str) -> None:
    """Run stage `name` with the params that dvc.yaml declares for it; a `foreach` stage takes a method."""
    definitions = read_stage_definitions()
    pipeline, _, step = name.rpartition("-")
    if name not in definitions or step not in STAGES:
        raise InputError(f"Unknown stage {name!r}. {format_suggestion(name, definitions)}")
    if len(methods) != (method_count := int("foreach" in definitions[name])):
        raise InputError(f"Stage {name} takes {method_count} method arguments, got {list(methods)}.")
    remove_temporary_files(ARTIFACTS_DIRECTORY / pipeline)  # DVC removes only the declared outputs
    guard = InputGuard(definitions[name], pipeline, *methods)
    arguments: dict[str, Any] = dict(
        zip(("pipeline", "method"), filter(None, (pipeline, *methods)), strict=False)
    )
    stage = partial(STAGES[step], **arguments, params=guard.params)
    if has_server():
        from flows.orchestration.tracking import run_as_flow

        run_as_flow(stage, "@".join((name, *methods)), guard)
    else:
        with guard:
            stage()


if __name__ == "__main__":
    with handle_cli_errors():
        run_stage(*sys.argv[1:])
