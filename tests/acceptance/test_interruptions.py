"""Ctrl-C and a full disk give one clear message, and leave no partial output."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.workspace import wait_until

pytestmark = pytest.mark.acceptance

FLAMELAB = Path(sys.executable).with_name("flamelab")


@pytest.mark.parametrize("command", ["train", "detect"])
def test_sigint_keeps_previous_output(get_demo_dataset, tmp_path, command):
    directory, output_path = (
        get_demo_dataset("flames"),
        tmp_path / ("model" if command == "train" else "rows.csv"),
    )
    output_path.write_text("previous")
    arguments = (
        ["flames", directory, "--set", "tune.budget=1000000"] if command == "train" else [directory] * 1500
    )
    with subprocess.Popen(
        [FLAMELAB, command, *arguments, "--out", output_path, "--overwrite"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        wait_until(lambda: " of " in process.stderr.readline() or process.poll() is not None)
        os.killpg(process.pid, signal.SIGINT)  # a terminal also signals the whole process group
        message = process.stderr.read()
    assert process.returncode == 130
    assert "Interrupted" in message
    assert "Traceback" not in message
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(output_path.name, "previous")]


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet", "model"])
def test_write_failure_keeps_previous_output(get_demo_dataset, get_model_file, tmp_path, name):
    directory, output_path = get_demo_dataset("flames"), tmp_path / name
    get_model_file("flames")  # compiles the kernels and fills the cache before the file size limit applies
    output_path.write_text("previous")
    arguments = (
        ["train", "flames", directory, "--set", "tune.budget=3"] if name == "model" else ["detect", directory]
    )
    result = subprocess.run(
        [FLAMELAB, *arguments, "--out", output_path, "--overwrite"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
    )
    assert result.returncode == 1
    assert f"Error: Cannot write {output_path}" in result.stderr
    assert "Traceback" not in result.stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "previous")]


def test_full_stdout_device_reports_error(get_demo_dataset):
    with Path("/dev/full").open("w") as full_device:
        result = subprocess.run(
            [FLAMELAB, "detect", get_demo_dataset("flames")],
            stdout=full_device,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert result.returncode == 1
    assert result.stderr == "Error: No space left on device.\n"
