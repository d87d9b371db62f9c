"""`make serve` in a workspace, and its server's API."""

import signal

import requests
from requests.adapters import HTTPAdapter, Retry

from fire.pipelines.registry import PIPELINE_CLASSES
from tests.support.workspace import find_free_port, wait_until

TERMINAL_STATES = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


class PrefectServer:
    def __init__(self, workspace):
        self.workspace, self.port = workspace, find_free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        self.session = requests.Session()
        # The server responds with 503 while its database is locked.
        retry = Retry(8, connect=0, status_forcelist=[503], allowed_methods=None, backoff_factor=0.2)
        self.session.mount("http://", HTTPAdapter(max_retries=retry))

    def start_serving(self):
        log = self.workspace.probe_directory / "serve.log"
        with log.open("w") as output:
            self.process = self.workspace.start_command(
                "python", "-m", "flows.serve", "--port", str(self.port), output=output
            )
        wait_until(lambda: "Serving" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()
        wait_until(lambda: len(self.post_json("deployments/filter")) == len(PIPELINE_CLASSES) + 1)

    def stop_serving(self):
        self.process.send_signal(signal.SIGTERM)
        self.process.wait(60)

    def get_json(self, path):
        return self.session.get(f"{self.origin}/api/{path}", timeout=60).json()

    def post_json(self, path, body=None):
        response = self.session.post(f"{self.origin}/api/{path}", json=body or {}, timeout=60)
        assert response.ok, response.text
        return response.json()

    def get_deployment(self, name):
        return self.get_json(f"deployments/name/flamelab/{name}")

    def create_run(self, name, **parameters):
        return self.post_json(
            f"deployments/{self.get_deployment(name)['id']}/create_flow_run", {"parameters": parameters}
        )["id"]

    def list_runs(self, name):
        return self.post_json("flow_runs/filter", {"deployments": {"name": {"any_": [name]}}})

    def wait_for_terminal_state(self, run_id):
        return wait_until(
            lambda: (
                (state := self.get_json(f"flow_runs/{run_id}")["state"])["type"] in TERMINAL_STATES and state
            ),
            400,
        )

    def get_subflow_runs(self, run_id):
        runs = self.post_json("flow_runs/filter", {"flow_runs": {"parent_flow_run_id": {"any_": [run_id]}}})
        return {child["name"]: child for child in runs}
