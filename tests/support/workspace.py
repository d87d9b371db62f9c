"""A copy of the project with tiny params, driven through real DVC."""

import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from ruamel.yaml import YAML

from fire.io.yaml_files import read_yaml
from fire.pipelines.registry import PIPELINE_CLASSES, get_pipeline
from fire.utils.config import merge_overrides

REPOSITORY = Path(__file__).resolve().parents[2]
PROJECT_PATHS = [
    "fire",
    "flows",
    "data/fingerprints",
    "dvc.yaml",
    "params.yaml",
    "schedules.yaml",
    ".dvc/config",
    ".dvc/.gitignore",
    ".dvcignore",
    ".gitignore",
]
TINY_PARAMS = read_yaml(REPOSITORY / "tests/support/tiny_params.yaml")
DEFAULT_PIPELINES = [name for name in PIPELINE_CLASSES if get_pipeline(name).config_class().methods]
GIT_IDENTITY = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")


def wait_until(condition, timeout=240):
    """Poll `condition` for up to `timeout` seconds, and return its first true result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was false for {timeout} s"
        time.sleep(0.1)
    return result


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Workspace:
    """A directory in which commands run with `bin_directory` first on PATH, and stages load the probe."""

    def __init__(self, directory, bin_directory=Path(sys.executable).parent):
        self.directory = directory
        self.probe_directory = directory.with_name(f"{directory.name}-probe")
        self.probe_directory.mkdir(exist_ok=True)
        self.artifacts = directory / "data/artifacts"
        self.environment = os.environ | {
            "PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(REPOSITORY / "tests/support/probe"),
            "PROBE_DIRECTORY": str(self.probe_directory),
            "DVC_SITE_CACHE_DIR": str(self.probe_directory / "dvc"),
            "GIT_CONFIG_GLOBAL": os.devnull,  # no identity, as on a new machine
        }
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)

    @classmethod
    def copy_project(cls, directory, overrides=TINY_PARAMS):
        for name in PROJECT_PATHS:
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy2)(
                REPOSITORY / name, directory / name
            )
        workspace = cls(directory)
        workspace.set_params(overrides)
        workspace.run_command("git", "init", "--quiet")
        return workspace

    def copy_to(self, directory):
        shutil.copytree(self.directory, directory)
        return Workspace(directory)

    def set_params(self, overrides):
        path = self.directory / "params.yaml"
        YAML(typ="safe").dump(merge_overrides(overrides, read_yaml(path)), path)

    def start_command(self, *command, output=subprocess.PIPE):
        return subprocess.Popen(
            command,
            cwd=self.directory,
            env=self.environment,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run_command(self, *command, expect_success=True):
        with self.start_command(*command) as process:
            output = process.communicate()[0]
        assert (process.returncode == 0) == expect_success, output
        return output

    def run_repro(self, *targets):
        """Run `dvc repro`, and return the names of the stages that it executed."""
        return re.findall(r"^Running stage '(.*)'", self.run_command("dvc", "repro", *targets), re.MULTILINE)

    def commit_all(self):
        self.run_command("git", "add", "--all")
        self.run_command("git", *GIT_IDENTITY, "commit", "--quiet", "--message", "Record the state")

    def get_loaded_modules(self, stage):
        return json.loads((self.probe_directory / f"{stage}.json").read_text())

    def hash_artifacts(self):
        """Return the SHA-256 of every output that contains no timings."""
        return {
            path.relative_to(self.artifacts).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
            for path in self.artifacts.rglob("*")
            if path.is_file() and path.name not in ("seconds.json", "report.html")
        }

    @contextmanager
    def pause_stage(self, stage):
        """Block `stage` before its first output. Yield a function that waits for that and returns its pid."""
        request_path, pid_path = (self.probe_directory / f"{stage}.{suffix}" for suffix in ("pause", "pid"))
        pid_path.unlink(missing_ok=True)
        request_path.touch()
        try:
            yield lambda: int(wait_until(lambda: pid_path.exists() and pid_path.read_text()))
        finally:
            request_path.unlink()
