"""Held-out accuracy on video frames with no, inferred and true groups; group counts of real datasets."""

import tempfile
from dataclasses import replace
from pathlib import Path

import av
import numpy as np

from benchmarks.accuracy.cross_validation import compute_accuracy, extract_features, train_folds
from benchmarks.measure import get_data_directory, print_result
from fire.datasets.dataset import Dataset, read_labelled_dataset, read_mask_dataset
from fire.datasets.validation import validate_dataset

FRAMES_PER_CLIP = 8
SEEDS = range(3)


def write_frames(output_directory: Path) -> dict[str, str]:
    """Write frames of the real clips to class directories under anonymous names; return the true groups."""
    clips = read_labelled_dataset(get_data_directory() / "clips")
    rng, true_groups = np.random.default_rng(0), {}
    for path, label, group in zip(
        clips.get_paths(), clips.manifest["label"], clips.manifest["group"], strict=True
    ):
        (output_directory / label).mkdir(exist_ok=True)
        with av.open(path) as container:
            frames = list(container.decode(video=0))
        for index in np.linspace(0, len(frames) - 1, FRAMES_PER_CLIP, dtype=int):
            name = f"{label}/{rng.bytes(8).hex()}.jpg"
            frames[index].to_image().save(output_directory / name, quality=90)
            true_groups[name] = group
    return true_groups


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        true_groups = write_frames(Path(directory))
        features = extract_features("flames", Path(directory), "full")
    files = features.index["file"]
    for name, groups in {
        "no": files,
        "inferred": features.index["group"],
        "true": files.map(true_groups),
    }.items():
        regrouped = replace(features, index=features.index.assign(group=groups))
        folds = [fold for seed in SEEDS for fold in train_folds(regrouped, seed)]
        print_result(
            f"frames of clips, {name} groups", groups=groups.nunique(), accuracy=compute_accuracy(folds)
        )

    for name in ("flames", "bottles", "shapes", "masks", "extra/glass", "extra/silhouettes"):
        if (dataset_directory := get_data_directory() / name).is_dir():
            manifest = (read_mask_dataset if name == "masks" else read_labelled_dataset)(
                dataset_directory
            ).manifest
            sizes = (
                validate_dataset(Dataset(dataset_directory, manifest.assign(group="")))
                .manifest["group"]
                .value_counts()
            )
            print_result(
                f"{name}, without given groups", files=len(manifest), groups=len(sizes), largest=sizes.max()
            )


if __name__ == "__main__":
    main()
