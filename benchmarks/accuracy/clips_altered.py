"""Alarms on held-out clips under camera transformations, and false alarms on shaken negative images."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from benchmarks.accuracy.clips import FOLD_COUNT, extract_clip_features
from benchmarks.accuracy.cross_validation import fit_model
from benchmarks.measure import get_data_directory, print_result
from fire.datasets.splits import make_group_folds
from fire.detection.training_images import load_labelled_images
from fire.detection.video import watch
from fire.inference.classification_model import ClassificationModel
from fire.io.video import read_frames
from fire.io.video_writer import write_video

Video = tuple[list[np.ndarray], float]
VideoTransform = Callable[[list[np.ndarray], float], Video]


def resample_frames(frames: list[np.ndarray], rate: float, target_rate: float) -> Video:
    """Drop or repeat `frames` to convert `rate` to `target_rate`."""
    return [frames[int(index)] for index in np.arange(0, len(frames), rate / target_rate)], target_rate


def add_camera_shake(frames: list[np.ndarray], rate: float) -> Video:
    """Simulate camera shake of about 1.5% of the width and half a degree, at 0.3 to 3 Hz."""
    rng, (height, width) = np.random.default_rng(0), frames[0].shape[:2]
    frequencies, phases = rng.uniform(0.3, 3, (3, 4)), rng.uniform(0, 2 * np.pi, (3, 4))
    warped_frames = []
    for index, frame in enumerate(frames):
        dx, dy, angle = np.sin(2 * np.pi * frequencies * index / rate + phases).sum(axis=1)
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 0.35 * angle, 1.08)
        matrix[:, 2] += 0.01 * width * np.array([dx, dy])
        warped_frames.append(cv2.warpAffine(frame, matrix, (width, height), borderMode=cv2.BORDER_REFLECT))
    return warped_frames, rate


def zoom_out(frames: list[np.ndarray], rate: float) -> Video:
    """Pad `frames` with gray to twice their size."""
    dy, dx = (side // 2 for side in frames[0].shape[:2])
    padding = (dy, dy), (dx, dx), (0, 0)
    return [np.pad(frame, padding, constant_values=70) for frame in frames], rate


TRANSFORMS: dict[str, VideoTransform] = {
    "10 fps": lambda frames, rate: resample_frames(frames, rate, 10),
    "12 fps, repeated to 60": lambda frames, rate: resample_frames(*resample_frames(frames, rate, 12), 60),
    "shaken": lambda frames, rate: add_camera_shake(*resample_frames(frames, rate, 10)),
    "zoomed out 2x": lambda frames, rate: zoom_out(*resample_frames(frames, rate, 10)),
}


def has_alarm(video: Video, model: ClassificationModel | None, directory: Path) -> bool:
    write_video(directory / "transformed.mp4", *video)
    return watch(directory / "transformed.mp4", model=model).row()["label"] == "fire"


def evaluate_transformed_clips(directory: Path) -> None:
    features = extract_clip_features("full")
    has_alarms: dict[str, list[bool]] = {name: [] for name in ("original", *TRANSFORMS)}
    is_fire = []
    for train_indices, test_indices in make_group_folds(features.labels, features.groups, FOLD_COUNT, 0):
        model = fit_model(features.select(train_indices), 0)
        for file, label in features.index.iloc[test_indices][["file", "label"]].drop_duplicates().to_numpy():
            frames = list(read_frames(path := get_data_directory() / "clips" / file))
            pixels, rate = [frame.to_rgb() for frame in frames], 1 / frames[0].duration
            is_fire.append(label == "fire")
            has_alarms["original"].append(watch(path, model=model).row()["label"] == "fire")
            for name, transform in TRANSFORMS.items():
                has_alarms[name].append(has_alarm(transform(pixels, rate), model, directory))
    for name, predictions in has_alarms.items():
        positives, negatives = np.array(predictions)[is_fire], np.array(predictions)[~np.array(is_fire)]
        changed = np.sum(np.array(predictions) != has_alarms["original"])
        print_result(
            name,
            alarms=f"{positives.sum()}/{len(positives)}",
            false_alarms=f"{negatives.sum()}/{len(negatives)}",
            changed=changed,
        )


def evaluate_shaken_sunrises(directory: Path) -> None:
    images = [
        sample.image
        for sample in load_labelled_images(get_data_directory() / "extra/sunrises")
        if sample.is_test
    ]
    has_alarms = [has_alarm(add_camera_shake([image] * 30, 10), None, directory) for image in images]
    print_result(
        "pretrained model, held-out sunrises under a shaking camera",
        false_alarms=f"{sum(has_alarms)}/{len(has_alarms)}",
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        evaluate_transformed_clips(Path(directory))
        evaluate_shaken_sunrises(Path(directory))


if __name__ == "__main__":
    main()
