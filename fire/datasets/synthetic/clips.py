"""Synthetic clips of fires, and of candles, lamps, sunsets and red objects."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from fire.datasets.synthetic import rendering
from fire.datasets.synthetic.rendering import RendererFactory
from fire.io.video_writer import write_video

DURATION = 3  # seconds
FRAME_RATES = (10, 12, 15)
HEIGHT, WIDTH = 96, 128
CAMERA_SHAKE_PROBABILITY = 0.4


def generate_dataset(directory: Path, file_count: int, seed: int) -> None:
    """Write clips alternately to the subdirectories `fire` and `interference`.

    Parameters
    ----------
    directory : Path
        Output directory.
    file_count : int
        Number of clips.
    seed : int
        Random seed; equal seeds give identical files.
    """
    for index in range(file_count):
        rng = np.random.default_rng([seed, index])
        label, create_subject = rendering.select_subject(index)
        frame_rate = FRAME_RATES[rng.integers(len(FRAME_RATES))]
        shake = rng.random() < CAMERA_SHAKE_PROBABILITY
        frames = render_frames(create_subject, rng, DURATION, frame_rate, shake)
        write_video(directory / label / f"{index:04}.mp4", frames, frame_rate)


def render_frames(
    create_subject: RendererFactory, rng: Generator, duration: float, frame_rate: float, shake: bool = False
) -> Iterator[np.ndarray]:
    """Render a clip of one subject on a random background.

    Parameters
    ----------
    create_subject : callable
        One of the `create_*` functions of `rendering`.
    rng : Generator
    duration : float
        Length in seconds.
    frame_rate : float
        Frames per second. The scene does not depend on it.
    shake : bool, default=False
        Whether to simulate a handheld camera.

    Yields
    ------
    ndarray of uint8, shape (HEIGHT, WIDTH, 3)
    """
    background = rendering.render_background(rng, HEIGHT, WIDTH)
    render_frame = create_subject(rng, HEIGHT, WIDTH)
    frequencies, phases = rng.uniform(0.3, 2, (2, 3)), rng.uniform(0, 2 * np.pi, (2, 3))
    for timestamp in np.arange(round(duration * frame_rate)) / frame_rate:
        canvas = background.copy()
        render_frame(canvas, float(timestamp))
        if shake:
            shift = np.sin(2 * np.pi * frequencies * timestamp + phases).sum(axis=1)
            transform = np.column_stack([np.eye(2), shift])
            canvas = cv2.warpAffine(canvas, transform, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT)
        yield rendering.simulate_camera(canvas, rng)
