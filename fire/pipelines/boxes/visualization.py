"""The plots of the report: precision-recall curves, training losses and the error gallery."""

import json

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from fire.datasets.dataset import Dataset
from fire.evaluation.plots import create_panels, plot_curves
from fire.evaluation.results import EvaluationResult, ReportSection
from fire.io.images import read_image, read_image_shape
from fire.pipelines.base import ReportInputs
from fire.pipelines.boxes.model import BOX_COLUMNS, ObjectDetector

MAX_PANEL_COUNT = 12
THUMBNAIL_SIZE = 320  # pixels
TRUE_COLOR, MATCH_COLOR, FALSE_COLOR = "lime", "cyan", "magenta"


def plot_results(inputs: ReportInputs[ObjectDetector]) -> ReportSection:
    """Plot the curves of all methods, and each method's worst test images."""
    losses = {
        method: tables["loss"].set_index("step")["loss"].ewm(span=max(1, len(tables["loss"]) / 30)).mean()
        for method, tables in inputs.tuning_tables.items()
    }
    figures = {"convergence": plot_curves(losses, "Training", "step", "loss (moving average)")}
    if len(curves := inputs.concat_tables("precision_recall")):
        figures["precision-recall"] = _plot_precision_recall(curves)
    for method, result in inputs.results.items():
        threshold = inputs.models[method].about["params"]["tune"]["box_threshold"]
        figures[f"errors-{method}"] = _plot_errors(method, inputs.dataset, result, threshold)
    return ReportSection(figures=figures)


def _plot_precision_recall(curves: pd.DataFrame) -> Figure:
    by_class = list(curves.groupby("label"))[:MAX_PANEL_COUNT]
    figure, axes = create_panels(len(by_class), "Precision and recall at an IoU of 0.5")
    for axis, (label, class_rows) in zip(axes, by_class, strict=True):
        for method, rows in class_rows.groupby("method", sort=False):
            axis.plot(
                rows["recall"], rows["precision"], label=f"{method} (AP50 {rows['precision'].mean():.3f})"
            )
        axis.set(title=label, xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(-0.02, 1.02))
        axis.legend(fontsize="small")
    return figure


def _plot_errors(method: str, dataset: Dataset, result: EvaluationResult, threshold: float) -> Figure:
    rows = result.tables["predictions"].eval("error_count = missed_boxes + false_boxes")
    rows = rows[rows["error_count"] > 0].nlargest(MAX_PANEL_COUNT, "error_count")
    legend = "true boxes in green, matches in cyan, false boxes in magenta"
    title = f"Worst errors of {method}\n{legend}" if len(rows) else f"{method} has no box errors"
    figure, axes = create_panels(max(4, len(rows)), title, (2.9, 2.5 if len(rows) else 0.1))
    detections, true_boxes = result.tables["detections"], dataset.manifest.set_index("file")["boxes"]
    for axis in axes:
        axis.set_axis_off()
    for axis, row in zip(axes, rows.itertuples(), strict=False):
        height, width = read_image_shape(dataset.directory / row.file)
        image = Image.fromarray(read_image(dataset.directory / row.file, THUMBNAIL_SIZE))
        image.thumbnail((THUMBNAIL_SIZE, THUMBNAIL_SIZE))
        axis.imshow(image, extent=(0, width, height, 0))
        axis.set_title(
            f"{row.file[-36:]}\n{row.missed_boxes} missed, {row.false_boxes} false", fontsize="small"
        )
        for label, left, top, right, bottom in json.loads(true_boxes[row.file]):
            _draw_box(axis, [left * width, top * height, right * width, bottom * height], label, TRUE_COLOR)
        shown = detections[(detections["file"] == row.file) & (detections["score"] >= threshold)]
        for label, score, is_match, *box in shown[["label", "score", "is_match", *BOX_COLUMNS]].to_numpy():
            _draw_box(axis, box, f"{label} {score:.2f}", MATCH_COLOR if is_match else FALSE_COLOR)
    return figure


def _draw_box(axis: Axes, box: list[float], text: str, color: str) -> None:
    left, top, right, bottom = box
    axis.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, color=color))
    y, alignment = (bottom, "bottom") if color == TRUE_COLOR else (top, "top")
    background = {"facecolor": "black", "alpha": 0.5, "pad": 0.5, "linewidth": 0}
    axis.text(left, y, text, color=color, fontsize="x-small", va=alignment, bbox=background, clip_on=True)
