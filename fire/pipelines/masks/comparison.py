"""The paper's comparisons of BGKM-KELM with other segmenters and clustering algorithms."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
import pandas as pd

from fire.datasets.dataset import Dataset
from fire.evaluation.plots import create_panels, plot_bars
from fire.evaluation.results import ReportSection, time_call
from fire.features.extractor import map_batches
from fire.models.elm import ELM
from fire.models.granules import ClusteringResult, compute_bwp, run_lloyd
from fire.pipelines.masks import clustering_segmenter as paper
from fire.pipelines.masks.config import CompareConfig, PaperConfig
from fire.pipelines.masks.evaluation import MIN_RECOGNITION_IOU, compute_overlap_metrics, count_pixels
from fire.pipelines.masks.model import FlameSegmenter
from fire.pipelines.masks.reading import ImageMaskPair, read_pair
from fire.pipelines.masks.sampling import list_pairs
from fire.pipelines.masks.visualization import plot_overlays
from fire.vision.candidate_region import segment_flame_color
from fire.vision.resize import normalize_image, resize_mask
from fire.vision.warps import scale_brightness, warp_fisheye, warp_mirror

K_MEANS_ITERATIONS = 100
K_MEANS_RUN_COUNT = 3
VIEWS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "ordinary": np.asarray,
    "fisheye (warped)": warp_fisheye,
    "panorama (warped)": warp_mirror,
}
LIGHTINGS = {"full light": 1.0, "half light": 0.5, "quarter light": 0.25}
VIEW_CONDITIONS = [(view, "full light") for view in VIEWS]
LIGHTING_CONDITIONS = [("panorama (warped)", lighting) for lighting in LIGHTINGS]  # as in the paper

Segmenter = Callable[[np.ndarray], np.ndarray]


def run_k_means(points: np.ndarray, counts: np.ndarray, config: PaperConfig, seed: int) -> ClusteringResult:
    """Run k-means on `points`, weighted by `counts`, from random centers and with BGKM's cluster count."""
    count = min(len(points), paper.choose_cluster_count(points, counts, config))
    indices = np.random.default_rng(seed).choice(len(points), count, replace=False, p=counts / counts.sum())
    return run_lloyd(points, counts, points[indices], K_MEANS_ITERATIONS)


def create_segmenters(config: PaperConfig, pixels: int, seed: int) -> dict[str, Segmenter]:
    """Create the paper's segmenters by name; each maps an RGB image to a mask, at up to `pixels` pixels."""

    def predict_with_elm(X: np.ndarray, y: np.ndarray, queries: np.ndarray, _: PaperConfig) -> np.ndarray:
        return ELM(C=config.c, random_state=seed).fit(X, y).predict(queries)

    def segment_image(image: np.ndarray, **steps: Any) -> np.ndarray:
        return resize_mask(paper.segment_image(normalize_image(image, pixels), config, **steps), image.shape)

    return {
        "colour rule": segment_flame_color,
        "KM-KELM": partial(segment_image, cluster=partial(run_k_means, seed=seed)),
        "BGKM-ELM": partial(segment_image, classify=predict_with_elm),
        "BGKM-KELM": segment_image,
    }


def compare_methods(
    dataset: Dataset, models: Mapping[str, FlameSegmenter], config: CompareConfig, seed: int
) -> ReportSection:
    """Compare the segmenters and the clusterers on `config.images` evenly spaced images of `dataset`."""
    pairs = list_pairs(dataset)
    indices = np.linspace(0, len(pairs) - 1, min(len(pairs), config.images)).astype(int)
    pairs = [pairs[index] for index in indices]
    model = next(iter(models.values()))
    paper_config, pixels = model.tune_config.paper, model.feature_config.pixels
    segmenters = create_segmenters(paper_config, pixels, seed)
    if "full" in models:
        segmenters["full"] = models["full"].segment
    run_trials = partial(_run_trials, segmenters, pixels)
    results = map_batches(lambda batch: list(map(run_trials, batch)), pairs, "Comparing segmenters", 2)
    records = [(index, *row) for index, rows in enumerate(results) for row in rows]
    trials = pd.DataFrame(records, columns=["image", "method", "view", "lighting", "iou", "seconds"])
    baseline = trials[(trials["view"] == "ordinary") & (trials["method"] == "BGKM-KELM")]
    median_pair = pairs[baseline.sort_values("iou", kind="stable")["image"].iloc[len(baseline) // 2]]

    section = ReportSection()
    for name, conditions, column, title in (
        ("by_image_type", VIEW_CONDITIONS, "view", "Segmenters on test images, original and warped"),
        ("by_lighting", LIGHTING_CONDITIONS, "lighting", "Segmenters on dimmed panoramas"),
    ):
        table = section.tables[name] = _summarize_trials(trials, conditions, column)
        mean_ious = table.pivot_table("mean_iou", column, "method", sort=False)
        section.figures[name] = plot_bars(mean_ious, title, "mean IoU")
    image, y_true, _ = read_pair(median_pair, pixels)
    panels = [
        (f"{method}\n{view}", warp(image), segment(warp(image)), warp(y_true))
        for view, warp in VIEWS.items()
        for method, segment in segmenters.items()
    ]
    section.figures["segmenters"] = plot_overlays(panels, "The image with the median IoU", len(segmenters))
    clustering, runs = compare_clusterers(pairs, median_pair, paper_config, pixels, seed)
    seconds = pd.concat([trials, runs]).groupby("method", sort=False)["seconds"].mean()
    return section | clustering | ReportSection(timings=seconds.rename("seconds_per_picture").reset_index())


def compare_clusterers(
    pairs: Sequence[ImageMaskPair], plotted_pair: ImageMaskPair, config: PaperConfig, pixels: int, seed: int
) -> tuple[ReportSection, pd.DataFrame]:
    """Run BGKM and k-means on the color histogram of each of `pairs`; return a summary and a row per run."""
    clusterers: list[tuple[str, paper.Clusterer]] = [("BGKM", paper.run_granular_k_means)]
    clusterers += [("k-means", partial(run_k_means, seed=seed + run)) for run in range(K_MEANS_RUN_COUNT)]
    rows, example = [], ReportSection()
    for pair in pairs:
        view = normalize_image(read_pair(pair, pixels)[0], pixels)
        lab = cv2.cvtColor(view.image, cv2.COLOR_RGB2LAB)
        histogram = paper.ColorHistogram.from_lab(lab, paper.find_bright_pixels(view))
        points, counts = histogram.points, histogram.counts
        if len(points) < 2:
            continue
        runs = [(name, *time_call(cluster, points, counts, config)) for name, cluster in clusterers]
        for name, result, seconds in runs:
            labels = np.unique(result.labels, return_inverse=True)[1]
            bwp = np.average(compute_bwp(points, counts, labels), weights=counts)
            squared_error = result.objectives[-1] / counts.sum()
            rows.append((name, len(result.centers), len(result.objectives), squared_error, bwp, seconds))
        if pair == plotted_pair or not example.tables:
            example = _plot_clusterings(points, counts, runs)
    table = pd.DataFrame(rows, columns=["method", "clusters", "steps", "squared_error", "bwp", "seconds"])
    means = table.drop(columns="seconds").groupby("method", sort=False).mean().reset_index()
    return ReportSection({"clustering": means}) | example, table


def _plot_clusterings(points: np.ndarray, counts: np.ndarray, runs: Sequence[Any]) -> ReportSection:
    figure, (loss_axis, color_axis) = create_panels(2, "BGKM and randomly initialized k-means on one image")
    color_axis.scatter(points[:, 0], points[:, 1], s=3 * np.log1p(counts), color="0.8")
    centers = []
    for index, (name, result, _) in enumerate(runs):
        style: dict[str, Any] = {"color": "C0" if index else "C3", "label": name if index < 2 else None}
        loss_axis.plot(np.array(result.objectives) / counts.sum(), marker=".", **style)
        if index < 2:
            color_axis.scatter(*result.centers.T, marker="x" if index else "o", **style)
            centers += [(name, a, b) for a, b in sorted(result.centers.tolist())]
    loss_axis.set(xlabel="step (BGKM: splits, then k-means)", ylabel="mean squared error", title="Objective")
    color_axis.set(xlabel="a", ylabel="b", title="Colors and cluster centers")
    loss_axis.legend(fontsize="small")
    table = pd.DataFrame(centers, columns=["method", "a", "b"])
    return ReportSection({"cluster_centres": table}, {"clustering": figure})


def _run_trials(segmenters: Mapping[str, Segmenter], pixels: int, pair: ImageMaskPair) -> list[Any]:
    """Return (method, view, lighting, IoU, seconds) for each segmenter and condition."""
    arrays, rows = read_pair(pair, pixels), []
    for view, lighting in () if arrays[2].all() else dict.fromkeys(VIEW_CONDITIONS + LIGHTING_CONDITIONS):
        image, y_true, void = map(VIEWS[view], arrays)
        image = scale_brightness(image, LIGHTINGS[lighting])
        for method, segment in segmenters.items():
            y_pred, seconds = time_call(segment, image)
            iou = compute_overlap_metrics(count_pixels(y_pred, y_true, void))["iou"]
            rows.append((method, view, lighting, float(iou), seconds))
    return rows


def _summarize_trials(trials: pd.DataFrame, conditions: list[tuple[str, str]], column: str) -> pd.DataFrame:
    rows = trials[trials.set_index(["view", "lighting"]).index.isin(conditions)]
    ious = rows.groupby([column, "method"], sort=False)["iou"]
    return ious.agg(
        mean_iou="mean", recognition_rate=lambda iou: (iou >= MIN_RECOGNITION_IOU).mean(), pictures="size"
    ).reset_index()
