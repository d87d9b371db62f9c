import hashlib
import io
import socket
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fire.cli.workspace import download
from fire.datasets.dataset import read_labelled_dataset, read_mask_dataset
from fire.datasets.download import SOURCES
from fire.datasets.sources import read_sources
from fire.io import http
from fire.io.images import encode_image, read_image, read_image_shape
from fire.io.masks import read_mask
from fire.io.video import read_frames
from fire.io.video_writer import write_video
from fire.utils.errors import InputError
from tests.support.workspace import DEFAULT_PIPELINES


class MirrorHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_counts[self.path] += 1
        if time.monotonic() < self.server.rate_limit_end:
            self.server.rejected_count += 1
            self.send_response(429)
            if self.server.retry_after:
                self.send_header("Retry-After", self.server.retry_after)
            self.end_headers()
            return
        faults = self.server.faults.get(self.path)
        fault = faults.pop() if faults else None
        body = b"something else" if fault == "changed" else self.server.files[self.path]
        self.send_response(fault if isinstance(fault, int) else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:10] if fault == "truncated" else body)

    def log_message(self, *_):
        pass


class MirrorServer(ThreadingHTTPServer):
    """A loopback HTTP server, and source lists with its URLs."""

    request_queue_size = 32

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), MirrorHandler)
        self.files, self.faults, self.request_counts = {}, {}, Counter()
        self.rate_limit_end, self.retry_after, self.rejected_count = 0, None, 0
        self.source_directory, self.output_directory = directory / "sources", directory / "public"
        (self.source_directory / "manifests").mkdir(parents=True)

    def add_source_list(self, pipeline, files, manifest=None, **columns):
        self.files |= {f"/{name}": content for name, content in files.items()}
        urls = [f"http://127.0.0.1:{self.server_port}/{name}" for name in files]
        digests = [hashlib.sha256(content).hexdigest() for content in files.values()]
        table = pd.DataFrame({"file": list(files), "url": urls, "sha256": digests} | columns)
        table.to_csv(self.source_directory / f"{pipeline}.csv", index=False)
        if manifest:
            pd.DataFrame(manifest).to_csv(
                self.source_directory / "manifests" / f"{pipeline}.csv", index=False
            )

    def download(self, *pipelines, **options):
        self.request_counts.clear()
        download(list(pipelines), self.output_directory, self.source_directory, **options)


def encode_flat_image(intensity, width=800, height=600):
    return encode_image(np.full((height, width, 3), intensity, np.uint8), ".png")


IMAGES = {
    "fire/a.jpg": encode_flat_image(200),
    "fire/b.jpg": encode_flat_image(150, 30, 20),
    "lamp/c.jpg": encode_flat_image(100, 20, 30),
}
MANIFEST = {"file": list(IMAGES), "label": ["fire", "fire", "lamp"], "group": ["01", "01", "2"]}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(http, "RETRY_SECONDS", 0)
    with MirrorServer(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.add_source_list("flames", IMAGES, MANIFEST)
        yield server
        server.shutdown()


@pytest.fixture
def unreachable_url():
    with socket.socket() as bound_socket:  # bound but not listening, so connections are refused
        bound_socket.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound_socket.getsockname()[1]}/a.jpg"


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_images_are_resized_and_fetched_once(mirror):
    mirror.download("flames")
    dataset = read_labelled_dataset(mirror.output_directory / "flames")
    assert dataset.manifest[list(MANIFEST)].to_dict("list") == MANIFEST
    assert [read_image_shape(path) for path in dataset.get_paths()] == [(300, 400), (20, 30), (30, 20)]
    assert [path.name for path in mirror.output_directory.iterdir()] == ["flames"]
    mirror.download("flames")
    assert not mirror.request_counts


def test_shapes_are_cropped_to_fixed_size_grayscale(mirror):
    pixels = np.zeros((100, 200, 3), np.uint8)
    pixels[10:50, 20:120] = (255, 0, 0)
    mirror.add_source_list("shapes", {"car/a.jpg": encode_image(pixels, ".png")}, crop=["20 10 120 50"])
    mirror.download("shapes")
    with Image.open(mirror.output_directory / "shapes/car/a.jpg") as image:
        assert image.mode == "L"
        assert image.size == (288, 120)
        assert image.getextrema() == (76, 76)


def test_binary_mask_is_preserved_and_resized_to_its_image(mirror):
    content = io.BytesIO()
    Image.fromarray(np.tile(np.arange(100) < 25, (70, 1)).astype(np.uint8)).save(content, "PNG")
    files = {"images/a.jpg": encode_flat_image(9), "masks/a.png": content.getvalue()}
    mirror.add_source_list("masks", files, {"file": ["images/a.jpg"], "mask": ["masks/a.png"]})
    mirror.download("masks")
    mask = read_mask(read_mask_dataset(mirror.output_directory / "masks").get_paths("mask")[0])
    assert mask.shape == (360, 480)
    assert mask.mean() == 0.25


def test_clips_keep_their_frame_range_and_rate(mirror, tmp_path):
    write_video(tmp_path / "a.avi", (np.full((240, 640, 3), 20 * index, np.uint8) for index in range(10)), 15)
    mirror.add_source_list(
        "clips", {"fire/a.mp4": (tmp_path / "a.avi").read_bytes()}, start_frame=[3], frames=[4]
    )
    mirror.download("clips")
    frames = list(read_frames(mirror.output_directory / "clips/fire/a.mp4"))
    assert [frame.to_rgb().mean() for frame in frames] == pytest.approx([60, 80, 100, 120], abs=4)
    assert frames[0].to_rgb().shape == (120, 320, 3)
    assert frames[-1].time == pytest.approx(3 / 15)


@pytest.mark.parametrize("fault", [503, 429, "truncated"])
def test_transient_error_is_retried(mirror, fault):
    mirror.faults["/fire/a.jpg"] = [fault]
    mirror.download("flames")
    assert read_image(mirror.output_directory / "flames/fire/a.jpg").mean() == 200


@pytest.mark.parametrize(
    ("fault", "cause"), [(404, "HTTP 404"), ("changed", "checksum"), ("truncated", "transfer")]
)
def test_failed_url_blocks_only_its_dataset_and_resume_fetches_only_it(mirror, caplog, fault, cause):
    mirror.add_source_list("bottles", {"blue/d.jpg": encode_flat_image(50)})
    mirror.faults["/fire/a.jpg"] = [fault] * 10
    with pytest.raises(InputError, match="Not finished: flames"):
        mirror.download("flames", "bottles")
    assert cause in caplog.text
    assert not (mirror.output_directory / "flames").exists()
    assert (mirror.output_directory / "bottles/blue/d.jpg").exists()
    mirror.faults.clear()
    mirror.download("flames")
    assert mirror.request_counts == {"/fire/a.jpg": 1}
    assert len(read_labelled_dataset(mirror.output_directory / "flames").manifest) == 3


def test_allow_missing_publishes_partial_dataset_that_rerun_completes(mirror, tmp_path):
    mirror.faults["/fire/a.jpg"] = [404]
    mirror.download("flames", allow_missing=True)
    manifest = read_labelled_dataset(mirror.output_directory / "flames").manifest
    assert manifest["file"].tolist() == ["fire/b.jpg", "lamp/c.jpg"]
    mirror.download("flames")
    download(["flames"], tmp_path / "clean", mirror.source_directory)
    assert read_files(mirror.output_directory) == read_files(tmp_path / "clean")


def test_default_downloads_every_existing_source_list(mirror):
    mirror.download()
    assert [path.name for path in mirror.output_directory.iterdir()] == ["flames"]


def test_changed_checksum_replaces_the_file(mirror):
    mirror.download("flames")
    mirror.add_source_list("flames", IMAGES | {"fire/a.jpg": encode_flat_image(30)})
    mirror.download("flames")
    assert mirror.request_counts == {"/fire/a.jpg": 1}
    assert read_image(mirror.output_directory / "flames/fire/a.jpg").mean() == 30


def test_one_unreachable_host_is_not_reported_as_offline(mirror, unreachable_url):
    mirror.add_source_list("bottles", {"blue/d.jpg": encode_flat_image(50)}, url=[unreachable_url])
    with pytest.raises(InputError, match="Not finished: bottles"):
        mirror.download("bottles", "flames")
    assert (mirror.output_directory / "flames/manifest.csv").exists()


def test_offline_download_fails_early_and_writes_nothing(mirror, unreachable_url, monkeypatch):
    attempts, save_response = [], http.HttpDownloader._save_response
    monkeypatch.setattr(
        http.HttpDownloader, "_save_response", lambda *args: attempts.append(1) or save_response(*args)
    )
    mirror.add_source_list(
        "flames", {f"fire/{index}.jpg": b"" for index in range(200)}, url=[unreachable_url] * 200
    )
    with pytest.raises(InputError, match="offline"):
        mirror.download("flames", allow_missing=True)
    assert len(attempts) <= 2 * http.MAX_CONNECTIONS
    assert not mirror.output_directory.exists()


def test_existing_user_directory_is_rejected(mirror):
    (mirror.output_directory / "flames/user").mkdir(parents=True)
    with pytest.raises(InputError, match="not a downloaded dataset"):
        mirror.download("flames")


def test_invalid_names_are_rejected_before_any_request(mirror):
    with pytest.raises(InputError, match="Did you mean 'flames'"):
        mirror.download("flame")
    mirror.add_source_list("bottles", {"../a.jpg": b""})
    with pytest.raises(InputError, match="not a valid file"):
        mirror.download("flames", "bottles")
    assert not mirror.request_counts


@pytest.mark.parametrize("pipeline", DEFAULT_PIPELINES)
def test_source_lists_match_their_manifests(pipeline):
    manifest = pd.read_csv(SOURCES / "manifests" / f"{pipeline}.csv").filter(["file", "mask"])
    assert {source.file for source in read_sources(SOURCES / f"{pipeline}.csv")} == set(manifest.stack())


def read_labels(mirror):
    return pd.read_csv(mirror.output_directory / "flames/manifest.csv")["label"].tolist()


CORRECTED_MANIFEST = MANIFEST | {"label": ["fire", "lamp", "lamp"]}


def test_corrected_label_is_applied_without_fetching(mirror):
    mirror.download("flames")
    mirror.add_source_list("flames", IMAGES, CORRECTED_MANIFEST)
    mirror.download("flames")
    assert read_labels(mirror) == CORRECTED_MANIFEST["label"]
    assert not mirror.request_counts


def test_removed_and_moved_rows_give_the_files_of_a_new_download(mirror, tmp_path):
    mirror.download("flames")
    files = {"fire/a.jpg": IMAGES["fire/a.jpg"], "sun/c.jpg": IMAGES["lamp/c.jpg"]}
    mirror.add_source_list("flames", files, {"file": list(files), "label": ["fire", "sun"]})
    mirror.download("flames")
    download(["flames"], tmp_path / "clean", mirror.source_directory)
    assert read_files(mirror.output_directory) == read_files(tmp_path / "clean")
    assert not (mirror.output_directory / "flames/lamp").exists()


def test_removed_row_keeps_added_and_edited_files(mirror):
    mirror.download("flames")
    user_files = [
        mirror.output_directory / "flames/lamp/user.jpg",
        mirror.output_directory / "flames/fire/b.jpg",
    ]
    for path in user_files:
        path.write_bytes(b"user")
    mirror.add_source_list("flames", {"fire/a.jpg": IMAGES["fire/a.jpg"]})
    mirror.download("flames")
    assert read_labels(mirror) == ["fire"]
    assert not (mirror.output_directory / "flames/lamp/c.jpg").exists()
    assert [path.read_bytes() for path in user_files] == [b"user", b"user"]


def test_edited_manifest_is_replaced_only_with_overwrite(mirror):
    mirror.download("flames")
    path = mirror.output_directory / "flames/manifest.csv"
    path.write_text(path.read_text().replace(",lamp,", ",sun,"))
    (mirror.output_directory / "flames/fire/a.jpg").unlink()
    mirror.download("flames")
    assert read_labels(mirror) == ["fire", "fire", "sun"]
    mirror.add_source_list("flames", IMAGES, CORRECTED_MANIFEST)
    with pytest.raises(InputError, match=r"(?s)--overwrite.*manifest\.csv"):
        mirror.download("flames")
    assert read_labels(mirror) == ["fire", "fire", "sun"]
    mirror.download("flames", overwrite=True)
    assert read_labels(mirror) == CORRECTED_MANIFEST["label"]


def test_new_row_does_not_replace_a_user_file(mirror):
    mirror.download("flames")
    (path := mirror.output_directory / "flames/fire/d.jpg").write_bytes(b"user")
    mirror.add_source_list("flames", IMAGES | {"fire/d.jpg": encode_flat_image(9)})
    with pytest.raises(InputError, match="--overwrite"):
        mirror.download("flames")
    assert path.read_bytes() == b"user"
    assert not mirror.request_counts


def test_download_without_checksums_is_updated_with_a_backup(mirror):
    mirror.download("flames")
    (mirror.output_directory / "flames/.checksums.json").unlink(missing_ok=True)
    previous_manifest = (mirror.output_directory / "flames/manifest.csv").read_bytes()
    mirror.add_source_list("flames", IMAGES, CORRECTED_MANIFEST)
    mirror.download("flames")
    assert read_labels(mirror) == CORRECTED_MANIFEST["label"]
    assert [path.read_bytes() for path in mirror.output_directory.glob("flames/*.bak")] == [previous_manifest]


def test_rate_limit_pauses_all_threads_for_retry_after(mirror):
    mirror.add_source_list(
        "bottles", {f"blue/{index}.jpg": encode_flat_image(9, 8, 8) for index in range(40)}
    )
    mirror.rate_limit_end, mirror.retry_after = time.monotonic() + 0.9, "1"
    mirror.download("bottles")
    assert mirror.rejected_count <= http.MAX_CONNECTIONS
    assert len(list(mirror.output_directory.glob("bottles/blue/*"))) == 40


@pytest.mark.parametrize(("retry_after", "max_rounds"), [(None, 6), ("3600", 1)])
def test_persistent_rate_limit_stops_the_requests(mirror, caplog, monkeypatch, retry_after, max_rounds):
    monkeypatch.setattr(http, "RETRY_SECONDS", 0.005)
    mirror.add_source_list("bottles", {f"blue/{index}.jpg": b"" for index in range(80)})
    mirror.rate_limit_end, mirror.retry_after = float("inf"), retry_after
    with pytest.raises(InputError, match="Not finished"):
        mirror.download("bottles")
    assert mirror.rejected_count <= max_rounds * http.MAX_CONNECTIONS
    assert "429" in caplog.text


def test_messages_and_source_index_omit_url_secrets(mirror, caplog):
    origin = f"http://127.0.0.1:{mirror.server_port}"
    mirror.files["/d?token=hunter2"] = encode_flat_image(9)
    mirror.faults["/d?token=hunter2"] = [404]
    mirror.add_source_list("bottles", {"blue/d.jpg": encode_flat_image(9)}, url=[f"{origin}/d?token=hunter2"])
    with pytest.raises(InputError):
        mirror.download("bottles")
    mirror.download("bottles")
    assert "hunter2" not in caplog.text + (mirror.output_directory / "bottles/sources.csv").read_text()
    mirror.add_source_list("bottles", {"blue/d.jpg": b""}, url=[origin.replace("//", "//a:hunter2@")])
    with pytest.raises(InputError, match="not a valid url") as raised:
        mirror.download("bottles")
    assert "hunter2" not in str(raised.value)
