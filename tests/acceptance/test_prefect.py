"""A real Prefect server, driven as a user does."""

import os
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from tests.support.prefect_server import PrefectServer
from tests.support.workspace import is_alive, wait_until

pytestmark = pytest.mark.acceptance

CHROMIUM_OPTIONS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def server(built_workspace, tmp_path_factory):
    server = PrefectServer(built_workspace.copy_to(tmp_path_factory.mktemp("served") / "project"))
    server.start_serving()
    yield server
    server.stop_serving()


@pytest.fixture(scope="module")
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_OPTIONS)
        page = browser.new_page(viewport={"width": 1400, "height": 1100})
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        yield page
        browser.close()


@pytest.fixture
def take_screenshot(page, tmp_path):
    """Screenshots go to the directory in SCREENSHOTS, if it is set."""
    return lambda name: page.screenshot(path=Path(os.environ.get("SCREENSHOTS", tmp_path)) / f"{name}.png")


def test_custom_run_from_ui_uses_override_and_external_dataset(server, page, take_screenshot, tmp_path):
    workspace = server.workspace
    images = shutil.copytree(workspace.directory / "data/demo/flames", tmp_path / "my images")
    (images / "fire/0000.jpg").unlink()
    expected_hashes = workspace.hash_artifacts()

    page.goto(f"{server.origin}/deployments")
    page.get_by_role("link", name="flames", exact=True).click()
    page.get_by_role("button", name="Run", exact=True).click()
    page.get_by_text(re.compile("custom run", re.IGNORECASE)).click()
    form = page.get_by_role("tabpanel", name="Form")
    form.get_by_role("button", name="Add item").click()
    form.get_by_role("textbox").first.fill("flames.tune.budget=7")
    form.get_by_role("textbox", name="data_folder").fill(str(images))
    page.wait_for_timeout(2000)  # the form debounces its input, and shows no state to wait for
    take_screenshot("form")
    page.get_by_role("button", name="Submit").click()
    run = wait_until(lambda: server.list_runs("flames"))[0]["id"]
    assert server.wait_for_terminal_state(run)["type"] == "COMPLETED"

    page.goto(f"{server.origin}/runs/flow-run/{run}")
    page.get_by_role("tab", name="Subflow Runs").click()
    children = page.get_by_role("tabpanel", name="Subflow Runs")
    for step in ("features", "tune", "evaluate", "compare"):
        expect(children).to_contain_text(f"flames-{step}")
    take_screenshot("children")
    page.goto(f"{server.origin}/runs/flow-run/{server.get_subflow_runs(run)['flames-evaluate']['id']}")
    page.get_by_role("tab", name="Task Runs").click()
    expect(page.get_by_role("tabpanel", name="Task Runs")).to_contain_text("Evaluate full")
    page.get_by_role("tab", name="Artifacts").click()
    expect(page.get_by_role("heading", name="flames-roc-plot")).to_be_visible()
    page.get_by_role("heading", name="flames-metrics").click()
    expect(page.get_by_role("cell", name="balanced_accuracy")).to_be_visible()
    take_screenshot("metrics")

    parameters = server.get_subflow_runs(run)["flames-tune@full"]["parameters"]
    assert parameters["method"] == "full"
    assert parameters["params"]["flames.tune"]["budget"] == 7
    assert workspace.hash_artifacts() == expected_hashes
    assert workspace.run_command("git", "status", "--porcelain") == ""
    (instructions,) = server.post_json("artifacts/filter", {"artifacts": {"flow_run_id": {"any_": [run]}}})
    command = re.search(r"`(dvc get .*?)`", instructions["data"])[1].split()
    workspace.run_command(*command)
    outputs = workspace.directory / command[-1]
    assert len(pd.read_parquet(outputs / "manifest.parquet")) == 23
    assert len(pd.read_parquet(outputs / "tuning/full-search.parquet")) == 7
    shutil.rmtree(outputs)


def test_invalid_override_fails_run_with_its_cause(server):
    state = server.wait_for_terminal_state(server.create_run("flames", overrides=["flames.tune.budgte=7"]))
    assert state["type"] == "FAILED"
    assert "Did you mean 'budget'?" in state["message"]


def test_cancel_terminates_stage_and_queued_run_completes(built_workspace, server):
    workspace = server.workspace
    for directory in (workspace.directory / ".dvc/cache", workspace.artifacts / "bottles/models"):
        shutil.rmtree(directory)
    with workspace.pause_stage("bottles-tune@paper") as wait_for_pause:
        first = server.create_run("bottles")
        stage_pid = wait_for_pause()
        second = server.create_run("bottles")
        server.post_json(f"flow_runs/{first}/set_state", {"state": {"type": "CANCELLING"}})
        assert server.wait_for_terminal_state(first)["type"] == "CANCELLED"
        wait_until(lambda: not is_alive(stage_pid), 30)
    assert server.wait_for_terminal_state(second)["type"] == "COMPLETED"
    assert (
        server.wait_for_terminal_state(server.get_subflow_runs(first)["bottles-tune@paper"]["id"])["type"]
        == "CANCELLED"
    )
    assert workspace.hash_artifacts() == built_workspace.hash_artifacts()


def test_server_binds_only_to_loopback(server):
    listening = Path("/proc/net/tcp").read_text() + Path("/proc/net/tcp6").read_text()
    assert re.findall(rf"(\w+):{server.port:04X} \w+:0000 0A", listening) == ["0100007F"]


def test_file_schedule_fires_and_ui_schedule_survives_restart(server):
    server.post_json(
        f"deployments/{server.get_deployment('masks')['id']}/schedules", [{"schedule": {"cron": "0 3 1 1 *"}}]
    )
    server.stop_serving()
    with pytest.raises(requests.ConnectionError):
        server.get_json("health")
    (server.workspace.directory / "schedules.yaml").write_text(
        "schedules: [{deployment: shapes, every_seconds: 15}]"
    )
    server.start_serving()
    wait_until(
        lambda: any(
            run["auto_scheduled"] and run["state_type"] == "COMPLETED" for run in server.list_runs("shapes")
        )
    )
    assert [item["schedule"]["cron"] for item in server.get_deployment("masks")["schedules"]] == ["0 3 1 1 *"]


def test_report_renders_offline(built_workspace, page, take_screenshot):
    page.goto((built_workspace.artifacts / "report.html").as_uri())
    assert (
        page.evaluate("[...document.images].filter(image => image.naturalWidth).length")
        == page.locator("img").count()
        > 10
    )
    take_screenshot("report")
