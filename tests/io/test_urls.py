from pathlib import Path

import pytest

from fire.io.urls import get_display_name

SECRET = "hunter2"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtsp://admin:hunter2@cam.example/stream", "rtsp://cam.example/stream"),
        ("RTSP://admin:hunter2@cam.example:554/1", "rtsp://cam.example:554/1"),
        ("rtsp://admin:a@hunter2/b?c#d@cam.example/1", "rtsp://cam.example/1"),
        ("rtsp://admin:1234/hunter2@cam/1", "rtsp://cam/1"),
        ("rtsp://first.last:1234/hunter2@192.0.2.1/1", "rtsp://192.0.2.1/1"),
        ("rtsp://a@example.org:hunter2?a=b@[::1]:554/1", "rtsp://[::1]:554/1"),
        ("rtsp://admin:hunter2", "rtsp://***"),
        ("rtsp://cam/user=a&password=hunter2&channel=1&stream=0.sdp?", "rtsp://cam/?channel=1&stream=0.sdp"),
        ("rtsp://cam:554/user=a&password=a@hunter2/b&channel=1", "rtsp://cam:554/?channel=1"),
        ("rtsp://cam/user=admin_password=hunter2_channel=1_stream=0", "rtsp://cam/?channel=1&stream=0"),
        ("rtsp://cam/live;pwd=hunter2;ch=3", "rtsp://cam/live?ch=3"),
        ("http://cam:81/v.cgi?user=a@example.org&pwd=hunter2", "http://cam:81/v.cgi"),
        ("http://a:hunter2@cam/v.cgi?pwd=a@hunter2&channel=2", "http://cam/v.cgi?channel=2"),
        ("http://cam/video#hunter2", "http://cam/video"),
        ("rtsp://cam/Streaming/Channels/101", "rtsp://cam/Streaming/Channels/101"),
        ("rtsp://cam/h264Preview_01_main", "rtsp://cam/h264Preview_01_main"),
        ("rtsp://cam/front_door", "rtsp://cam/front_door"),
        ("http://cam/api/stream.mp4?src=garage", "http://cam/api/stream.mp4?src=garage"),
        ("https://cam.example/videos/IMG_0042.MOV", "https://cam.example/videos/IMG_0042.MOV"),
        (Path("rtsp://admin:hunter2@cam.example/1"), "rtsp://cam.example/1"),
        ("album/a@b?c=d.mp4", "album/a@b?c=d.mp4"),
    ],
)
def test_display_name_drops_credentials_and_keeps_host(url, expected):
    assert get_display_name(url) == expected


@pytest.mark.parametrize("secret", [SECRET, "SECRET", "aB3dE5fG7hJ9kL1m", "550e8400-e29b-41d4", "12345678"])
@pytest.mark.parametrize(
    "resource",
    [
        "/{}",
        "/{}/index.m3u8",
        "/hls/{}.m3u8",
        "/live/alice/{}/1.ts",
        "/video?unknown={}",
        "/video?unknown=a@{}",
        "/video?{}",
        "/video?channel={}",
        "/video;session={}",
        "/clip@{}.mp4",
    ],
)
def test_display_name_masks_unknown_parts_and_keeps_cameras_distinct(resource, secret):
    url = f"http://cam.example:81{resource}"
    name = get_display_name(url.format(secret))
    assert name.startswith("http://cam.example:81/")
    assert secret not in name
    assert name == get_display_name(url.format(secret))
    assert name != get_display_name(url.format(f"{secret}0"))


@pytest.mark.parametrize("secret", ["swordfish", "main", "739"])
@pytest.mark.parametrize(
    "url",
    [
        "rtsp://cam.example/password/{}",
        "rtsp://cam.example/user/admin/pwd/{}/channel/1",
        "http://cam.example/live/key/{}",
        "http://cam.example/live/key/{}.mp4",
        "rtsp://cam.example/pwd_{}",
        "http://cam.example/live/stream-key-{}.mp4",
        "rtmp://cam.example/live/{}",
        "rtmps://cam.example/live/{}?channel=1",
        "rtmp://cam.example/{}",
    ],
)
def test_display_name_masks_plain_secret_after_key_or_as_rtmp_stream_key(url, secret):
    name = get_display_name(url.format(secret)).partition("#")[0]
    assert "://cam.example/" in name
    assert secret not in name


def test_display_name_does_not_depend_on_password():
    url = "rtsp://admin:{0}@cam.example/aB3dE5fG7hJ9kL1m?pwd={0}"
    assert get_display_name(url.format("first")) == get_display_name(url.format("second"))
