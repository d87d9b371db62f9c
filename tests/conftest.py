import os
import signal
import sys
from functools import cache
from pathlib import Path

import pytest

import fire
from fire.networks import mobilenet
from fire.networks.hub import WeightsUnavailableError
from fire.pipelines.registry import get_pipeline
from tests.support.stub_network import build_stub_graph
from tests.support.workspace import TINY_PARAMS, Workspace


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory, request):
    """Isolate the tests from the developer's caches, servers and clusters.

    Without acceptance tests, the hub is offline and a stub replaces MobileNetV3.
    """
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or, under `&`, children would ignore Ctrl-C
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLAMELAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        if not any(item.get_closest_marker("acceptance") for item in request.session.items):
            patch.setenv("HF_HUB_OFFLINE", "1")
            patch.setenv("HF_HUB_CACHE", str(tmp_path_factory.mktemp("hub")))
            mobilenet.cache_graph(build_stub_graph())
        patch.delenv("FLAMELAB_DASK", raising=False)
        patch.delenv("PREFECT_API_URL", raising=False)
        yield


@pytest.fixture(scope="session")
def real_data_directory():
    if "FLAMELAB_DATA" not in os.environ:
        pytest.skip("FLAMELAB_DATA is not set")
    return Path(os.environ["FLAMELAB_DATA"]).resolve()


@pytest.fixture(scope="session")
def mobilenet_weights(isolated_environment):
    try:
        mobilenet.load_network()
    except WeightsUnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture
def missing_network(tmp_path, monkeypatch):
    """Remove the stub network, as on an offline machine that never downloaded the weights."""
    monkeypatch.setenv("FLAMELAB_CACHE", str(tmp_path / "empty-cache"))
    monkeypatch.setattr(mobilenet, "_thread_state", type(mobilenet._thread_state)())


@pytest.fixture(scope="session")
def built_workspace(tmp_path_factory, isolated_environment):
    """Return a workspace after a full `dvc repro` on tiny params. Tests that change it take `workspace`."""
    workspace = Workspace.copy_project(tmp_path_factory.mktemp("built") / "project")
    workspace.run_repro()
    workspace.commit_all()
    return workspace


@pytest.fixture
def workspace(built_workspace, tmp_path):
    return built_workspace.copy_to(tmp_path / "project")


@pytest.fixture(scope="session")
def get_demo_dataset(tmp_path_factory):
    """Return a function from a pipeline's name to a tiny generated dataset, which tests must not change."""

    @cache
    def generate_dataset(pipeline):
        directory = tmp_path_factory.mktemp(pipeline)
        get_pipeline(pipeline).generate_dataset(directory, TINY_PARAMS["demo"][pipeline], 0)
        return directory

    return generate_dataset


@pytest.fixture(scope="session")
def get_model_file(tmp_path_factory, get_demo_dataset, isolated_environment):
    """Return a function from a pipeline's name to the file of a model trained on its demo dataset."""

    @cache
    def train_model(pipeline):
        path = tmp_path_factory.mktemp("model") / f"{pipeline}.safetensors"
        fire.train(pipeline, get_demo_dataset(pipeline), params=TINY_PARAMS[pipeline]).save(path)
        return path

    return train_model


@pytest.fixture
def run_cli(capsys, monkeypatch):
    """Return a function that runs the CLI in this process, and returns its exit code, stdout and stderr."""
    from fire.cli.main import main

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["flamelab", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        stdout, stderr = capsys.readouterr()
        code = exit_info.value.code
        return (1, stdout, stderr + code) if isinstance(code, str) else (code or 0, stdout, stderr)

    return run_command
