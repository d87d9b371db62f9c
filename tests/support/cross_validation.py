"""Feature tables and cross-validated models for the acceptance tests on real data."""

import numpy as np

from fire import steps
from fire.datasets.splits import make_group_folds
from fire.pipelines.registry import get_pipeline


def extract_features(name, directory, method):
    pipeline, options = get_pipeline(name), steps.DatasetOptions()
    config = pipeline.config_class(methods=(method,))
    dataset = steps.prepare_dataset(pipeline, pipeline.load_dataset(directory), config, options)
    return steps.extract_features(pipeline, dataset, config, options)[1][method]


def fit_model(features, seed=0, **sections):
    """Train on all rows of `features`; `sections` override the pipeline's default config."""
    pipeline = get_pipeline(features.metadata["pipeline"])
    return pipeline.fit_model(features, pipeline.config_class(**sections), seed, features.metadata).model


def train_folds(features, grouped=True):
    """Yield the model and the test table of each of five folds."""
    groups = features.groups if grouped else np.arange(len(features.groups))
    for train_indices, test_indices in make_group_folds(features.labels, groups, 5, 0):
        yield fit_model(features.select(train_indices)), features.select(test_indices)


def compute_accuracy(folds):
    is_correct = [model.classifier.predict(test.values) == test.labels for model, test in folds]
    return np.concatenate(is_correct).mean()
