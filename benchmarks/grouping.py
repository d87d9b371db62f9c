"""CPU time of grouping 10,000 and 100,000 generated thumbnails, half of which are multi-frame scenes."""

import time

import cv2
import numpy as np
import pandas as pd

from benchmarks.measure import print_result
from fire.datasets.deduplication import merge_duplicate_groups
from fire.vision.image_matching import make_thumbnail

FRAME_COUNTS = (1, 1, 1, 1, 1, 5)


def generate_thumbnails(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `count` thumbnails and their scene indices. Frames are shifted crops of a random texture."""
    rng = np.random.default_rng(0)
    scenes = np.repeat(np.arange(count), np.resize(FRAME_COUNTS, count))[:count]
    thumbnails = []
    for frame_count in np.bincount(scenes):
        octaves = [cv2.resize(rng.normal(size=(side, side, 3)), (52, 52)) / side**0.5 for side in (3, 8, 24)]
        scene = (rng.uniform(70, 180, 3) + 100 * sum(octaves)).clip(0, 255).astype(np.uint8)
        offsets = rng.integers(5, size=(frame_count, 2))
        thumbnails += [make_thumbnail(scene[top : top + 48, left : left + 48]) for top, left in offsets]
    return np.concatenate(thumbnails), scenes


def main() -> None:
    cv2.setNumThreads(1)
    durations = []
    for count in (10_000, 100_000):
        thumbnails, scenes = generate_thumbnails(count)
        names = np.random.default_rng(0).permutation(count).astype(str)
        start = time.process_time()
        groups = merge_duplicate_groups(
            pd.DataFrame({"file": names, "group": "", "sha256": names}), thumbnails
        )
        durations.append(time.process_time() - start)
        print_result(
            f"grouping {count:,} images",
            seconds=durations[-1],
            groups=len(set(groups)),
            scenes=scenes[-1] + 1,
        )
    print_result("100,000 against 10,000", ratio=durations[1] / durations[0])


if __name__ == "__main__":
    main()
