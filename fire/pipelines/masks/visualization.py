"""Plot predicted and ground-truth mask contours over their images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from skimage.measure import find_contours

from fire.datasets.dataset import Dataset
from fire.evaluation.plots import create_panels
from fire.io.masks import read_mask
from fire.pipelines.masks.evaluation import make_mask_names
from fire.pipelines.masks.reading import read_pair
from fire.pipelines.masks.sampling import list_pairs
from fire.vision.resize import downscale_image, resize_mask

PANEL_PIXELS = 240 * 180
COLUMN_COUNT = 6
MAX_NAME_LENGTH = 26


def plot_overlays(panels: Sequence[tuple[Any, ...]], title: str, column_count: int) -> Figure:
    """Plot a grid of `panels`, each a (caption, RGB image, predicted mask, ground-truth mask)."""
    title += "\n(predicted: cyan; ground truth: green)"
    figure, axes = create_panels(len(panels), title, (2.2, 2.0), column_count)
    for axis, (caption, image, *masks) in zip(axes, panels, strict=True):
        axis.imshow(thumbnail := downscale_image(image, PANEL_PIXELS))
        for mask, color, width in zip(masks, ("cyan", "lime"), (1.8, 0.7), strict=True):
            # Padding closes the contours that touch the border.
            contours = find_contours(np.pad(resize_mask(mask, thumbnail.shape), 1), 0.5)
            lines = LineCollection([contour[:, ::-1] - 1 for contour in contours], color=color, lw=width)
            axis.add_collection(lines, autolim=False)
        axis.set_title(caption, fontsize=8)
        axis.set_axis_off()
    return figure


def plot_ranked_overlays(method: str, dataset: Dataset, predictions: pd.DataFrame, directory: Path) -> Figure:
    """Plot the lowest-IoU images, then evenly spaced ranks, with the predicted masks in `directory`."""
    ranking = np.argsort(predictions["iou"].to_numpy(), kind="stable")[: predictions["iou"].count()]
    lowest, others = np.split(ranking, [COLUMN_COUNT])
    ranks = np.linspace(len(others) - 1, 0, min(COLUMN_COUNT, len(others))).round().astype(int)[::-1]
    pairs, names, panels = list_pairs(dataset), make_mask_names(dataset.manifest["file"]), []
    for index in (*lowest, *others[ranks]):
        image, y_true, _ = read_pair(pairs[index], PANEL_PIXELS)
        caption = f"{pairs[index][0].name[-MAX_NAME_LENGTH:]}\nIoU {predictions['iou'][index]:.2f}"
        panels.append((caption, image, read_mask(directory / names[index]), y_true))
    return plot_overlays(panels, f"{method}: test images from the lowest IoU to the highest", COLUMN_COUNT)
