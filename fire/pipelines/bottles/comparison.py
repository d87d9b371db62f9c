"""The paper's figures: explained variance, the first two components, and tuned against untuned accuracy."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.svm import SVC

from fire.evaluation.plots import MAX_LABELLED_CLASSES, create_panels, plot_bars, plot_curves
from fire.evaluation.results import ReportSection
from fire.features.table import FeatureTable
from fire.inference.classification_model import ClassificationModel
from fire.models.fast_pca import fast_pca
from fire.pipelines.bottles.config import BottlesConfig

MAX_PLOTTED_COMPONENTS = 60
CLASS_COLORS = {"clear": "darkgray"} | {name: f"tab:{name}" for name in ("blue", "green", "brown", "red")}


def compare_methods(
    features: Mapping[str, FeatureTable], models: Mapping[str, ClassificationModel], config: BottlesConfig
) -> ReportSection:
    """Plot the PCA of each method's training rows, and compare its model with an untuned SVM."""
    scatter_figure, axes = create_panels(len(features), "Training images on the first two components")
    scores, variances = {}, {}
    for axis, (method, table) in zip(axes, features.items(), strict=True):
        training, test = table.select_training(), table.select_test()
        scores[method] = compare_with_untuned(models[method], training, test, config.compare.untuned_c)
        pca = fast_pca(training.values, max_components=2)
        ratios = pca.variance_ratios[:MAX_PLOTTED_COMPONENTS]
        variances[method] = pd.Series(ratios.cumsum(), range(1, len(ratios) + 1))
        _plot_components(axis, pca.transform(training.values), training.labels, method)
    results = pd.DataFrame.from_dict(scores, orient="index").rename_axis("method")
    figures = {
        "cumulative-variance": plot_curves(variances, "PCA", "components", "cumulative explained variance"),
        "components": scatter_figure,
        "tuned-against-untuned": plot_bars(results[["untuned", "tuned"]], "SVM tuning", "test accuracy"),
    }
    return ReportSection({"tuned-against-untuned": results.round(4).reset_index()}, figures)


def compare_with_untuned(
    model: ClassificationModel, training: FeatureTable, test: FeatureTable, untuned_c: float
) -> dict[str, float]:
    """Score `model`, and an SVM with C = `untuned_c` and the default gamma on the same inputs.

    Returns
    -------
    dict
        `dimension`, the number of inputs of the SVMs, and the `untuned` and `tuned` accuracy on `test`.
    """
    transform = model.classifier.preprocessor.transform
    untuned_svm = SVC(C=untuned_c).fit(transform(training.values), training.labels)
    return {
        "dimension": untuned_svm.n_features_in_,
        "untuned": untuned_svm.score(transform(test.values), test.labels),
        "tuned": float(np.mean(model.classifier.predict(test.values) == test.labels)),
    }


def _plot_components(axis: Axes, components: np.ndarray, labels: np.ndarray, title: str) -> None:
    x, y, *_ = np.pad(components, ((0, 0), (0, 1))).T  # y is 0 if there is only one component
    classes = np.unique(labels).tolist()
    colors = CLASS_COLORS if CLASS_COLORS.keys() >= set(classes) else {}
    masks = {name: labels == name for name in classes}
    handles = [axis.scatter(x[mask], y[mask], s=12, c=colors.get(name)) for name, mask in masks.items()]
    axis.set(title=title, xlabel="PC1", ylabel="PC2")
    if len(classes) <= MAX_LABELLED_CLASSES:
        axis.legend(handles, classes, fontsize="small")
