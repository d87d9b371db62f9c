"""Extract a row of features for each one-second window of a video."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from fire.features.extractor import FunctionExtractor, PartialInputError
from fire.io.video import read_frames
from fire.pipelines.clips.config import FeatureConfig
from fire.pipelines.clips.coverage import Coverage
from fire.pipelines.clips.windows import FRAMES_PER_WINDOW, WINDOW_DURATION, split_windows
from fire.utils.errors import InputError
from fire.vision import candidate_region, flame_appearance, flame_motion
from fire.vision.motion import drop_duplicate_frames, track_motion_patch

COLUMNS = {
    "paper": candidate_region.COLUMNS,
    "full": (*candidate_region.COLUMNS, *flame_motion.COLUMNS, *flame_appearance.COLUMNS),
}


def create_extractor(method: str, config: FeatureConfig) -> FunctionExtractor:
    """Create the extractor of `method`, which takes video paths."""
    compute_features = partial(compute_video_features, method=method, config=config)
    return FunctionExtractor(COLUMNS[method], compute_features, batch_size=1, is_windowed=True)


def compute_video_features(path: Path, method: str, config: FeatureConfig) -> np.ndarray:
    """Return the start in seconds and the features of each scorable window of the video `path`.

    Returns
    -------
    ndarray of shape (window_count, 1 + feature_count)

    Raises
    ------
    InputError
        If a material part cannot be assessed: a `PartialInputError` if some windows are scorable.
    """
    if isinstance(path, np.ndarray):
        raise InputError("A clips model takes video files, got an image array. Use a flames model.")
    rows, coverage = [], Coverage()
    for window in split_windows(read_frames(path)):
        coverage.add_window(window)
        if not window.fault:
            rows.append(np.append(window.start, compute_window_features(window.frames, method, config)))
    features = np.array(rows, np.float32)
    if error := coverage.make_error(path):
        raise PartialInputError(str(error), features) if rows else error
    return features


def compute_window_features(frames: Sequence[np.ndarray], method: str, config: FeatureConfig) -> np.ndarray:
    """Return the float32 values of `COLUMNS[method]` for the RGB uint8 `frames` of one window."""
    unique_frames = drop_duplicate_frames(frames)
    frame_rate = len(unique_frames) / len(frames) * FRAMES_PER_WINDOW / WINDOW_DURATION
    blocks = [candidate_region.compute_features(unique_frames, frame_rate, config.brightness, config.warmth)]
    if method == "full":
        # Appearance comes from the patch only: on whole frames, a small dataset overfits to its backgrounds.
        patch = track_motion_patch(unique_frames)
        blocks += [flame_motion.compute_features(patch), flame_appearance.compute_features(patch.patches[-1])]
    return np.concatenate(blocks, dtype=np.float32)
