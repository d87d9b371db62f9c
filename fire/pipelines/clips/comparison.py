"""The paper's comparison of an SVM on all features, a fixed subset, a greedy reduct and the GA's subset."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fire.evaluation.plots import create_panels, plot_bars, plot_curves
from fire.evaluation.results import ReportSection
from fire.features.table import FeatureTable
from fire.pipelines.clips.config import ClipsConfig
from fire.pipelines.clips.discretization import check_feature_names, discretize_windows
from fire.pipelines.clips.training import fit_preprocessor, subsample_windows, tune_svm
from fire.selection.genetic import GeneticConfig
from fire.selection.reducts import find_genetic_reduct, find_greedy_reduct
from fire.selection.rough_sets import DecisionTable
from fire.training.config import SearchConfig
from fire.vision.candidate_region import COLUMNS

MAX_WINDOWS = 2000  # in each of the eight searches
RESULT_COLUMNS = ["choice", "values", "features", "dependency", "accuracy", "balanced_accuracy"]


def compare_methods(
    features: Mapping[str, FeatureTable],
    config: ClipsConfig,
    seed: int,
) -> ReportSection:
    """Score an SVM on four subsets of the paper's six features, each with and without discretization.

    Those features lead the table of every method. Only `config.compare` and `config.discretize` are read.
    """
    check_feature_names(config.compare.fixed, COLUMNS, "clips.compare.fixed")
    source = next(iter(features.values()))
    metadata = source.metadata | {"method": "paper"}
    paper_features = FeatureTable(source.index, list(COLUMNS), source.values[:, : len(COLUMNS)], metadata)
    training, test = paper_features.select_training(), paper_features.select_test()
    bins, bin_edges = discretize_windows(training, config.discretize)
    table = DecisionTable(bins, training.labels)
    ga_config = GeneticConfig(**config.compare.genetic.model_dump())
    ga_result = find_genetic_reduct(table, np.random.default_rng(seed), ga_config, config.compare.beta)
    subsets = {
        "all six": list(table.attributes),
        "fixed": sorted({COLUMNS.index(name) for name in config.compare.fixed}),
        "rough-set reduct": find_greedy_reduct(table) or list(table.attributes),
        "GA, paper's fitness": ga_result.fittest,
    }
    encodings = {"discretised": bin_edges, "undiscretised": None}
    search_config = SearchConfig(optimizer="grid", budget=config.compare.budget, folds=config.compare.folds)
    windows, rows = subsample_windows(training, MAX_WINDOWS), []
    for (name, indices), encoding in product(subsets.items(), encodings):
        preprocessor = fit_preprocessor(windows, indices, encodings[encoding])
        search = tune_svm(preprocessor, windows, search_config, seed)
        is_correct = pd.Series(search.predict(preprocessor.transform(test.values)) == test.labels)
        accuracies = is_correct.mean(), is_correct.groupby(test.labels).mean().mean()
        feature_names = ", ".join(COLUMNS[index] for index in indices)
        rows.append((name, encoding, feature_names, table.compute_dependency(indices), *accuracies))
    results = pd.DataFrame(rows, columns=RESULT_COLUMNS).round(4)
    history = ga_result.history.set_index("generation")
    curves = {"best": history["best_fitness"], "mean": history["mean_fitness"]}
    scores = results.pivot_table("balanced_accuracy", "choice", "values", sort=False)
    figures = {
        "comparison": plot_bars(scores, "SVM by feature subset", "balanced test accuracy"),
        "features": _plot_distributions(training, bin_edges),
        "reduct_search": plot_curves(curves, "Genetic reduct search", "generation", "fitness"),
    }
    return ReportSection({"comparison": results}, figures)


def _plot_distributions(training: FeatureTable, bin_edges: np.ndarray) -> Figure:
    figure, axes = create_panels(len(COLUMNS), "Training feature distributions and bin edges", (3, 2.3), 3)
    for axis, name, values, edges in zip(axes, COLUMNS, training.values.T, bin_edges, strict=True):
        histogram_edges = np.histogram_bin_edges(values, 16).tolist()
        for label in np.unique(training.labels):
            axis.hist(values[training.labels == label], histogram_edges, alpha=0.55, label=label)
        for edge in edges[np.isfinite(edges)]:
            axis.axvline(edge, color="black", linestyle="--", linewidth=1)
        axis.set(xlabel=name, ylabel="window count")
    axes[0].legend(fontsize="small")
    return figure
