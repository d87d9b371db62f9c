"""The flames pipeline on five 70/30 splits, on unseen sunrises, and on downscaled or compressed images."""

import io
from collections.abc import Iterator, Sequence
from importlib.util import find_spec

import numpy as np
from PIL import Image
from sklearn.model_selection import StratifiedShuffleSplit

from benchmarks.accuracy.cross_validation import Fold, compute_accuracy, extract_features, fit_model
from benchmarks.measure import get_data_directory, print_result
from fire.detection.rebuild import build_feature_table
from fire.detection.training_images import load_labelled_images
from fire.features.table import FeatureTable
from fire.inference.classification_model import ClassificationModel
from fire.io.images import read_image
from fire.pipelines.flames.config import FlamesConfig, TuneConfig

DEFAULT_CONFIG, QUICK_CONFIG = FlamesConfig(), FlamesConfig(tune=TuneConfig(budget=30, folds=3))
DEEP_METHODS = ("deep",) if find_spec("torch") else ()


def recompress_jpeg(image: np.ndarray, quality: int) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def halve_resolution(image: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(image).resize((image.shape[1] // 2, image.shape[0] // 2)))


TRANSFORMS = {
    "halved": halve_resolution,
    "quality_60": lambda image: recompress_jpeg(image, 60),
    "halved_and_quality_75": lambda image: recompress_jpeg(halve_resolution(image), 75),
    "stretched": lambda image: np.asarray(Image.fromarray(image).resize((300, 300))),
}


def train_splits(
    features: FeatureTable, config: FlamesConfig = DEFAULT_CONFIG, split_count: int = 5
) -> Iterator[Fold]:
    splitter = StratifiedShuffleSplit(split_count, test_size=0.3, random_state=0)
    for seed, indices in enumerate(splitter.split(features.values, features.labels)):
        training, test = map(features.select, indices)
        yield Fold(fit_model(training, seed, config), training, test)


def compute_positive_rate(model: ClassificationModel, features: FeatureTable) -> float:
    return float(np.mean(model.classifier.predict(features.values) == "fire"))


def compute_flip_rate(model: ClassificationModel, images: Sequence[np.ndarray], transform: str) -> float:
    """Return the fraction of `images` whose label changes under `TRANSFORMS[transform]`."""
    pairs = zip(model.predict(images), model.predict(list(map(TRANSFORMS[transform], images))), strict=True)
    return float(np.mean([before["label"] != after["label"] for before, after in pairs]))


def evaluate_method(method: str, transforms: Sequence[str] = tuple(TRANSFORMS), step: int = 1) -> None:
    features = extract_features("flames", get_data_directory() / "flames", method)
    folds = list(train_splits(features))
    scores = [compute_accuracy([fold]) for fold in folds]
    print_result(f"{method}, five 70/30 splits", mean=np.mean(scores), worst=min(scores), best=max(scores))
    if (sunrise_directory := get_data_directory() / "extra/sunrises").is_dir():
        sunrise_features = build_feature_table(
            [image for image in load_labelled_images(sunrise_directory) if image.is_test], method
        )
        print_result(
            "  sunrises' test half",
            positive_rate=compute_positive_rate(fit_model(features, 0), sunrise_features),
        )
    model, _, test = folds[0]
    images = [read_image(get_data_directory() / "flames" / file) for file in test.index["file"][::step]]
    print_result(
        "  changed labels, first split",
        **{name: compute_flip_rate(model, images, name) for name in transforms},
    )


def main() -> None:
    for method in ("paper", "full", "hybrid"):
        evaluate_method(method)
    folds = train_splits(
        extract_features("flames", get_data_directory() / "flames", "full"), QUICK_CONFIG, 20
    )
    scores = [compute_accuracy([fold]) for fold in folds]
    print_result("full, those splits and 15 more, quick search", mean=np.mean(scores), std=np.std(scores))
    for method in DEEP_METHODS:
        evaluate_method(method, ["halved", "quality_60"], step=4)


if __name__ == "__main__":
    main()
