import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, jaccard_score, precision_score, recall_score

from fire.api import evaluate, train
from fire.datasets.dataset import read_mask_dataset
from fire.io.images import write_image
from fire.io.masks import read_mask
from fire.pipelines.masks.comparison import compare_methods
from fire.pipelines.masks.config import CompareConfig
from fire.pipelines.masks.evaluation import evaluate_segmenter, make_mask_names
from fire.pipelines.masks.visualization import plot_overlays, plot_ranked_overlays
from fire.utils.errors import InputError

FAST_PARAMS = {"tune.steps": 20}


@pytest.fixture
def dataset_copy(scenes, tmp_path):
    return shutil.copytree(scenes, tmp_path / "data")


def test_metrics_match_scikit_learn_on_written_masks(model, scenes, tmp_path):
    dataset = read_mask_dataset(scenes)
    dataset = dataset.select(dataset.manifest.index < 3)
    result = evaluate_segmenter(model, dataset, tmp_path)
    predictions, regions = result.tables["predictions"], result.tables["regions"]
    true_masks = [read_mask(path).ravel() for path in dataset.get_paths("mask")]
    masks = [read_mask(path).ravel() for path in sorted(tmp_path.glob("images/*.png"))]
    oracles = {"iou": jaccard_score, "dice": f1_score, "precision": precision_score, "recall": recall_score}
    for name, oracle in oracles.items():
        assert predictions[name].tolist() == pytest.approx(list(map(oracle, true_masks, masks, strict=True)))
    assert result.metrics["iou"] == pytest.approx(
        jaccard_score(np.hstack(true_masks), np.hstack(masks)), abs=1e-6
    )
    assert result.metrics["mean_iou"] == pytest.approx(predictions["iou"].mean(), abs=1e-6)
    assert regions["area"].sum() == np.hstack(masks).sum()
    assert set(regions.dropna()["file"]) == {"images/0001.jpg"}  # the one mirror view
    assert len(plot_ranked_overlays("full", dataset, predictions, tmp_path).axes) == 3


def test_evaluate_reports_overlap_with_training_set(models, scenes):
    metrics = evaluate(models["full"], scenes)
    assert metrics["overlaps_training"]
    assert metrics["count"] == 12
    assert metrics["mean_iou"] > 0.7


def test_training_is_deterministic(models, scenes, tmp_path):
    models["full"].save(tmp_path / "first")
    train("masks", scenes).save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_mask_edit_invalidates_one_cache_entry(models, dataset_copy, caplog):
    caplog.set_level("INFO", "fire")
    write_image(dataset_copy / "masks/0000.png", np.roll(read_mask(dataset_copy / "masks/0000.png"), 1))
    train("masks", dataset_copy, params=FAST_PARAMS)
    assert "Features (full): 1 computed, 11 from the cache" in caplog.text


def test_only_paper_method_trains_without_masks(scenes):
    assert train("masks", scenes / "images", method="paper").about["training_files"] == 12
    with pytest.raises(InputError, match=r"images.* and .*masks"):
        train("masks", scenes / "images")


def test_train_rejects_empty_masks(dataset_copy):
    for path in dataset_copy.glob("masks/*"):
        write_image(path, read_mask(path) & False)
    with pytest.raises(InputError, match="no positive samples"):
        train("masks", dataset_copy)


def test_unreadable_file_raises_unless_skipped(models, dataset_copy):
    (dataset_copy / "images/0003.jpg").write_bytes(b"")
    with pytest.raises(InputError, match=r"0003\.jpg"):
        evaluate(models["paper"], dataset_copy)
    assert evaluate(models["paper"], dataset_copy, skip_unreadable=True)["count"] == 11
    assert train("masks", dataset_copy, params=FAST_PARAMS, skip_unreadable=True).about["skipped_files"] == [
        "images/0003.jpg"
    ]


def test_mask_names_are_relative_and_unique():
    files = pd.Series(["a/x.jpg", "a/x.png", "../y.jpg", "y.jpg", "/data/z.1.jpg"])
    assert make_mask_names(files) == [
        "a/x.jpg.png",
        "a/x.png.png",
        "y.jpg.png",
        "y.jpg-1.png",
        "data/z.1.png",
    ]


def test_compare_methods_covers_all_segmenters_and_conditions(models, scenes):
    section = compare_methods(read_mask_dataset(scenes), models, CompareConfig(images=1), seed=0)
    mean_ious = section.tables["by_image_type"].pivot(index="view", columns="method", values="mean_iou")
    assert set(mean_ious) == {"colour rule", "KM-KELM", "BGKM-ELM", "BGKM-KELM", "full"}
    assert mean_ious.shape == (3, 5)
    first_image = read_mask_dataset(scenes).select(read_mask_dataset(scenes).manifest.index == 0)
    expected = evaluate_segmenter(models["paper"], first_image).metrics["mean_iou"]
    assert mean_ious.loc["ordinary", "BGKM-KELM"] == pytest.approx(expected, abs=1e-6)
    assert section.tables["by_lighting"]["lighting"].nunique() == 3
    assert section.tables["clustering"]["method"].tolist() == ["BGKM", "k-means"]
    assert not any("seconds" in table for table in section.tables.values())


def test_plot_overlays_draws_mask_boundaries():
    y_pred, y_true = np.zeros((2, 20, 30), bool)
    y_pred[:5, 10:20] = True
    figure = plot_overlays([("caption", np.zeros((20, 30, 3), np.uint8), y_pred, y_true)], "title", 1)
    predicted_lines, true_lines = figure.axes[0].collections
    (contour,) = predicted_lines.get_segments()
    assert contour.min(axis=0).tolist() == [9.5, -0.5]
    assert contour.max(axis=0).tolist() == [19.5, 4.5]
    assert not true_lines.get_segments()
