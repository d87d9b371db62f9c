"""Serve a Prefect deployment for each pipeline, and one for all: `python -m flows.serve`."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import requests
import typer

from fire.utils.errors import InputError
from fire.utils.runtime import handle_cli_errors
from flows.orchestration import SERVER_VARIABLE, has_server

HOST = "127.0.0.1"
STARTUP_TIMEOUT = 180  # seconds


def serve_pipelines(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port of the local server.")] = 4200,
) -> None:
    """Serve the pipelines until Ctrl-C, on the server at PREFECT_API_URL or else on a new local one."""
    with ExitStack() as stack:
        if not has_server():
            os.environ[SERVER_VARIABLE] = stack.enter_context(_start_server(port))
        from flows.orchestration.deployments import serve_deployments  # Prefect reads its variables on import

        serve_deployments()


@contextmanager
def _start_server(port: int) -> Iterator[str]:
    """Run a Prefect server on loopback `port`, and yield its API URL."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError as error:
            raise InputError(
                f"Port {port} is in use. Pass another --port, or set PREFECT_API_URL."
            ) from error
    home = Path(os.environ.setdefault("PREFECT_HOME", str(Path(".prefect").resolve())))
    home.mkdir(parents=True, exist_ok=True)
    print(f"Starting a Prefect server, with its database in {home}", file=sys.stderr)
    origin = f"http://{HOST}:{port}"
    environment = {
        "PREFECT_API_URL": f"{origin}/api",
        # By default any web page could call the API, and so start runs.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"{origin},http://localhost:{port}",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "10",
    }
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", HOST, "--port", str(port)]
    with (
        (home / "server.log").open("w") as log,
        # In its own session the server survives Ctrl-C, so the deployments can report their shutdown.
        subprocess.Popen(
            command,
            env=environment | dict(os.environ),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as server,
    ):
        try:
            deadline = time.monotonic() + STARTUP_TIMEOUT
            while not _is_server_healthy(f"{origin}/api"):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise InputError(f"The Prefect server did not start; see {log.name}.")
                time.sleep(0.3)
            yield f"{origin}/api"
        finally:
            server.terminate()


def _is_server_healthy(api_url: str) -> bool:
    try:
        return requests.get(f"{api_url}/health", timeout=5, proxies={"http": ""}).ok
    except requests.RequestException:
        return False


if __name__ == "__main__":
    with handle_cli_errors():
        typer.run(serve_pipelines)
