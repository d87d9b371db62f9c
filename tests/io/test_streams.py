"""Video by URL, from HTTP and HTTPS servers on loopback."""

import json

import pytest

import fire
from fire.io import streams
from fire.utils.errors import InputError
from tests.support.streaming import PASSWORD, create_certificate_chain, encode_video, serve_directory

HLS_OPTIONS = {"hls_time": "1", "hls_list_size": "0"}


@pytest.fixture(autouse=True)
def configure_streams(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(streams, "STALE_SECONDS", 60)  # the servers send faster than real time


@pytest.fixture
def origin(tmp_path):
    with serve_directory(tmp_path) as origin:
        yield origin


@pytest.fixture
def https_origin(tmp_path, monkeypatch):
    ca_file, certificate = create_certificate_chain(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))
    with serve_directory(tmp_path, certificate) as origin:
        yield origin


def watch_source(source):
    return fire.watch(source).row()


@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
def test_truncated_recording_has_same_error_as_file(tmp_path, origin, name):
    path = encode_video(tmp_path / name, "LLLLFF")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    file_error = watch_source(path)["error"]
    assert file_error.startswith(f"{path}: truncated")
    assert watch_source(f"{origin}/{name}")["error"] == file_error.replace(str(tmp_path), origin)


@pytest.mark.parametrize("movflags", ["frag_keyframe+empty_moov", "frag_keyframe"])
def test_fragmented_mp4_disconnects_only_if_live(tmp_path, origin, movflags):
    encode_video(tmp_path / "a.mp4", "LLLL", movflags=movflags)
    assert watch_source(f"{origin}/a.mp4")["label"] == "interference"
    assert "lost" in str(watch_source(f"{origin}/live/a.mp4")["error"])


def test_complete_mp4_without_content_length_is_classified(tmp_path, origin):
    encode_video(tmp_path / "a.mp4", "LLL", movflags="faststart")
    assert watch_source(f"{origin}/live/a.mp4")["label"] == "interference"


@pytest.mark.parametrize("name", ["a.mp4", "a.m3u8"])
def test_https_source_opens_with_ssl_cert_file(tmp_path, origin, https_origin, name):
    encode_video(tmp_path / name, "LFF", **(HLS_OPTIONS if name == "a.m3u8" else {}))
    assert watch_source(f"{https_origin}/{name}")["label"] == "fire"
    assert watch_source(f"{origin}/redirect?{https_origin}/{name}")["label"] == "fire"


@pytest.mark.parametrize("layout", ["fmp4", "byte_ranges", "encrypted", "no_suffix"])
def test_https_hls_reads_every_segment(tmp_path, https_origin, layout):
    (tmp_path / "key.bin").write_bytes(bytes(range(16)))
    (tmp_path / "key.txt").write_text(f"key.bin\n{tmp_path / 'key.bin'}\n")
    options = {
        "fmp4": {"hls_segment_type": "fmp4"},
        "byte_ranges": {"hls_flags": "single_file"},
        "encrypted": {"hls_key_info_file": str(tmp_path / "key.txt")},
    }
    path = encode_video(tmp_path / "a.m3u8", "LLFFF", **HLS_OPTIONS, **options.get(layout, {}))
    if layout == "no_suffix":
        path = path.rename(tmp_path / "playlist")
    assert watch_source(f"{https_origin}/{path.name}")["label"] == "fire"


@pytest.mark.parametrize("index", [0, 3])
def test_missing_hls_segment_reports_error(tmp_path, origin, index):
    encode_video(tmp_path / "a.m3u8", "LLLL", **HLS_OPTIONS)
    (tmp_path / f"a{index}.ts").unlink()
    row = watch_source(f"{origin}/a.m3u8")
    assert row["label"] is None
    assert row["error"]


@pytest.mark.parametrize("name", ["a.mp4", "a.m3u8"])
@pytest.mark.parametrize(("fault", "expected"), [("issuer", "local issuer"), ("host", "mismatch")])
def test_error_reports_rejected_certificate(tmp_path, monkeypatch, name, fault, expected):
    encode_video(tmp_path / name, "F")
    ca_file, certificate = create_certificate_chain(tmp_path, "DNS:camera.example")
    if fault == "host":
        monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))
    else:
        ca_file, certificate = create_certificate_chain(tmp_path)
    with serve_directory(tmp_path, certificate) as origin:
        error = watch_source(f"{origin}/{name}")["error"]
    assert "certificate of 127.0.0.1 was rejected" in error
    assert expected in error


@pytest.mark.parametrize(
    "resource",
    [
        f"/user=a&password={PASSWORD}&channel=1",
        f"/v.cgi?user=a@example.org&pwd={PASSWORD}",
        f"/{PASSWORD}/index.m3u8",
        f"/live/a.ts?session={PASSWORD}",
    ],
)
def test_secret_is_redacted_from_output_and_exceptions(tmp_path, origin, run_cli, resource):
    encode_video(tmp_path / "a.ts", "FFF")
    events_path = tmp_path / "events.jsonl"
    events_path.touch()
    _, stdout, stderr = run_cli("detect", origin + resource, "--events", events_path)
    assert origin in stdout
    assert PASSWORD not in stdout + stderr + events_path.read_text()
    with pytest.raises(InputError) as exc_info:
        list(fire.watch(origin + resource))
    error = exc_info.value
    while error:
        assert PASSWORD not in f"{error} {error!r}"
        error = error.__cause__ or error.__context__


def test_channels_have_distinct_names_and_recordings(tmp_path, origin, run_cli):
    encode_video(tmp_path / "cam.ts", "FFF")
    urls, events_path = [f"{origin}/cam.ts?channel={index}" for index in (1, 2)], tmp_path / "events.jsonl"
    for url in urls:
        run_cli("detect", url, "--events", events_path, "--overlays", tmp_path / "overlays")
    assert {json.loads(line)["file"] for line in events_path.read_text().splitlines()} == set(urls)
    assert len(list((tmp_path / "overlays").iterdir())) == 2
