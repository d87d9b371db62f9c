"""A temporary copy of the project in which benchmarks run DVC and Prefect."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter, Retry
from ruamel.yaml import YAML

from benchmarks.process_tree import measure_process_tree
from fire.io.yaml_files import read_yaml
from fire.utils.config import merge_overrides

REPOSITORY = Path(__file__).resolve().parents[1]
PROJECT_PATHS = (
    *("fire", "flows", "data/fingerprints", "dvc.yaml", "params.yaml", "schedules.yaml"),
    *(".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitignore"),
)
TERMINAL_STATES = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


class Workspace:
    """A copy of the project in `parent / "project"`, with `overrides` applied to its params.yaml."""

    def __init__(self, parent: Path, overrides: Mapping[str, Any]) -> None:
        self.directory = parent / "project"
        self.artifacts_directory = self.directory / "data/artifacts"
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": "",
            "DVC_SITE_CACHE_DIR": str(parent / "dvc"),
        }
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)
        for name in PROJECT_PATHS:
            (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
            copy = shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy2
            copy(REPOSITORY / name, self.directory / name)
        self.set_params(overrides)
        self.run_command("git", "init", "--quiet")

    def set_params(self, overrides: Mapping[str, Any]) -> None:
        path = self.directory / "params.yaml"
        YAML(typ="safe").dump(merge_overrides(overrides, read_yaml(path)), path)

    def start_command(self, *command: object, output: Any = subprocess.PIPE) -> subprocess.Popen[str]:
        return subprocess.Popen(
            list(map(str, command)),
            cwd=self.directory,
            env=self.environment,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run_command(self, *command: object) -> str:
        """Run `command` and return its combined stdout and stderr."""
        with self.start_command(*command) as process:
            output = process.communicate()[0]
        if process.returncode:
            raise RuntimeError(f"{process.args} exited with status {process.returncode}:\n{output}")
        return output

    def measure_command(self, *command: object) -> tuple[float, float]:
        """Run `command`; return its wall-clock seconds and the peak total megabytes of its processes."""
        return measure_process_tree(lambda: self.run_command(*command))

    def measure_deployment(self, name: str) -> tuple[float, float]:
        """Run the Prefect deployment `name` on a new server, and measure it as `measure_command` does."""
        with self._start_server() as api_url, requests.Session() as session:
            # The server responds with 503 while its database is locked.
            retry = Retry(8, status_forcelist=[503], allowed_methods=None, backoff_factor=0.2)
            session.mount("http://", HTTPAdapter(max_retries=retry))

            def get_json(path: str) -> Any:
                return session.get(f"{api_url}/{path}", timeout=60).json()

            def run_deployment() -> None:
                url = f"{api_url}/deployments/{deployment_id}/create_flow_run"
                path = f"flow_runs/{session.post(url, json={}, timeout=60).json()['id']}"
                wait_until(lambda: get_json(path)["state_type"] in TERMINAL_STATES)
                if (state := get_json(path)["state"])["type"] != "COMPLETED":
                    raise RuntimeError(f"Deployment {name!r} ended in state {state}.")

            deployment_id = wait_until(lambda: get_json(f"deployments/name/flamelab/{name}").get("id"))
            return measure_process_tree(run_deployment)

    @contextmanager
    def _start_server(self) -> Iterator[str]:
        """Start `flows.serve` on a free port, and yield the URL of its API."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        log_path = self.directory.with_name("serve.log")
        with log_path.open("w") as log_file:
            process = self.start_command("python", "-m", "flows.serve", "--port", port, output=log_file)
        try:
            wait_until(lambda: "Serving" in log_path.read_text() or process.poll() is not None)
            if process.poll() is not None:
                raise RuntimeError(f"flows.serve exited during startup:\n{log_path.read_text()}")
            yield f"http://127.0.0.1:{port}/api"
        finally:
            process.terminate()
            process.wait(60)


def wait_until[Result](condition: Callable[[], Result], timeout: float = 900) -> Result:
    """Poll `condition` for up to `timeout` seconds, and return its first true result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition was false for timeout={timeout} seconds.")
        time.sleep(0.1)
    return result
