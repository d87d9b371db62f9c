from collections import Counter

import numpy as np
import pytest

from fire.datasets.synthetic.flames import generate_dataset
from fire.detection import rebuild
from fire.detection.cascade import get_pretrained_path, load_pretrained_model
from fire.detection.training_images import (
    DATASET_NAMES,
    TrainingImage,
    augment_images,
    load_labelled_images,
    paste_distant_subject,
)
from fire.io.files import GENERATED_MARKER
from fire.pipelines.registry import load_model
from fire.utils.errors import InputError


def make_sample(name, color, is_fire=False):
    return TrainingImage(name, is_fire, "test", name, np.full((60, 80, 3), color, np.uint8))


@pytest.fixture
def data_directory(tmp_path):
    for name in DATASET_NAMES:
        (tmp_path / "data" / name).mkdir(parents=True)
    return tmp_path / "data"


def test_error_lists_all_missing_datasets(data_directory, tmp_path):
    (data_directory / "clips").rmdir()
    (data_directory / "extra/flares").rmdir()
    with pytest.raises(InputError, match=r"(?s)missing.*clips.*flares"):
        rebuild.rebuild_models(data_directory, tmp_path, ["flames-hybrid"])


def test_synthetic_dataset_is_rejected(data_directory, tmp_path):
    (data_directory / "flames" / GENERATED_MARKER).touch()
    with pytest.raises(InputError, match="needs real data"):
        rebuild.rebuild_models(data_directory, tmp_path, ["flames-hybrid"])


def test_training_failure_replaces_no_model_file(data_directory, tmp_path, monkeypatch):
    model = load_pretrained_model("clips-full")
    monkeypatch.setitem(rebuild.MODELS, "flames-hybrid", (lambda _: model, []))
    output_path = get_pretrained_path("flames-hybrid", tmp_path)
    output_path.write_text("previous")
    with pytest.raises(InputError, match="clips"):
        rebuild.rebuild_models(data_directory, tmp_path, ["flames-hybrid", "clips-full"])
    assert output_path.read_text() == "previous"
    rebuild.rebuild_models(data_directory, tmp_path, ["flames-hybrid"])
    assert load_model(output_path).about == model.about


def test_test_split_does_not_affect_the_model(tmp_path, monkeypatch):
    config = rebuild.PRETRAINED_CONFIGS["hybrid"]._replace(augmentation_rounds=2, candle_scene_count=2)
    monkeypatch.setitem(rebuild.PRETRAINED_CONFIGS, "hybrid", config)
    generate_dataset(tmp_path / "images", 12, seed=0)
    samples = list(load_labelled_images(tmp_path / "images"))
    test_sample = TrainingImage("candle", False, "test", "candle", samples[0].image, is_test=True)
    paths = tmp_path / "a.safetensors", tmp_path / "b.safetensors"
    rebuild.train_image_model(samples, "hybrid").save(paths[0])
    rebuild.train_image_model([test_sample, *samples], "hybrid").save(paths[1])
    assert paths[0].read_bytes() == paths[1].read_bytes()


def test_augmentation_keeps_class_and_group_and_leaves_inputs_unchanged():
    samples = [
        make_sample("fire", (255, 120, 0), is_fire=True),
        make_sample("candle", (250, 200, 90)),
        make_sample("sky", (0, 90, 200)),
    ]
    counts = Counter((sample.group, sample.is_fire) for sample in augment_images(samples, 4, 3, seed=0))
    assert counts == {("fire", True): 8, ("candle", False): 11}
    assert all((sample.image == sample.image[0, 0]).all() for sample in samples)


@pytest.mark.parametrize("seed", range(5))
def test_paste_distant_subject_keeps_the_flame_colored_region(seed):
    subject, scene = np.zeros((200, 300, 3), np.uint8), make_sample("sky", (0, 90, 200)).image
    subject[50:90, 200:240] = (255, 160, 0)
    image = paste_distant_subject(subject, scene, np.random.default_rng(seed))
    assert 0 < np.mean(image[..., 0] > 200) < 0.05


def test_shuffled_negatives_permute_the_columns_of_existing_rows():
    samples = [make_sample(str(index), (255, 20 * index, 10 * index), is_fire=True) for index in range(10)]
    table = rebuild.build_feature_table(samples, "full")
    negatives = rebuild.add_shuffled_negatives(table, 0.5).select(range(10, 15))
    assert set(negatives.labels) == {"interference"}
    assert len(set(negatives.groups)) == 5
    is_equal = negatives.values[:, None] == table.values
    assert is_equal.any(axis=1).all()
    assert not is_equal.all(axis=2).any()
