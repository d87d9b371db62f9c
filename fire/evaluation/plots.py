"""Plots that several pipelines draw."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fire.evaluation.results import ReportSection

MAX_LABELLED_CLASSES = 15


def create_panels(
    panel_count: int, title: str, panel_size: tuple[float, float] = (4.6, 3.6), max_columns: int = 4
) -> tuple[Figure, list[Axes]]:
    """Create a figure with a grid of `panel_count` axes, each of `panel_size` (width, height) in inches."""
    column_count = min(panel_count, max_columns)
    row_count = -(-panel_count // column_count)
    figure = Figure(
        figsize=(panel_size[0] * column_count, panel_size[1] * row_count + 0.4), layout="constrained"
    )
    figure.suptitle(title)
    axes = [figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plot_confusion(
    y_true: np.ndarray, predictions: Mapping[str, np.ndarray], classes: Sequence[str]
) -> Figure:
    """Plot a confusion matrix for each entry of `predictions`, colored by row fraction."""
    size = 2.8 if len(classes) <= 4 else 4.6
    figure, axes = create_panels(len(predictions), "Confusion matrix on the test split", (size + 0.4, size))
    for axis, (name, y_pred) in zip(axes, predictions.items(), strict=True):
        counts = pd.crosstab(y_true, y_pred).reindex(index=classes, columns=classes, fill_value=0).to_numpy()
        fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        axis.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
        axis.set(title=name, xlabel="predicted", ylabel="true")
        if len(classes) <= MAX_LABELLED_CLASSES:
            labels = [label if len(label) <= 14 else f"{label[:13]}…" for label in classes]
            axis.set_xticks(range(len(classes)), labels, rotation=0 if len(classes) <= 3 else 90)
            axis.set_yticks(range(len(classes)), labels)
            for (row, column), count in np.ndenumerate(counts):
                color = "white" if fractions[row, column] > 0.5 else "black"
                axis.text(column, row, str(count), ha="center", va="center", color=color)
    return figure


def plot_roc(is_positive: np.ndarray, scores: Mapping[str, np.ndarray]) -> Figure:
    """Plot a ROC curve for each entry of `scores`."""
    from sklearn.metrics import auc, roc_curve

    figure, (axis,) = create_panels(1, "ROC curve on the test split", (5.2, 4.2))
    for name, y_score in scores.items():
        false_alarm_rates, recalls, _ = roc_curve(is_positive, y_score)
        axis.plot(false_alarm_rates, recalls, label=f"{name} (AUC {auc(false_alarm_rates, recalls):.3f})")
    axis.set(xlabel="false alarm rate", ylabel="recall")
    axis.legend(loc="lower right", fontsize="small")
    return figure


def plot_curves(curves: Mapping[str, pd.Series], title: str, xlabel: str, ylabel: str) -> Figure:
    """Plot each series of `curves` against its index."""
    figure, (axis,) = create_panels(1, title, (5.6, 3.8))
    for name, curve in curves.items():
        axis.plot(curve.index, curve.to_numpy(), label=name)
    axis.set(xlabel=xlabel, ylabel=ylabel)
    axis.legend(fontsize="small")
    return figure


def plot_bars(fractions: pd.DataFrame, title: str, xlabel: str) -> Figure:
    """Plot a group of bars for each row of `fractions` (in [0, 1]), with a color for each column."""
    figure, (axis,) = create_panels(1, title, (6.8, 1.1 + 0.22 * fractions.size))
    height = 0.8 / fractions.shape[1]
    for index, (name, values) in enumerate(fractions.items()):
        bars = axis.barh(np.arange(len(fractions)) + (index + 0.5) * height - 0.4, values, height, label=name)
        axis.bar_label(bars, fmt="{:.1%}", padding=2, fontsize="small")
    axis.set_yticks(range(len(fractions)), fractions.index)
    axis.set(xlabel=xlabel, xlim=(0, 1.12), ylim=(len(fractions) - 0.5, -0.5))
    axis.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    return figure


def summarize_predictions(
    predictions: pd.DataFrame,
    classes: Sequence[str],
    positive: str | None,
    searches: Mapping[str, pd.DataFrame],
) -> ReportSection:
    """Build the per-class table and the confusion, ROC and search plots of a classification pipeline.

    `predictions` has the same test files, in the same order, for each `method`. `searches` has each method's
    search history.
    """
    by_method = {str(method): rows for method, rows in predictions.groupby("method", sort=False)}
    files = next(iter(by_method.values()))
    y_true = files["label"].to_numpy()
    by_class = files.groupby("label").agg(files=("file", "size"), groups=("group", "nunique"))
    by_class = by_class.reindex(classes, fill_value=0)
    for method, rows in by_method.items():
        by_class[f"recall_{method}"] = rows.groupby("label")["correct"].mean()
    labels, scores = (
        {method: rows[name].to_numpy() for method, rows in by_method.items()}
        for name in ("predicted", "score")
    )
    figures = {"confusion": plot_confusion(y_true, labels, classes)}
    if positive and 0 < (y_true == positive).sum() < len(y_true):
        figures["roc"] = plot_roc(y_true == positive, scores)
    if curves := {
        method: rows.set_index("evaluation")["best_score"] for method, rows in searches.items() if len(rows)
    }:
        figures["search"] = plot_curves(curves, "Search on the training folds", "evaluations", "best score")
    return ReportSection({"classes": by_class.reset_index()}, figures)
