"""Lower bounds on a subset of the real data; `make figures ONLY=masks` computes the full metrics."""

import numpy as np
import pytest

from fire import steps
from fire.datasets.dataset import read_labelled_dataset, read_mask_dataset
from fire.io.images import read_image
from fire.io.masks import read_mask
from fire.pipelines.masks.config import MasksConfig
from fire.pipelines.masks.evaluation import compute_overlap_metrics, count_pixels
from fire.pipelines.masks.pipeline import MasksPipeline
from fire.vision.warps import scale_brightness, warp_mirror

pytestmark = pytest.mark.acceptance

TEST_GROUPS = ("v02", "v06", "v10", "v14", "v18")


@pytest.fixture(scope="module")
def videos(real_data_directory):
    dataset = read_mask_dataset(real_data_directory / "masks")
    return dataset.select(dataset.manifest.index % 3 == 0)


@pytest.fixture(scope="module", params=["paper", "full"])
def model(request, videos):
    pipeline, config, options = MasksPipeline(), MasksConfig(methods=(request.param,)), steps.DatasetOptions()
    training = videos.select(~videos.manifest["group"].isin(TEST_GROUPS))
    training = steps.prepare_dataset(pipeline, training, config, options)
    _, features = steps.extract_features(pipeline, training, config, options)
    return steps.train_model(pipeline, features[request.param], config, 0).model


def compute_mean_iou(model, dataset, warp=np.asarray, brightness=1):
    counts = [
        count_pixels(
            model.segment(scale_brightness(warp(read_image(image_path)), brightness)),
            warp(read_mask(mask_path)),
        )
        for image_path, mask_path in zip(dataset.get_paths(), dataset.get_paths("mask"), strict=True)
    ]
    return compute_overlap_metrics(counts)["iou"].mean()


def test_held_out_iou_is_robust_to_warp_and_brightness(model, videos):
    test = videos.select(videos.manifest["group"].isin(TEST_GROUPS))
    original_iou = compute_mean_iou(model, test)
    assert original_iou >= {"paper": 0.6, "full": 0.7}[model.about["method"]]
    assert compute_mean_iou(model, test, warp_mirror) >= original_iou - 0.05
    assert compute_mean_iou(model, test, brightness=0.5) >= original_iou - 0.05


def test_iou_on_unseen_flares(model, real_data_directory):
    assert compute_mean_iou(model, read_mask_dataset(real_data_directory / "extra/flares")) >= 0.6


@pytest.mark.parametrize("model", ["full"], indirect=True)
def test_negative_images_have_few_positive_pixels(model, real_data_directory):
    dataset = read_labelled_dataset(real_data_directory / "flames")
    paths = dataset.select(dataset.manifest["label"] == "interference").get_paths()[::3]
    assert np.mean([model.segment(read_image(path)).mean() for path in paths]) <= 0.01
