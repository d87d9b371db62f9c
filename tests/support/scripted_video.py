"""Videos described by a script with one letter per second."""

from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np

import fire
from fire.datasets.synthetic.clips import render_frames
from fire.datasets.synthetic.rendering import create_flame, create_lamp
from fire.detection.cascade import get_pretrained_path

FRAME_RATE = 10
MODEL_PATH = get_pretrained_path("clips-full")
TINTS = {"G": (1, 1, 1), "T": (0.7, 1, 0.7), "P": (1, 0.89, 0.71)}


def draw_clock(image, second):
    text = f"12:00:{second:02}"
    return cv2.putText(image.copy(), text, (4, 11), cv2.FONT_HERSHEY_SIMPLEX, 0.35, (255, 255, 0))


@cache
def render_second(code):
    """Return one second of frames; None is a missing frame.

    F fire, L lamp, B black, S fire at 3 fps, - no frames, N a dark lamp scene, R one repeated frame,
    G gray fire, C gray fire with a colored clock, T green-tinted fire, P sepia fire.
    """
    match code:
        case "F" | "L":
            create_subject = create_flame if code == "F" else create_lamp
            return list(render_frames(create_subject, np.random.default_rng(3), 1, FRAME_RATE))
        case "B":
            return [np.zeros_like(frame) for frame in render_second("L")]
        case "S":
            return [frame if index in (0, 3, 7) else None for index, frame in enumerate(render_second("F"))]
        case "-":
            return [None] * FRAME_RATE
        case "N":
            return [frame // 4 for frame in render_second("L")]
        case "R":
            return render_second("L")[:1] * FRAME_RATE
        case "C":
            return [draw_clock(frame, 0) for frame in render_second("G")]
    lumas = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)[..., None] for frame in render_second("F")]
    return [(luma * TINTS[code]).astype(np.uint8) for luma in lumas]


def write_frames(path, frames, codec="libx264", options=None):
    """Encode `frames` at `FRAME_RATE`, leaving a gap for each None, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, FRAME_RATE, options or {"crf": "16"})
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt, encoder.thread_count = "yuvj420p" if codec == "mjpeg" else "yuv420p", 1
        for index, pixels in enumerate(frames):
            if pixels is not None:
                frame = av.VideoFrame.from_ndarray(pixels)
                frame.pts, frame.time_base = index, Fraction(1, FRAME_RATE)
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_script(path, script, **options):
    """Encode `render_second` of each letter in `script`, and return `path`."""
    return write_frames(path, [frame for code in script for frame in render_second(code)], **options)


def detect_and_predict(path):
    """Return the row of `detect` for `path`, after asserting that `predict` agrees."""
    (detected,), (predicted,) = fire.detect(path), fire.predict(MODEL_PATH, path)
    assert detected["label"] == predicted["label"]
    assert detected["error"] == predicted["error"]
    return detected


def write_damaged_video(path, script, codec):
    """Encode `script`, overwrite the middle third of the file with zeros, and return `path`."""
    options = {"g": "10", "crf": "5"} if codec == "libx264" else {"qmax": "2"}
    content = write_script(path, script, codec=codec, options=options).read_bytes()
    byte_count = len(content) // 3
    path.write_bytes(content[:byte_count] + bytes(byte_count) + content[2 * byte_count :])
    return path
