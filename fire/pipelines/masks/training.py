"""Train a flame segmenter on sampled pixels."""

from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fire.features.table import FeatureTable
from fire.models.kernel_learning import KERNEL_BATCH_SIZE, WARM_UP_STEPS, refit_output_weights, tune_kernel
from fire.pipelines.base import TrainingResult
from fire.pipelines.masks.augmentation import AUGMENTATIONS, make_hard_negative, warp_to_panorama
from fire.pipelines.masks.config import TuneConfig
from fire.pipelines.masks.model import FlameSegmenter
from fire.pipelines.masks.pixel_classifier import PixelClassifier
from fire.pipelines.masks.sampling import TARGET_COLUMNS
from fire.utils.errors import InputError

LOSS_POINT_COUNT = 40
ORIGINAL_WEIGHT = 1.5  # relative to 1 for an augmented image
PANORAMIC_WEIGHT = 0.8
MAX_EPOCHS = 30  # limits the steps on a small dataset


def fit_segmenter(
    features: FeatureTable, config: TuneConfig, seed: int, metadata: dict[str, Any]
) -> TrainingResult:
    """Train the model of `features.method`; the table `loss` is its training curve, empty for paper."""
    if features.method == "paper":
        empty_curve = pd.DataFrame({"step": [0], "loss": [0.0]})[:0]
        return TrainingResult(FlameSegmenter(metadata), {"loss": empty_curve})
    with threadpool_limits(1):  # so that the bytes do not depend on the number of cores
        classifier, losses = _fit_classifier(features.values, config, seed)
    chunks = np.array_split(np.arange(len(losses)), min(LOSS_POINT_COUNT, len(losses)))
    curve = pd.DataFrame([{"step": steps[-1] + 1, "loss": losses[steps].mean()} for steps in chunks])
    return TrainingResult(FlameSegmenter(metadata, classifier), {"loss": curve})


def _fit_classifier(values: np.ndarray, config: TuneConfig, seed: int) -> tuple[PixelClassifier, np.ndarray]:
    variant, is_flame, weights = values[:, : len(TARGET_COLUMNS)].T
    if not is_flame[variant == 0].any():
        raise InputError(
            "The training masks mark no flame-colored pixels, so the method `full` has no positive samples. "
            "Flame must be the nonzero value of a mask. The method `paper` needs no masks."
        )
    overrides = {warp_to_panorama: PANORAMIC_WEIGHT, make_hard_negative: config.lookalikes}
    variant_weights = [ORIGINAL_WEIGHT, *(overrides.get(augment, 1) for augment in AUGMENTATIONS)]
    sample_weight = weights * np.take(variant_weights, variant.astype(int))
    sample_weight /= sample_weight.sum()
    y, X = 2 * is_flame - 1, values[:, len(TARGET_COLUMNS) :]
    offset = X.mean(axis=0, dtype=float).astype(np.float32)
    X = np.ascontiguousarray(X - offset)
    scale = np.sqrt(np.einsum("ij,ij->j", X, X, dtype=float) / len(X)).astype(np.float32)
    scale[scale < 1e-4] = 1
    X /= scale
    n_steps = min(config.steps, max(2 * WARM_UP_STEPS, MAX_EPOCHS * len(X) // KERNEL_BATCH_SIZE))
    sizes = {"n_components": config.directions, "n_landmarks": config.landmarks, "n_steps": n_steps}
    result = tune_kernel(X, y, sample_weight, noise_std=config.noise, seed=seed, **sizes)
    expansion = refit_output_weights(result.expansion, X @ result.projection, y, config.c * sample_weight)
    return PixelClassifier(offset, result.projection / scale[:, None], expansion), result.losses
