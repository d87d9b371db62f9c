"""Find a reduct of the decision table, then tune an SVM and calibrate its score."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.svm import SVC

from fire.features.table import FeatureTable
from fire.inference.classifier import Preprocessor
from fire.pipelines.clips.config import ClipsConfig
from fire.pipelines.clips.discretization import discretize_windows
from fire.search.swarm_search_cv import SwarmSearchCV
from fire.selection.discretization import assign_bins, label_intervals
from fire.selection.genetic import GeneticConfig
from fire.selection.reducts import find_core, find_genetic_reduct
from fire.selection.rough_sets import DecisionTable, extract_decision_rules
from fire.training.config import SearchConfig
from fire.training.tuning import FitResult, calibrate_classifier, get_svm_ranges, tune_estimator
from fire.vision import candidate_region, flame_appearance

# By method, the feature blocks that each get the variance of one motion feature. Shape and appearance
# separate scenes as well as they separate classes, so at equal weights the SVM would overfit to the scenes.
DOWNWEIGHTED_BLOCKS = {"full": (candidate_region.COLUMNS, flame_appearance.COLUMNS)}
MIN_SCALE = 0.02  # a feature that is almost constant in training must not dominate when it does vary


def fit_classifier(features: FeatureTable, config: ClipsConfig, seed: int) -> FitResult:
    """Find a reduct, then tune, fit and calibrate an SVM on the windows in `features`.

    The tuning tables are `search`, `reduct`, `rules` and `generations`.
    """
    tune, names = config.tune, features.feature_names
    bins, bin_edges = discretize_windows(features, config.discretize)
    table, genetic_config = DecisionTable(bins, features.labels), GeneticConfig(**tune.genetic.model_dump())
    reduct, _, history = find_genetic_reduct(table, np.random.default_rng(seed), genetic_config)
    all_indices = list(table.attributes)
    reduct_indices = reduct or all_indices  # an empty reduct is no evidence against any feature
    indices = reduct_indices if features.method in tune.reduce else all_indices
    preprocessor = fit_preprocessor(features, indices, bin_edges if tune.discretised else None)

    windows = subsample_windows(features, tune.max_windows)
    search = tune_svm(preprocessor, windows, tune, seed)
    svm = search.best_estimator_
    classifier = calibrate_classifier(preprocessor, svm, windows, seed, tune.threshold, balanced=True)
    if classifier.positive and classifier.threshold is None:
        classifier = replace(classifier, threshold=0.5)  # an alarm needs a threshold for any class count

    intervals = {names[i]: label_intervals(features.values[:, i], bin_edges[i]) for i in reduct_indices}
    summary = pd.DataFrame({"feature": [names[i] for i in reduct]}, dtype=str).assign(
        core=np.isin(reduct, find_core(table, reduct)),
        dependency=table.compute_dependency(reduct),
        dependency_without=np.array([table.compute_dependency(set(reduct) - {i}) for i in reduct], float),
    )
    rules = extract_decision_rules(pd.DataFrame(intervals), features.labels)
    tables = {"search": search.history_, "reduct": summary, "rules": rules, "generations": history}
    return FitResult(classifier, tables)


def fit_preprocessor(
    features: FeatureTable, indices: list[int], bin_edges: np.ndarray | None
) -> Preprocessor:
    """Select and standardize the features `indices`.

    Parameters
    ----------
    features : FeatureTable
    indices : list of int
    bin_edges : ndarray of shape (feature_count, max_edge_count) or None
        The edges of all features. If given, bin indices replace the values before standardizing.
    """
    X = features.values if bin_edges is None else assign_bins(features.values, bin_edges)
    preprocessor = Preprocessor.fit_standardizer(X, np.array(indices))
    scale = preprocessor.scale.copy()
    for block_names in DOWNWEIGHTED_BLOCKS.get(features.method, ()):
        is_in_block = np.isin(np.array(features.feature_names)[indices], block_names)
        scale[is_in_block] = np.maximum(scale[is_in_block], MIN_SCALE) * np.sqrt(is_in_block.sum())
    return replace(preprocessor, bin_edges=None if bin_edges is None else bin_edges[indices], scale=scale)


def tune_svm(
    preprocessor: Preprocessor, windows: FeatureTable, config: SearchConfig, seed: int
) -> SwarmSearchCV:
    """Tune a class-balanced SVM on the preprocessed `windows` by balanced accuracy."""
    X = preprocessor.transform(windows.values)
    # A clip's windows are near duplicates, so the effective sample is small: allow only smooth boundaries.
    ranges = get_svm_ranges(X, c_range=(1, 8), gamma_range=(1 / 16, 1 / 2))
    return tune_estimator(SVC(class_weight="balanced"), ranges, X, windows, config, seed, "balanced_accuracy")


def subsample_windows(windows: FeatureTable, max_count: int) -> FeatureTable:
    """Subsample the longest clips, at even spacing, to about `max_count` windows in total.

    No clip is reduced below two windows, so many short clips can exceed `max_count`.
    """
    if len(windows.values) <= max_count:
        return windows
    clips = list(windows.index.groupby("file", sort=False).indices.values())
    sizes = np.sort([len(rows) for rows in clips])
    # The largest limit per clip that fits in `max_count`, given that shorter clips keep all their windows.
    limit = max(2, ((max_count - (sizes.cumsum() - sizes)) // np.arange(len(sizes), 0, -1)).max())
    indices = [rows[np.linspace(0, len(rows) - 1, min(len(rows), limit)).astype(int)] for rows in clips]
    return windows.select(np.sort(np.concatenate(indices)))
