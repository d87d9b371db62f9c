"""No output replaces an input, or a file that flamelab did not write."""

import json
import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import fire

MODELS = Path(__file__).parents[1] / "fixtures/format-1"
MASKS_MODEL, FLAMES_MODEL = MODELS / "masks-full.safetensors", MODELS / "flames-paper.safetensors"
QUICK_TRAINING = ("--method", "paper", "--set", "tune.budget=5")

pytestmark = pytest.mark.usefixtures("image_directory")


def read_tree():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def assert_rejected(run_cli):
    def run_command(*arguments, message="--overwrite"):
        before = read_tree()
        code, stdout, stderr = run_cli(*arguments)
        assert code == 1
        assert stdout == ""
        assert message in stderr
        assert read_tree() == before

    return run_command


def test_ground_truth_masks_need_overwrite(run_cli, assert_rejected, get_demo_dataset):
    shutil.copytree(get_demo_dataset("masks"), "ds")
    command = ("predict", MASKS_MODEL, "ds/images", "--masks", "ds/masks")
    assert_rejected(*command)
    with pytest.raises(fire.InputError, match="overwrite=True"):
        fire.predict(MASKS_MODEL, "ds/images", masks="ds/masks")
    before = read_tree()
    assert run_cli(*command, "--overwrite")[0] == 0
    assert read_tree() != before


def test_generated_masks_are_replaced_until_edited(run_cli, assert_rejected):
    assert run_cli("predict", MASKS_MODEL, "images", "--masks", "masks")[0] == 0
    shutil.copytree("masks", "copy")
    assert run_cli("predict", MASKS_MODEL, "images", "--masks", "copy")[0] == 0
    with Image.open("copy/b.png") as mask:
        metadata = PngInfo()
        for key, value in mask.info.items():
            metadata.add_text(key, value)
        Image.fromarray(~np.asarray(mask)).save("copy/b.png", pnginfo=metadata)
    assert_rejected("predict", MASKS_MODEL, "images", "--masks", "copy")


@pytest.mark.parametrize("create_file", [shutil.copy, os.symlink, os.link])
def test_overlays_keep_unrelated_images(assert_rejected, create_file):
    Path("overlays").mkdir()
    create_file(Path(shutil.copy("images/a.jpg", "original.jpg")).absolute(), "overlays/b.jpg")
    assert_rejected("detect", "images", "--overlays", "overlays")


@pytest.mark.parametrize("create_link", [os.symlink, os.link])
def test_inputs_are_kept_despite_overwrite(assert_rejected, create_link):
    Path("overlays").mkdir()
    create_link(Path("images/a.jpg").absolute(), "overlays/a.jpg")
    for directory in ("overlays", "images"):
        assert_rejected("detect", "images", "--overlays", directory, "--overwrite", message="the input")


@pytest.mark.parametrize("directory", ["images/out", "output"])
def test_detect_twice_gives_the_same_rows(run_cli, fire_clip, directory):
    shutil.copy(fire_clip, "images/a.mp4")
    command = ("detect", "images", "--overlays", directory, "--masks", directory)
    first, second = run_cli(*command), run_cli(*command)
    assert first[0] == 0
    assert second[:2] == first[:2]
    assert sorted(path.name for path in Path(directory).iterdir()) == [
        "a.jpg",
        "a.mp4",
        "a.png",
        "b.jpg",
        "b.png",
    ]


def test_overlays_keep_unrelated_videos(run_cli, assert_rejected, fire_clip):
    shutil.copy(fire_clip, "images")
    assert_rejected("detect", fire_clip, "--overlays", "images")
    assert run_cli("detect", fire_clip, "--overlays", "images", "--overwrite")[0] == 0
    assert Path("images", fire_clip.name).read_bytes() != fire_clip.read_bytes()


def test_unrelated_tables_are_kept(assert_rejected):
    table = pd.DataFrame({"file": ["a.jpg"], "label": ["fire"]})
    table.to_csv("images/manifest.csv", index=False)
    table.to_parquet("labels.parquet")
    assert_rejected("detect", "images", "--out", "images/manifest.csv")
    assert_rejected("predict", FLAMES_MODEL, "images", "--out", "labels.parquet")


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_generated_tables_are_replaced_after_a_copy(run_cli, suffix):
    assert run_cli("predict", FLAMES_MODEL, "images", "--out", f"rows{suffix}")[0] == 0
    shutil.copyfile(f"rows{suffix}", f"copy{suffix}")
    assert run_cli("predict", FLAMES_MODEL, "images", "--out", f"copy{suffix}")[0] == 0


def test_edited_csv_result_is_kept(run_cli, assert_rejected):
    manifest = Path("images/manifest.csv")
    assert run_cli("predict", FLAMES_MODEL, "images", "--out", manifest)[0] == 0
    manifest.write_text(re.sub(r"a\.jpg,\w+", "a.jpg,smoke", manifest.read_text()))
    assert_rejected("predict", FLAMES_MODEL, "images", "--out", manifest)


def test_events_are_appended_only_to_an_event_log(run_cli, assert_rejected, fire_clip):
    shutil.copy(fire_clip, "a.mp4")
    assert_rejected("detect", "--events", "a.mp4", fire_clip)
    assert_rejected("detect", "--events", "a.mp4", "a.mp4", "--overwrite", message="the input")
    Path("log").write_text("notes\n")
    assert run_cli("detect", fire_clip, "--events", "log", "--overwrite")[0] == 0
    first = Path("log").read_text()
    assert run_cli("detect", fire_clip, "--events", "log")[0] == 0
    assert Path("log").read_text() == first * 2
    assert json.loads(first.splitlines()[0])["kind"] == "alarm"
    assert run_cli("detect", fire_clip, "--events", os.devnull)[0] == 0


@pytest.mark.parametrize("events", ["x.csv", "images/../x.csv", "link"])
def test_outputs_with_same_path_are_rejected(assert_rejected, fire_clip, events):
    Path("link").symlink_to("x.csv")
    assert_rejected(
        "detect", fire_clip, "--events", events, "--out", "x.csv", "--overwrite", message="same file"
    )


@pytest.mark.parametrize(
    ("output", "message"),
    [("t/fire/0000.jpg", "safetensors"), ("x.onnx", "x.safetensors"), ("notes", "--overwrite")],
)
def test_train_rejects_output_before_training(assert_rejected, get_demo_dataset, output, message):
    shutil.copytree(get_demo_dataset("flames"), "t")
    Path("notes").write_text("notes")
    assert_rejected("train", "flames", "t", "--out", output, *QUICK_TRAINING, message=message)


def test_save_replaces_only_models():
    model = fire.load_model(FLAMES_MODEL)
    Path("weights").write_text("not a model")
    with pytest.raises(fire.InputError, match="overwrite"):
        model.save("weights")
    model.save("weights", overwrite=True)
    model.save("weights")
    assert fire.load_model("weights").about == model.about


def test_concurrent_channels_get_distinct_names_and_overlays(fire_clip):
    both_connected = threading.Barrier(2, timeout=30)
    content = fire_clip.read_bytes()

    class CameraHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in requested_paths:
                requested_paths.add(self.path)
                both_connected.wait()
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    requested_paths = set()
    with ThreadingHTTPServer(("127.0.0.1", 0), CameraHandler) as server, ThreadPoolExecutor() as executor:
        executor.submit(server.serve_forever, 0.01)
        urls = [f"http://127.0.0.1:{server.server_port}/cam?channel={channel}" for channel in (1, 2)]
        try:
            rows = list(executor.map(lambda url: fire.detect(url, overlays="overlays")[0], urls))
        finally:
            server.shutdown()
    assert [row["file"] for row in rows] == urls
    assert sorted(path.name for path in Path("overlays").iterdir()) == ["live-1.mp4", "live-2.mp4"]
