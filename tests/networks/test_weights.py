"""Missing or corrupt weights are downloaded again or reported, with no fallback model."""

import hashlib
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import fire
from fire.utils.errors import InputError

WEIGHTS = bytes(range(256)) * 10
SHA256, REVISION = hashlib.sha256(WEIGHTS).hexdigest(), "a" * 40


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        time.sleep(self.server.delays.pop() if self.server.delays else 0)
        self.send_response(200)
        for name, value in {
            "ETag": SHA256,
            "X-Repo-Commit": REVISION,
            "Content-Length": len(WEIGHTS),
        }.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(WEIGHTS)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.delays = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch_weights(hub_server, tmp_path):
    """Return a function that runs `fetch_hub_file` in a subprocess; the client reads its config once."""

    def run_fetch(**variables):
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub_server.server_port}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_CACHE": str(tmp_path / "home/hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_ETAG_TIMEOUT": "10",  # the default
            "FLAMELAB_CACHE": str(tmp_path / "home/flamelab"),
            "TMPDIR": str(tmp_path),
            "NO_PROXY": "127.0.0.1",
        }
        code = "from fire.networks.hub import fetch_hub_file\n"
        code += f"print(fetch_hub_file('a/b', {REVISION!r}, {SHA256!r}), end='')"
        command = [sys.executable, "-c", code]
        return subprocess.run(
            command, env=environment | variables, capture_output=True, text=True, check=False
        )

    return run_fetch


def test_detect_without_weights_names_download_command(missing_network):
    with pytest.raises(InputError, match=r"hf download.*HF_HOME"):
        fire.detect(np.random.default_rng(0).integers(256, size=(99, 99, 3), dtype=np.uint8))


def test_corrupt_weights_are_reported_offline_and_replaced_online(fetch_weights, tmp_path):
    path = tmp_path / fetch_weights().stdout
    path.write_bytes(WEIGHTS[:100] + bytes(len(WEIGHTS) - 100))
    assert f"{path} is corrupt" in fetch_weights(HF_HUB_OFFLINE="1").stderr
    assert (tmp_path / fetch_weights().stdout).read_bytes() == WEIGHTS


def test_slow_hub_does_not_time_out(fetch_weights, hub_server, tmp_path):
    hub_server.delays.append(3.5)
    assert (tmp_path / fetch_weights().stdout).read_bytes() == WEIGHTS


def test_unwritable_home_falls_back_to_the_temporary_directory(fetch_weights, tmp_path):
    (tmp_path / "home").mkdir()
    for name in ("hub", "flamelab"):
        (tmp_path / "home" / name).touch()  # a file blocks root too, which permissions would not
    path = tmp_path / fetch_weights().stdout
    assert path.read_bytes() == WEIGHTS
    assert fetch_weights(HF_HUB_OFFLINE="1").stdout == str(path)
