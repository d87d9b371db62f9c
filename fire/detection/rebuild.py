"""Retrain the pretrained models: `python -m fire.detection.rebuild DATA_ROOT`."""

import hashlib
import logging
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from fire import steps
from fire.api import train
from fire.datasets.dataset import Dataset, read_labelled_dataset, read_mask_dataset
from fire.detection.cascade import PRETRAINED_DIRECTORY, get_pretrained_path
from fire.detection.training_images import DATASET_NAMES, TrainingImage, augment_images, load_training_images
from fire.features.cache import extract_cached, make_cache_key
from fire.features.table import FeatureTable
from fire.inference.classification_model import ClassificationModel
from fire.inference.model import Model
from fire.io.files import GENERATED_MARKER
from fire.networks.large import check_deep_extra
from fire.pipelines.flames.config import FeatureConfig, FlamesConfig, TuneConfig
from fire.pipelines.flames.features import create_extractor
from fire.pipelines.flames.pipeline import FlamesPipeline
from fire.pipelines.flames.training import fit_classifier
from fire.pipelines.masks.config import MasksConfig
from fire.pipelines.masks.pipeline import MasksPipeline
from fire.search.space import Ranges
from fire.utils.errors import InputError, format_list, format_suggestion
from fire.utils.runtime import handle_cli_errors
from fire.utils.version import __version__

logger = logging.getLogger("fire.detection.rebuild")  # `__name__` is "__main__" under `python -m`


class PretrainedModelConfig(NamedTuple):
    """The training options of one pretrained image model."""

    landmark_count: int
    """Determines the size of the model file."""
    ranges: Ranges
    """Narrow, since the search sees only the training sources. Small penalties generalize better."""
    augmentation_rounds: int
    candle_scene_count: int
    shuffled_fraction: float = 0
    """The `fraction` of `add_shuffled_negatives`."""


SEED = 0
MASK_DATASETS = ("masks", "extra/flares")
NEGATIVE_DATASETS = ("flames", "extra/sunrises")  # the masks model uses only their interference images
TUNE_CONFIG = TuneConfig(budget=10, folds=5, whitening=0, ridge=2**-7)
HYBRID_RANGES: Ranges = {"c1": (0.05, 0.07), "c2": (0.03, 0.05), "sigma": (21.0, 24.0)}
DEEP_RANGES: Ranges = {"c1": (0.04, 0.08), "c2": (0.04, 0.08), "sigma": (26.0, 30.0)}
PRETRAINED_CONFIGS = {
    "hybrid": PretrainedModelConfig(750, HYBRID_RANGES, 300, 150, 0.2),
    "deep": PretrainedModelConfig(500, DEEP_RANGES, 0, 80),
}


def load_mask_dataset(data_directory: Path) -> Dataset:
    """Concatenate `MASK_DATASETS` and `NEGATIVE_DATASETS`, with their test splits. Negatives have mask ""."""
    datasets = {name: read_mask_dataset(data_directory / name) for name in MASK_DATASETS}
    for name in NEGATIVE_DATASETS:
        dataset = read_labelled_dataset(data_directory / name)
        datasets[name] = dataset.select(dataset.manifest["label"] == "interference")
    manifests = []
    for name, dataset in datasets.items():
        rows = steps.prepare_dataset(MasksPipeline(), dataset, MasksConfig(), steps.DatasetOptions()).manifest
        paths = {column: f"{name}/" + rows[column] for column in rows.filter(["file", "mask"])}
        manifests.append(rows.assign(**paths).drop(columns="label", errors="ignore"))
    return Dataset(data_directory, pd.concat(manifests, ignore_index=True).fillna(""))


def train_mask_model(dataset: Dataset) -> Model:
    """Train the method full on the files of the prepared `dataset` outside its test split."""
    pipeline, config = MasksPipeline(), MasksConfig(methods=("full",))
    _, features = steps.extract_features(pipeline, dataset, config, steps.DatasetOptions())
    return steps.train_model(pipeline, features["full"], config, SEED).model


def train_image_model(samples: Sequence[TrainingImage], method: str) -> ClassificationModel:
    """Train a `flames` model of `method` on the `samples` outside the test split, and their augmentations."""
    config, samples = PRETRAINED_CONFIGS[method], [sample for sample in samples if not sample.is_test]
    augmented = augment_images(samples, config.augmentation_rounds, config.candle_scene_count, SEED)
    table = build_feature_table([*samples, *augmented], method)
    table = add_shuffled_negatives(table, config.shuffled_fraction)
    tune = TUNE_CONFIG.model_copy(update={"landmarks": config.landmark_count})
    classifier = fit_classifier(table, FlamesConfig(tune=tune), SEED, config.ranges).classifier
    metadata = {"params": {"tune": tune.model_dump(mode="json")}, "seed": SEED, "version": __version__}
    return FlamesPipeline().build_model(table.metadata | metadata, table.feature_names, classifier)


def add_shuffled_negatives(table: FeatureTable, fraction: float) -> FeatureTable:
    """Append `fraction` times as many interference rows as `table` has, each column shuffled independently.

    These rows lie outside the training distribution, so the model predicts interference for unfamiliar
    scenes, where it would otherwise be arbitrary.
    """
    rng, row_count = np.random.default_rng(SEED), int(fraction * len(table.values))
    rows = rng.permuted(rng.choice(table.values, row_count), axis=0)
    names = [f"scrambled {row_index}" for row_index in range(row_count)]
    index = pd.DataFrame({"file": names, "label": "interference", "group": names, "split": "train"})
    index = pd.concat([table.index, index], ignore_index=True)
    return replace(table, index=index, values=np.concatenate([table.values, rows]))


def build_feature_table(samples: Sequence[TrainingImage], method: str) -> FeatureTable:
    """Extract the features of the `flames` `method` from `samples`, one row each, through the cache."""
    config, images = FeatureConfig(), [sample.image for sample in samples]
    extractor, hashes = create_extractor(method, config), list(map(_hash_image, images))
    cache_key = make_cache_key(create_extractor.__module__, method, config)
    results = extract_cached(extractor, cache_key, images, hashes, f"Features ({method})", _hash_image)
    index = pd.DataFrame({"file": [sample.name for sample in samples]}).assign(
        label=["fire" if sample.is_fire else "interference" for sample in samples],
        group=[sample.group for sample in samples],
        split=["test" if sample.is_test else "train" for sample in samples],
    )
    manifest_text = index.assign(sha256=hashes).to_csv(lineterminator="\n")
    metadata = {
        "pipeline": "flames",
        "method": method,
        "features": config.model_dump(mode="json"),
        "positive": "fire",
        "data_sha256": hashlib.sha256(manifest_text.encode()).hexdigest(),
        "training_files": len(samples),
        "generated": False,
    }
    values = np.concatenate(cast(list[np.ndarray], results))
    return FeatureTable(index, list(extractor.feature_names), values, metadata)


def _hash_image(image: np.ndarray) -> str:
    return hashlib.sha256(repr(image.shape).encode() + image.tobytes()).hexdigest()


def _build_image_model(data_directory: Path, method: str) -> Model:
    """Train the image model of `method`, and convert its large arrays to float16."""
    model = train_image_model(load_training_images(data_directory), method)
    preprocessor, expansion = model.classifier.preprocessor, model.classifier.expansion
    if preprocessor.projection is not None:
        preprocessor = replace(preprocessor, projection=preprocessor.projection.astype(np.float16))
    expansion = replace(expansion, points=expansion.points.astype(np.float16))
    classifier = replace(model.classifier, preprocessor=preprocessor, expansion=expansion)
    return replace(model, classifier=classifier)


# For each model, a function of the data directory that trains it, and the datasets that it reads.
MODELS: dict[str, tuple[Callable[[Path], Model], Sequence[str]]] = {
    "flames-hybrid": (partial(_build_image_model, method="hybrid"), DATASET_NAMES),
    "flames-deep": (partial(_build_image_model, method="deep"), DATASET_NAMES),
    "clips-full": (lambda path: train("clips", path / "clips"), ["clips"]),
    "masks-full": (lambda path: train_mask_model(load_mask_dataset(path)), MASK_DATASETS + NEGATIVE_DATASETS),
}


def rebuild_models(data_directory: Path, output_directory: Path, names: Sequence[str]) -> None:
    """Train the models `names` on the datasets in `data_directory`, and only then write all their files."""
    _check_inputs(data_directory, names)
    models = {}
    for name in names:
        logger.info("Training %s", name)
        models[get_pretrained_path(name, output_directory)] = MODELS[name][0](data_directory)
    for path, model in models.items():
        model.save(path, overwrite=True)
        logger.info("Wrote %s", path)


def _check_inputs(data_directory: Path, names: Sequence[str]) -> None:
    for name in names:
        if name not in MODELS:
            raise InputError(f"Unknown pretrained model {name!r}. {format_suggestion(name, MODELS)}")
    directories = sorted({data_directory / dataset for name in names for dataset in MODELS[name][1]})
    if missing := [directory for directory in directories if not directory.is_dir()]:
        raise InputError(
            f"These datasets are missing:{format_list(missing)}\n"
            "`flamelab download` fetches flames, clips and masks; docs/data-credits.md names the others."
        )
    if generated := [directory for directory in directories if (directory / GENERATED_MARKER).exists()]:
        raise InputError(f"Training needs real data, but these are synthetic:{format_list(generated)}")
    if "flames-deep" in names:
        check_deep_extra()


def main() -> None:
    """Parse the command line, and call `rebuild_models`."""
    parser = ArgumentParser("python -m fire.detection.rebuild", description="Retrain the pretrained models.")
    parser.add_argument("data", type=Path, metavar="DATA_ROOT", help=f"contains {', '.join(DATASET_NAMES)}")
    parser.add_argument("names", nargs="*", metavar="MODEL", help=f"{', '.join(MODELS)} (default: all)")
    parser.add_argument("--out", type=Path, help="output directory (default: the package's models)")
    arguments = parser.parse_args()
    with handle_cli_errors():
        rebuild_models(arguments.data, arguments.out or PRETRAINED_DIRECTORY, arguments.names or list(MODELS))


if __name__ == "__main__":
    main()
