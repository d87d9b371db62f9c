"""Synthetic images of flames, smoke and look-alikes, as a YOLO export."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from fire.datasets.synthetic import rendering
from fire.datasets.synthetic.rendering import NEGATIVE_SUBJECTS
from fire.io.atomic import write_bytes
from fire.io.images import write_image

HEIGHT, WIDTH = 120, 160
CLASSES = ("fire", "smoke")
SCENES = (("fire",), ("smoke", "fire"), (), ("smoke",))  # the classes of consecutive images


def generate_dataset(directory: Path, file_count: int, seed: int) -> None:
    """Write images to `images`, their boxes to `labels`, and the class names to data.yaml.

    Parameters
    ----------
    directory : Path
        Output directory.
    file_count : int
        Number of images.
    seed : int
        Random seed; equal seeds give identical files.
    """
    write_bytes(directory / "data.yaml", f"names: [{', '.join(CLASSES)}]\n".encode())
    for index in range(file_count):
        rng, lines = np.random.default_rng([seed, index]), []
        canvas = rendering.render_background(rng, HEIGHT, WIDTH)
        if not (names := SCENES[index % len(SCENES)]):
            NEGATIVE_SUBJECTS[rng.integers(len(NEGATIVE_SUBJECTS))](rng, HEIGHT, WIDTH)(canvas, 0)
        for name in names:
            rows, columns = np.nonzero((_draw_flame if name == "fire" else _draw_smoke)(canvas, rng))
            if len(rows):
                start, end = np.array([[columns.min(), rows.min()], [columns.max() + 1, rows.max() + 1]])
                box = np.concatenate([(start + end) / 2, end - start]) / np.tile([WIDTH, HEIGHT], 2)
                lines.append(f"{CLASSES.index(name)} {' '.join(f'{value:.6f}' for value in box)}\n")
        write_image(directory / "images" / f"{index:04}.jpg", rendering.simulate_camera(canvas, rng))
        write_bytes(directory / "labels" / f"{index:04}.txt", "".join(lines).encode())


def _draw_flame(canvas: np.ndarray, rng: Generator) -> np.ndarray:
    size, origin = rng.uniform(0.3, 0.6), rng.uniform((0.2, 0.65), (0.8, 0.9))
    return rendering.create_flame(rng, HEIGHT, WIDTH, size, origin)(canvas, 0)


def _draw_smoke(canvas: np.ndarray, rng: Generator) -> np.ndarray:
    center_x, center_y, radius_x, radius_y = rng.uniform((30, 25, 18, 15), (WIDTH - 30, 60, 35, 30))
    y, x = np.ogrid[:HEIGHT, :WIDTH]
    noise = rendering.generate_noise(rng, HEIGHT, WIDTH, 12)
    density = 1 - np.hypot((x - center_x) / radius_x, (y - center_y) / radius_y) + 0.1 * noise
    rendering.blend_color(canvas, 5 * density, np.full(3, rng.uniform(0.6, 0.9)))
    return density > 0.05
