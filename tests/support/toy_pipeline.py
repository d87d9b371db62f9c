"""A complete pipeline in one module: it classifies an image by its mean color."""

from typing import Literal

import numpy as np
from sklearn.svm import SVC

from fire.features.extractor import FunctionExtractor, ImageRequirements
from fire.inference.classifier import Preprocessor
from fire.io.images import write_image
from fire.pipelines.base import ClassificationConfig, ClassificationPipeline
from fire.training.config import SearchConfig
from fire.training.tuning import FitResult, calibrate_classifier, get_svm_ranges, tune_estimator

COLORS = {"red": (200, 40, 40), "blue": (40, 40, 200)}


class ToyConfig(ClassificationConfig):
    methods: tuple[Literal["mean"], ...] = ("mean",)
    tune: SearchConfig = SearchConfig(budget=4, folds=2)


def compute_mean_color(image):
    return image.mean(axis=(0, 1))


class ToyPipeline(ClassificationPipeline[ToyConfig]):
    name = "toy"
    description = "Mean color"
    config_class = ToyConfig
    demo_file_count = 24

    def generate_dataset(self, directory, file_count, seed):
        rng = np.random.default_rng(seed)
        for index in range(file_count):
            label = list(COLORS)[index % 2]
            pattern = rng.integers(-40, 40, (8, 8, 3)).repeat(8, 0).repeat(8, 1)
            write_image(directory / label / f"{index}.png", (pattern + COLORS[label]).astype(np.uint8))

    def create_extractor(self, method, config):
        return FunctionExtractor(["red", "green", "blue"], compute_mean_color, ImageRequirements())

    def fit_classifier(self, features, config, seed):
        preprocessor = Preprocessor.fit_standardizer(features.values)
        X = preprocessor.transform(features.values)
        search = tune_estimator(SVC(), get_svm_ranges(X), X, features, config.tune, seed)
        classifier = calibrate_classifier(preprocessor, search.best_estimator_, features, seed)
        return FitResult(classifier, {"search": search.history_})
