"""Both masks methods with whole videos held out: original, warped and dimmed; flares; negative images.

The argument `default` runs only that. `pretrained` runs only the cross-validation of the pretrained model's
training, which also uses flares and negative images.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.measure import get_data_directory, print_result
from fire import steps
from fire.datasets.dataset import Dataset, read_labelled_dataset
from fire.datasets.splits import assign_groups
from fire.detection.rebuild import load_mask_dataset, train_mask_model
from fire.features.extractor import map_batches
from fire.pipelines.masks.comparison import Segmenter, create_segmenters
from fire.pipelines.masks.config import MasksConfig
from fire.pipelines.masks.evaluation import (
    COUNT_COLUMNS,
    compute_overlap_metrics,
    count_pixels,
    summarize_overlap,
)
from fire.pipelines.masks.pipeline import MasksPipeline
from fire.pipelines.masks.reading import ImageMaskPair, read_pair
from fire.pipelines.masks.sampling import list_pairs
from fire.vision.candidate_region import segment_flame_color
from fire.vision.warps import scale_brightness, warp_fisheye, warp_mirror

FOLD_COUNT = 5
TRANSFORM_STEP = 3  # adjacent frames are nearly identical
PIPELINE, CONFIG = MasksPipeline(), MasksConfig(methods=("full",))

Transform = Callable[[np.ndarray], np.ndarray]
IDENTITY = (np.asarray, np.asarray)
# Each pair transforms the image and its ground-truth mask.
TRANSFORMS: dict[str, tuple[Transform, Transform]] = {
    "mirror": (warp_mirror, warp_mirror),
    "fisheye": (warp_fisheye, warp_fisheye),
    "half brightness": (lambda image: scale_brightness(image, 0.5), np.asarray),
}


def count_batch_pixels(
    segment: Segmenter, transforms: Sequence[Transform], pairs: Sequence[ImageMaskPair]
) -> list[list[int]]:
    samples = (read_pair(pair, 10**6) for pair in pairs)
    return [
        count_pixels(segment(transforms[0](image)), transforms[1](true_mask))
        for image, true_mask, _ in samples
    ]


def score_images(
    segment: Segmenter, dataset: Dataset, transforms: Sequence[Transform] = IDENTITY
) -> pd.DataFrame:
    counts = list(
        map_batches(partial(count_batch_pixels, segment, transforms), list_pairs(dataset), "Segmenting", 32)
    )
    return dataset.manifest[["file", "group"]].assign(
        **compute_overlap_metrics(counts), **pd.DataFrame(counts, columns=COUNT_COLUMNS)
    )


def score_folds(
    models: Sequence[Segmenter], dataset: Dataset, transforms: Sequence[Transform] = IDENTITY
) -> pd.DataFrame:
    """Score each image of `dataset` with the model of its fold."""
    parts = (dataset.select(dataset.manifest["fold"] == fold) for fold in range(FOLD_COUNT))
    return pd.concat(score_images(model, part, transforms) for model, part in zip(models, parts, strict=True))


def assign_folds(dataset: Dataset) -> Dataset:
    rows = dataset.manifest
    sources = rows["file"].str.rpartition("/")[0].to_numpy()
    return Dataset(
        dataset.directory,
        rows.assign(fold=assign_groups(sources, rows["group"].to_numpy(), [1] * FOLD_COUNT, 0)),
    )


def print_metrics(title: str, rows: pd.DataFrame) -> None:
    metrics = summarize_overlap(rows)
    names = ("mean_iou", "mean_iou_low", "mean_iou_high", "iou", "recognition_rate")
    if not rows["true"].any():
        metrics["empty_masks"] = float((rows["marked"] == 0).mean())
        names = ("mean_marked_share", "empty_masks")
    print_result(title, **{name: metrics[name] for name in (*names, "count")})


def prepare_dataset(name: str) -> Dataset:
    dataset = PIPELINE.load_dataset(get_data_directory() / name)
    return steps.prepare_dataset(PIPELINE, dataset, CONFIG, steps.DatasetOptions())


def evaluate_default_config() -> None:
    videos, flares = (assign_folds(prepare_dataset(name)) for name in ("masks", "extra/flares"))
    negatives = read_labelled_dataset(get_data_directory() / "flames")
    negatives = negatives.select(negatives.manifest["label"] == "interference")
    negatives = assign_folds(
        Dataset(negatives.directory, negatives.manifest.assign(mask="", group=negatives.manifest["file"]))
    )
    features = steps.extract_features(PIPELINE, videos, CONFIG, steps.DatasetOptions())[1]["full"]
    folds = features.index["file"].map(videos.manifest.set_index("file")["fold"])
    baselines = create_segmenters(CONFIG.tune.paper, CONFIG.features.pixels, 0)
    methods = {
        "color rule": [segment_flame_color] * FOLD_COUNT,
        "paper": [baselines["BGKM-KELM"]] * FOLD_COUNT,
        "full": [
            steps.train_model(PIPELINE, features.select(folds != fold), CONFIG, 0).model.segment
            for fold in range(FOLD_COUNT)
        ],
    }
    subset = videos.select(videos.manifest.index % TRANSFORM_STEP == 0)
    for method, models in methods.items():
        print_metrics(f"{method}: held-out videos", original := score_folds(models, videos))
        print_metrics(f"{method}: flares", score_folds(models, flares))
        print_metrics(f"{method}: interference", score_folds(models, negatives))
        original_iou = original["iou"][original["file"].isin(subset.manifest["file"])].mean()
        for name, transforms in TRANSFORMS.items() if method != "color rule" else ():
            print_result(
                f"{method}: {name}",
                iou_drop=original_iou - score_folds(models, subset, transforms)["iou"].mean(),
            )
    paper_config = CONFIG.tune.paper.model_copy(update={"split": "best_result"})
    segmenter = create_segmenters(paper_config, CONFIG.features.pixels, 0)["BGKM-KELM"]
    print_metrics("paper, split=best_result: videos", score_images(segmenter, videos))


def evaluate_pretrained_config() -> None:
    dataset = assign_folds(load_mask_dataset(get_data_directory()))
    rows = dataset.manifest
    models = [train_mask_model(dataset.select(rows["fold"] != fold)).segment for fold in range(FOLD_COUNT)]
    for name in ("masks", "extra/flares", "flames", "extra/sunrises"):
        is_selected = rows["file"].str.startswith(name)
        if (is_selected & (rows["split"] == "test")).any():
            is_selected &= rows["split"] == "test"
        print_metrics(
            f"pretrained config, held out: {name}", score_folds(models, dataset.select(is_selected))
        )


def main() -> None:
    if sys.argv[1:] != ["pretrained"]:
        evaluate_default_config()
    if sys.argv[1:] != ["default"]:
        evaluate_pretrained_config()


if __name__ == "__main__":
    main()
