"""Evaluate a detector: COCO box metrics from pycocotools, and image-level metrics."""

import io
from collections.abc import Sequence
from contextlib import closing, redirect_stdout
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fire.datasets.annotations import BACKGROUND_LABEL
from fire.datasets.dataset import Dataset
from fire.evaluation.metrics import compute_classification_metrics
from fire.evaluation.results import EvaluationResult
from fire.features.extractor import map_batches
from fire.io.images import Shape, read_image_frames
from fire.pipelines.boxes.annotations import Annotations, parse_annotations
from fire.pipelines.boxes.model import BATCH_SIZE, BOX_COLUMNS, FrameResult, ObjectDetector

MIN_SCORE = 0.005  # AP integrates over the low-scored detections too
RESAMPLE_COUNT = 200
IMAGE_METRICS = ("precision", "recall", "f1", "auc", "false_alarm_rate")
DETECTION_TYPES = {"image_index": int, "label": str, "score": float, **dict.fromkeys(BOX_COLUMNS, float)}


def evaluate_detector(model: ObjectDetector, dataset: Dataset) -> EvaluationResult:
    """Evaluate `model` on all of `dataset`, with the tables predictions, detections and precision_recall."""
    rows, box_threshold = dataset.manifest, model.about["params"]["tune"]["box_threshold"]
    outputs = list(map_batches(partial(_detect_files, model), dataset.get_paths(), "Detecting", BATCH_SIZE))
    annotations, crowds = (
        [
            row._replace(boxes=row.boxes * np.tile(shape[::-1], 2))
            for row, (shape, _) in zip(parse_annotations(rows, model.classes, column), outputs, strict=True)
        ]
        for column in ("boxes", "crowd_boxes")
    )
    records = [
        {"image_index": index, **detection}
        for index, (_, result) in enumerate(outputs)
        for detection in result.detections
    ]
    detections = pd.DataFrame(records, columns=list(DETECTION_TYPES)).astype(DETECTION_TYPES)
    boxes = evaluate_boxes(annotations, detections, model.classes, rows["group"].to_numpy(), crowds)
    images = _evaluate_images(model, annotations, np.array([result.class_scores for _, result in outputs]))

    detections = boxes.tables["detections"]
    reported = detections[detections["score"] >= box_threshold]
    matched_counts, false_counts = (
        np.bincount(reported["image_index"][reported["is_match"] == is_match], minlength=len(rows))
        for is_match in (True, False)
    )
    true_counts = np.array([row.is_annotated[row.classes].sum() for row in annotations])
    predictions = rows[["file", "label", "group", "split"]].assign(
        label=rows["label"].replace(BACKGROUND_LABEL, model.negative_label),
        **images.tables["predictions"],
        missed_boxes=true_counts - matched_counts,
        false_boxes=false_counts,
    )
    detections.insert(0, "file", rows["file"].array[detections.pop("image_index").to_numpy()])
    classes = {
        name: boxes.metrics["classes"][name] | images.metrics["classes"][name] for name in model.classes
    }
    metrics = boxes.metrics | images.metrics
    del metrics["classes"]
    return EvaluationResult(metrics | {"classes": classes}, {"predictions": predictions, **boxes.tables})


def evaluate_boxes(
    annotations: Sequence[Annotations],
    detections: pd.DataFrame,
    classes: Sequence[str],
    groups: np.ndarray,
    crowds: Sequence[Annotations] = (),
) -> EvaluationResult:
    """Compute COCO's average precision. A class is ignored in the images that do not annotate it.

    Parameters
    ----------
    annotations : sequence of Annotations
        One per image, with boxes in the units of `detections`.
    detections : DataFrame
        The columns of `DETECTION_TYPES`.
    classes : sequence of str
    groups : ndarray of shape (image_count,)
        The units that are resampled for the 95% interval of `map50`.
    crowds : sequence of Annotations, optional
        Each image's crowd regions; a detection inside one is ignored.

    Returns
    -------
    EvaluationResult
        A metric is None if it has no true box. The table `detections` has the scored detections, with
        `is_match` at an IoU of 0.5, and `precision_recall` the curves at that IoU.
    """
    class_indices = pd.Index(classes).get_indexer(detections["label"])
    is_annotated = np.array([row.is_annotated for row in annotations])
    is_scored = is_annotated[detections["image_index"], class_indices]
    detections, class_indices = detections[is_scored].reset_index(drop=True), class_indices[is_scored]
    true_records = [
        (image_index, class_index, box, 1, is_crowd)
        for is_crowd, images in enumerate((annotations, crowds))
        for image_index, row in enumerate(images)
        for class_index, box in zip(row.classes, row.boxes, strict=True)
        if row.is_annotated[class_index]
    ]
    boxes = detections[list(BOX_COLUMNS)].to_numpy()
    records = list(zip(detections["image_index"], class_indices, boxes, detections["score"], repeat(0)))
    with redirect_stdout(io.StringIO()):  # pycocotools prints its progress
        evaluator = COCOeval(
            *(_build_coco(part, *is_annotated.shape) for part in (true_records, records)), "bbox"
        )
        evaluator.params.areaRng, evaluator.params.maxDets = [[0, np.inf]], [100]
        evaluator.evaluate()
        evaluator.accumulate()
    precisions = evaluator.eval["precision"][..., 0, 0]  # (IoU threshold, recall, class); -1 if undefined
    is_match, is_ignored = np.zeros((2, len(detections)), bool)
    for image in filter(None, evaluator.evalImgs):
        indices = np.array(image["dtIds"], int) - 1
        is_match[indices], is_ignored[indices] = image["dtMatches"][0] > 0, image["dtIgnore"][0]
    detections, class_indices = detections.assign(is_match=is_match)[~is_ignored], class_indices[~is_ignored]

    true_counts = (
        np.array([np.bincount(row.classes, minlength=len(classes)) for row in annotations]) * is_annotated
    )
    map50, low, high = _average_precisions(precisions[0]), None, None
    if map50 is not None:
        low, high = _bootstrap_map50(detections.assign(label=class_indices), true_counts, groups)
        low, high = min(low, map50), max(high, map50)
    by_class = {
        name: {
            "ap50": _average_precisions(precisions[0, :, index]),
            "ap50_95": _average_precisions(precisions[..., index]),
            "box_count": int(true_counts[:, index].sum()),
        }
        for index, name in enumerate(classes)
    }
    curves = pd.MultiIndex.from_product([classes, evaluator.params.recThrs], names=["label", "recall"])
    curves = curves.to_frame(index=False).assign(precision=precisions[0].T.ravel()).query("precision >= 0")
    metrics = {
        "map50": map50,
        "map50_low": low,
        "map50_high": high,
        "map50_95": _average_precisions(precisions),
    }
    return EvaluationResult(
        metrics | {"classes": by_class}, {"detections": detections, "precision_recall": curves}
    )


def _detect_files(model: ObjectDetector, paths: Sequence[Path]) -> list[tuple[Shape, FrameResult]]:
    min_score, results = min(MIN_SCORE, model.about["params"]["tune"]["box_threshold"]), []
    for path in paths:
        with closing(read_image_frames(path, model.requirements.get_decode_side)) as frames:
            frame = next(frames)
        results.append((frame.shape, model.detect_objects(frame, min_score)))
    return results


def _build_coco(records: Sequence[tuple[Any, ...]], image_count: int, class_count: int) -> COCO:
    """Index (image index, class index, box, score, is_crowd) `records`. IDs start at 1; 0 is no match."""
    coco = COCO()
    coco.dataset = {
        "images": [{"id": index} for index in range(image_count)],
        "categories": [{"id": index} for index in range(class_count)],
        "annotations": [
            {
                "id": index,
                "image_id": image_index,
                "category_id": class_index,
                "bbox": [left, top, right - left, bottom - top],
                "area": (right - left) * (bottom - top),
                "score": score,
                "iscrowd": is_crowd,
            }
            for index, (image_index, class_index, (left, top, right, bottom), score, is_crowd) in enumerate(
                records, 1
            )
        ],
    }
    coco.createIndex()
    return coco


def _average_precisions(precisions: np.ndarray) -> float | None:
    return round(float(precisions[precisions >= 0].mean()), 6) if (precisions >= 0).any() else None


def _bootstrap_map50(
    detections: pd.DataFrame, true_counts: np.ndarray, groups: np.ndarray
) -> tuple[float, float]:
    """Return the 95% percentile interval of mAP50 over resamples of `groups`; `label` holds class indices."""
    group_indices, names = pd.factorize(groups)
    if len(names) < 2:
        return 0.0, 1.0
    ranked = detections.sort_values("score", ascending=False, kind="stable")
    by_class = [ranked[ranked["label"] == index] for index in range(true_counts.shape[1])]
    matches = [(rows["image_index"].to_numpy(), rows["is_match"].to_numpy()) for rows in by_class]
    rng, recalls, means = np.random.default_rng(0), np.linspace(0, 1, 101), []
    for _ in range(RESAMPLE_COUNT):
        weights = np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))[group_indices]
        values = []
        for (image_indices, is_match), true_count in zip(matches, weights @ true_counts, strict=True):
            if true_count:
                true_positives = np.cumsum(weights[image_indices] * is_match)
                precisions = np.append(true_positives / np.cumsum(weights[image_indices]).clip(1), 0)
                envelope = np.maximum.accumulate(precisions[::-1])[::-1]
                values.append(envelope[np.searchsorted(true_positives / true_count, recalls)].mean())
        if values:
            means.append(np.mean(values))
    low, high = np.percentile(means, [2.5, 97.5]).round(6).tolist()
    return low, high


def _evaluate_images(
    model: ObjectDetector, annotations: Sequence[Annotations], class_scores: np.ndarray
) -> EvaluationResult:
    """Score the label of each image, and each class's presence in the images where it is known."""
    presence, positive = np.array([row.presence for row in annotations]), model.about["positive"]
    threshold, rows = model.about["params"]["tune"]["image_threshold"], []
    for image_presence, scores in zip(presence, class_scores, strict=True):
        present = [name for name, value in zip(model.classes, image_presence, strict=True) if value == 1]
        valid_labels = [positive] if positive in present else present or [model.negative_label]
        known_label, _ = model.decode_scores(np.where(np.isnan(image_presence), 0, scores))
        rows.append((*model.decode_scores(scores), known_label in valid_labels))
    predictions = pd.DataFrame(rows, columns=["predicted", "score", "correct"])
    by_class: dict[str, dict[str, Any]] = {name: dict.fromkeys(IMAGE_METRICS) for name in model.classes}
    for name, values, scores in zip(model.classes, presence.T, class_scores.T, strict=True):
        if (is_known := ~np.isnan(values)).any():
            y_true, y_pred = (
                np.where(flags[is_known], name, "") for flags in (values == 1, scores >= threshold)
            )
            result = compute_classification_metrics(
                y_true, y_pred, scores[is_known, None][:, [0, 0]], [name, ""], name
            )
            by_class[name] = {key: result[key] for key in IMAGE_METRICS}
    metrics = {"accuracy": round(float(predictions["correct"].mean()), 6), **by_class.get(positive, {})}
    return EvaluationResult(metrics | {"count": len(rows), "classes": by_class}, {"predictions": predictions})
