"""Run DVC for a deployment: with its overrides, one run at a time, and terminated whole on cancellation."""

import fcntl
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from fire.io.yaml_files import parse_assignments, read_yaml
from fire.pipelines.registry import PIPELINE_CLASSES
from fire.utils.config import merge_overrides
from fire.utils.errors import InputError
from flows.inputs import read_stage_definitions
from flows.params import DEMO_DIRECTORY, PARAMS_FILE, get_dataset_directory, validate_params

RUN_LOCK_FILE = Path(".dvc/tmp/flamelab-run.lock")
TERMINATION_TIMEOUT = 10  # seconds
# `dvc exp run` commits, and fails without a git identity.
DEFAULT_IDENTITY = {
    f"GIT_{role}_{key}": "flamelab" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")
}


def get_targets(deployment: str) -> list[str]:
    """Return the final stages of `deployment`; an empty list means all stages."""
    return sorted({f"{deployment}-evaluate", f"{deployment}-compare"} & read_stage_definitions().keys())[::-1]


def check_has_commit() -> None:
    """Raise `InputError` if the workspace has no git commit."""
    if not _run_git("rev-parse", "HEAD"):
        raise InputError("A run with overrides is a DVC experiment, which needs a git commit. Create one.")


def build_experiment_options(deployment: str, overrides: Sequence[str], data_folder: str) -> list[str]:
    """Validate `overrides` (KEY=VALUE) and `data_folder`, and return `-S` options for an experiment."""
    changes = parse_assignments(overrides)
    pipelines = [deployment] if deployment in PIPELINE_CLASSES else list(PIPELINE_CLASSES)
    if data_folder:
        if not (path := Path(data_folder).expanduser().resolve()).is_dir():
            raise InputError(f"data_folder {data_folder}: no such directory.")
        is_single = deployment in PIPELINE_CLASSES
        changes["data.root"] = str(path.parent if is_single else path)
        changes |= {f"data.{name}": path.name if is_single else name for name in pipelines}
    for key in (f"data.{name}" for name in PIPELINE_CLASSES):
        if isinstance(value := changes.get(key), str) and Path(value).is_absolute():
            changes[key] = _make_root_relative(Path(value))
    data = validate_params(merge_overrides(changes, read_yaml(PARAMS_FILE)), PIPELINE_CLASSES)["data"]
    # The experiment runs in a copy of the tracked files, where only the demo data can be regenerated.
    if Path(data["root"]) != DEMO_DIRECTORY:
        changes["data.root"] = os.path.abspath(data["root"])  # noqa: PTH100 (DVC does not resolve links)
    else:
        for name in pipelines:
            directory = get_dataset_directory(name, {f"data.{key}": value for key, value in data.items()})
            if not directory.is_relative_to(DEMO_DIRECTORY):
                changes[f"data.{name}"] = _make_root_relative(directory.resolve())
    return [part for key, value in changes.items() for part in ("-S", f"++{key}={_format_override(value)}")]


def _make_root_relative(directory: Path) -> str:
    """Express the absolute `directory` relative to any `data.root`; `..` stops at the file system's root."""
    return "../" * (len(Path.cwd().parts) + 8) + directory.as_posix().lstrip("/")


def _format_override(value: object) -> str:
    """Format `value` in Hydra's grammar, which DVC uses for overrides."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_format_override(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_format_override, value))}]"
    if isinstance(value, str):
        return (
            "'"
            + re.sub(r"(\\*)('|$)", lambda match: match[1] * 2 + match[2].replace("'", "\\'"), value)
            + "'"
        )
    return json.dumps(value)


def run_dvc(arguments: Sequence[str], variables: Mapping[str, str], log: Callable[[str], None]) -> None:
    """Run DVC with `arguments` and the environment `variables`, passing each output line to `log`.

    If this process is terminated, so are DVC, its stage and the stage's workers.
    """
    # PREFECT__ variables identify this run, and a stage would adopt that identity.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT__")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment.get('PATH', '')}"
    environment["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "WARNING"  # each stage has its own log
    if not _run_git("config", "user.email"):
        environment = DEFAULT_IDENTITY | environment
    with _acquire_run_lock(log) as lock_descriptor:
        process = subprocess.Popen(
            [sys.executable, "-m", "dvc", *arguments],
            env=environment | dict(variables),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
            pass_fds=[lock_descriptor],  # DVC holds the lock even if this process is killed
        )
        errors = []
        try:
            for line in filter(None, map(str.rstrip, process.stdout or ())):
                log(line)
                errors += [line] * line.lower().startswith("error")
            process.wait()
        finally:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(TERMINATION_TIMEOUT)
    if process.returncode:
        raise InputError(" ".join(errors) or f"DVC exited with code {process.returncode}; see the log.")


@contextmanager
def _acquire_run_lock(log: Callable[[str], None]) -> Iterator[int]:
    RUN_LOCK_FILE.parent.mkdir(exist_ok=True)
    with RUN_LOCK_FILE.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            log("Waiting for another run to end.")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield file.fileno()


def _run_git(*arguments: str) -> bool:
    return subprocess.run(["git", *arguments], capture_output=True, check=False).returncode == 0
