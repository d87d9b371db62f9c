"""Evaluate a segmenter against ground-truth masks."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fire.datasets.dataset import Dataset
from fire.evaluation.metrics import compute_confidence_interval
from fire.evaluation.results import EvaluationResult
from fire.features.extractor import map_batches
from fire.io.images import read_image_shape, write_image
from fire.pipelines.masks.model import BATCH_SIZE, FlameSegmenter
from fire.pipelines.masks.reading import ImageMaskPair, read_reduced_image, read_resized_masks
from fire.pipelines.masks.sampling import list_pairs
from fire.utils.errors import InputError
from fire.vision.blobs import Region, detect_panorama, regions

MIN_RECOGNITION_IOU = 0.5
COUNT_COLUMNS = ["hits", "marked", "true", "pixels"]
REGION_TYPES = dict.fromkeys(Region._fields, int) | dict.fromkeys(("x", "y", "bearing"), float)


def count_pixels(y_pred: np.ndarray, y_true: np.ndarray, void: np.ndarray | None = None) -> list[int]:
    """Count the true positives, predicted positives, actual positives and all pixels outside `void`."""
    if void is not None and void.any():
        y_pred, y_true = y_pred[~void], y_true[~void]
    return [*(int(np.count_nonzero(mask)) for mask in (y_pred & y_true, y_pred, y_true)), y_pred.size]


def compute_overlap_metrics(counts: Any) -> dict[str, np.ndarray]:
    """Compute IoU, Dice, precision and recall from rows of `count_pixels`; 0 / 0 is defined as 1.

    >>> compute_overlap_metrics([[2, 3, 4, 100], [0, 0, 0, 100]])["iou"].tolist()
    [0.4, 1.0]
    """
    overlap, predicted, actual, _ = np.asarray(counts, float).T
    total = predicted + actual
    divisors = {"iou": total - overlap, "dice": total / 2, "precision": predicted, "recall": actual}
    return {name: np.where(size > 0, overlap / np.maximum(size, 0.5), 1) for name, size in divisors.items()}


def evaluate_segmenter(
    model: FlameSegmenter, dataset: Dataset, output_directory: Path | None = None, panorama: Any = "auto"
) -> EvaluationResult:
    """Segment and score each image of `dataset`.

    With `output_directory`, also write the predicted masks there and fill the table `regions`, whose bearings
    use the projection `panorama` ("auto", "none", "ring" or "strip").
    """
    files = dataset.manifest["file"]
    output_paths = [output_directory and output_directory / name for name in make_mask_names(files)]
    jobs = list(zip(list_pairs(dataset), output_paths, strict=True))
    evaluate_batch, title = partial(_evaluate_batch, model, panorama), f"Segmenting ({model.about['method']})"
    counts, file_regions = zip(*map_batches(evaluate_batch, jobs, title, BATCH_SIZE), strict=True)
    predictions = dataset.manifest[["file", "group", "split"]].assign(
        **compute_overlap_metrics(counts), **pd.DataFrame(list(counts), columns=COUNT_COLUMNS)
    )
    predictions.loc[predictions["pixels"] == 0, ["iou", "dice", "precision", "recall"]] = np.nan
    rows = [(file, *region) for index, file in enumerate(files) for region in file_regions[index]]
    table = pd.DataFrame(rows, columns=["file", *Region._fields]).astype(REGION_TYPES)
    return EvaluationResult(summarize_overlap(predictions), {"predictions": predictions, "regions": table})


def summarize_overlap(predictions: pd.DataFrame) -> dict[str, Any]:
    """Aggregate `predictions`: the metrics `mean_*` average over images, and the others pool all pixels."""
    predictions = predictions[predictions["pixels"] > 0]
    if predictions.empty:
        raise InputError("No metric can be computed: every pixel of the evaluated masks is void.")
    low, high = compute_confidence_interval(predictions["iou"].to_numpy(), predictions["group"].to_numpy())
    metrics = {
        "mean_iou": predictions["iou"].mean(),
        "mean_iou_low": low,
        "mean_iou_high": high,
        "mean_dice": predictions["dice"].mean(),
        **compute_overlap_metrics(predictions[COUNT_COLUMNS].sum()),
        "recognition_rate": (predictions["iou"] >= MIN_RECOGNITION_IOU).mean(),
        "mean_marked_share": (predictions["marked"] / predictions["pixels"]).mean(),
    }
    return {name: round(float(value), 6) for name, value in metrics.items()} | {"count": len(predictions)}


def make_mask_names(files: pd.Series) -> list[str]:
    """Return a unique relative mask path for each of `files`: <stem>.png, or <name>.png if stems collide."""
    paths = files.map(lambda file: "/".join(part for part in Path(file).parts if part not in ("/", "..")))
    stems = paths.str.replace(r"\.[^./]*$", "", regex=True)
    names = stems.where(~stems.str.casefold().duplicated(keep=False), paths)
    occurrences = names.groupby(names).cumcount()
    return (names + occurrences.map(lambda index: f"-{index}" if index else "") + ".png").tolist()


def _evaluate_batch(
    model: FlameSegmenter, panorama: Any, jobs: Sequence[tuple[ImageMaskPair, Path | None]]
) -> list[tuple[list[int], list[Region]]]:
    results = []
    for pair, output_path in jobs:
        image = read_reduced_image(pair[0], model.feature_config.pixels)
        mask, components = model.segment(image, read_image_shape(pair[0])), []
        if output_path:
            write_image(output_path, mask)
            components = regions(mask, detect_panorama(image) if panorama == "auto" else panorama)
        results.append((count_pixels(mask, *read_resized_masks(pair, mask.shape)), components))
    return results
