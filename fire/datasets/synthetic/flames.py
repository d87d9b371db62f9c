"""Synthetic images of fires, and of candles, lamps, sunsets and red objects."""

from pathlib import Path

import numpy as np

from fire.datasets.synthetic import rendering
from fire.datasets.synthetic.rendering import NEGATIVE_SUBJECTS
from fire.io.images import write_image

IMAGE_SHAPES = ((120, 160), (108, 192), (160, 120))
DISTRACTOR_PROBABILITY = 0.4  # of an additional negative subject, in either class


def generate_dataset(directory: Path, file_count: int, seed: int) -> None:
    """Write images alternately to the subdirectories `fire` and `interference`.

    Parameters
    ----------
    directory : Path
        Output directory.
    file_count : int
        Number of images.
    seed : int
        Random seed; equal seeds give identical files.
    """
    for index in range(file_count):
        rng = np.random.default_rng([seed, index])
        label, main_subject = rendering.select_subject(index)
        height, width = IMAGE_SHAPES[rng.integers(len(IMAGE_SHAPES))]
        has_distractor = rng.random() < DISTRACTOR_PROBABILITY
        distractors = [NEGATIVE_SUBJECTS[rng.integers(len(NEGATIVE_SUBJECTS))]] if has_distractor else []
        canvas = rendering.render_background(rng, height, width)
        for create_subject in [*distractors, main_subject]:
            create_subject(rng, height, width)(canvas, 0)
        canvas *= rng.uniform(0.75, 1.2) * rng.uniform(0.93, 1.07, 3)  # exposure and white balance
        write_image(directory / label / f"{index:04}.jpg", rendering.simulate_camera(canvas, rng))
