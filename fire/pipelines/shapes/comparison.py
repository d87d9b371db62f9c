"""The paper's comparison of seven feature sets under a PNN and an SVM, and its plot of the chaotic maps."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.svm import SVC

from fire.evaluation.plots import create_panels, plot_bars, plot_curves
from fire.evaluation.results import ReportSection
from fire.features.table import FeatureTable
from fire.inference.classification_model import ClassificationModel
from fire.inference.classifier import Preprocessor
from fire.models.pnn import PNN
from fire.pipelines.shapes.config import CompareConfig
from fire.pipelines.shapes.training import add_pca, add_selection, fit_balanced_scaler, fit_min_max_scaler
from fire.selection.genetic import apply_logistic_map, apply_tent_map, compute_orbit

ORBIT_LENGTH = 20_000
CONTROL = "background only (control)"
EXTRA_DESCRIPTORS = {"full": ("zernike", "contour", "gradients")}  # by method, beyond the paper's moments


def compare_methods(
    features: Mapping[str, FeatureTable],
    models: Mapping[str, ClassificationModel],
    config: CompareConfig,
    seed: int,
) -> ReportSection:
    """Score the paper's feature sets, each extra descriptor, the inputs of `models`, and a control."""
    table = features.get("full") or features["paper"]  # full includes the paper's features
    training, test = table.select_training(), table.select_test()
    paper_sets, fitness_curves = _fit_paper_feature_sets(training, config, seed)
    extra_sets = {CONTROL: fit_min_max_scaler(training, "background")}
    for name in EXTRA_DESCRIPTORS.get(table.method, ()):
        extra_sets[name] = fit_balanced_scaler(training, name)
    extra_sets |= {
        f"{method} model inputs": model.classifier.preprocessor for method, model in models.items()
    }
    tables, figures = {}, {}
    for name, title, feature_sets in (
        ("feature-sets", "Feature sets of the paper", paper_sets),
        ("descriptors-and-control", "Descriptors and control", extra_sets),
    ):
        tables[name] = compute_accuracies(feature_sets, training, test, config)
        figures[name] = plot_bars(tables[name].set_index("features")[["pnn", "svm"]], title, "test accuracy")
    figures["ga-fitness"] = plot_curves(fitness_curves, "Component selection", "generation", "best fitness")
    figures["chaotic-maps"] = _plot_chaotic_maps(config.ga.tent_peak)
    return ReportSection(tables, figures)


def compute_accuracies(
    feature_sets: Mapping[str, Preprocessor],
    training: FeatureTable,
    test: FeatureTable,
    config: CompareConfig,
) -> pd.DataFrame:
    """Fit a PNN and an SVM on each of `feature_sets`.

    Returns
    -------
    DataFrame
        One row per set: its name (`features`), its `dimension`, and the `pnn` and `svm` accuracy on `test`.
    """
    rows = []
    for name, preprocessor in feature_sets.items():
        X_train, X_test = preprocessor.transform(training.values), preprocessor.transform(test.values)
        estimators = PNN(), SVC(C=config.svm_c, gamma=1 / (X_train.var(axis=0).sum() or 1))
        scores = (model.fit(X_train, training.labels).score(X_test, test.labels) for model in estimators)
        rows.append((name, X_train.shape[1], *scores))
    return pd.DataFrame(rows, columns=["features", "dimension", "pnn", "svm"]).round(4)


def _fit_paper_feature_sets(
    training: FeatureTable, config: CompareConfig, seed: int
) -> tuple[dict[str, Preprocessor], dict[str, pd.Series]]:
    """Return the seven feature sets, and the best fitness by generation of both GAs after PCA."""
    moments = fit_min_max_scaler(training, "hu", "affine")
    pca = add_pca(moments, training, config.variance)
    feature_sets = {
        "Hu": fit_min_max_scaler(training, "hu"),
        "affine": fit_min_max_scaler(training, "affine"),
        "Hu + affine": moments,
        "plain GA": add_selection(moments, training, config.ga, seed, plain=True)[0],
        "PCA": pca,
    }
    fitness_curves = {}
    for name, is_plain in ("plain GA", True), ("chaotic GA", False):
        feature_sets[f"PCA + {name}"], selector = add_selection(pca, training, config.ga, seed, is_plain)
        fitness_curves[name] = selector.history_.set_index("generation")["best_fitness"]
    return feature_sets, fitness_curves


def _plot_chaotic_maps(peak: float) -> Figure:
    maps = {"logistic": apply_logistic_map, f"tent, peak at {peak:g}": lambda x: apply_tent_map(x, peak)}
    figure, axes = create_panels(len(maps), f"{ORBIT_LENGTH:,} values of each chaotic map")
    for axis, (name, chaotic_map) in zip(axes, maps.items(), strict=True):
        axis.hist(compute_orbit(chaotic_map, np.pi / 10, ORBIT_LENGTH), bins=40, range=(0, 1), density=True)
        axis.set(title=name, xlabel="value", ylabel="density", ylim=(0, 4.5))
    return figure
