import io

import numpy as np
import pytest
from PIL import Image
from sklearn.model_selection import StratifiedShuffleSplit

from fire.detection.cascade import apply_cascade, classify_sources, resolve_model_names
from fire.detection.rebuild import build_feature_table, train_image_model
from fire.detection.training_images import load_labelled_images
from fire.io.images import read_image
from fire.pipelines.flames.config import FeatureConfig
from fire.pipelines.flames.features import create_extractor
from tests.support.cross_validation import compute_accuracy, extract_features, fit_model

pytestmark = pytest.mark.acceptance


def halve_resolution(image):
    return np.asarray(Image.fromarray(image).resize((image.shape[1] // 2, image.shape[0] // 2)))


def recompress_jpeg(image):
    Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG", quality=60)
    return np.asarray(Image.open(buffer))


@pytest.fixture(scope="module")
def folds(real_data_directory):
    """The model and the test table of five 70/30 splits, with a short search."""
    features = extract_features("flames", real_data_directory / "flames", "full")
    splits = StratifiedShuffleSplit(5, test_size=0.3, random_state=0).split(features.values, features.labels)
    return [
        (fit_model(features.select(training), seed, tune={"budget": 30, "folds": 3}), features.select(test))
        for seed, (training, test) in enumerate(splits)
    ]


@pytest.fixture(scope="module")
def sunrises(real_data_directory):
    if not (real_data_directory / "extra/sunrises").is_dir():
        pytest.skip("extra/sunrises is missing")
    return [
        sample for sample in load_labelled_images(real_data_directory / "extra/sunrises") if sample.is_test
    ]


def test_held_out_accuracy(folds):
    assert compute_accuracy(folds) >= 0.97


def test_false_positive_rate_on_sunrises(folds, sunrises):
    features = build_feature_table(sunrises, "full")
    assert np.mean([model.classifier.predict(features.values) == "fire" for model, _ in folds]) <= 0.22


@pytest.mark.parametrize("transform", [halve_resolution, recompress_jpeg])
def test_labels_are_robust_to_transform(real_data_directory, folds, transform):
    model, test = folds[0]
    images = [read_image(real_data_directory / "flames" / file) for file in test.index["file"]]
    pairs = zip(model.predict(images), model.predict(list(map(transform, images))), strict=True)
    assert np.mean([before["label"] != after["label"] for before, after in pairs]) <= 0.03


def test_pretrained_model_rejects_held_out_sunrises(sunrises, mobilenet_weights):
    rows = classify_sources([sample.image for sample in sunrises], ["flames-hybrid"])
    assert np.mean([row["label"] == "fire" for row in rows]) <= 0.1


def test_hybrid_model_generalizes_to_unseen_source(real_data_directory, mobilenet_weights):
    samples = list(load_labelled_images(real_data_directory / "flames"))
    outdoor, cair = ([sample for sample in samples if sample.source == name] for name in ("outdoor", "cair"))
    test = build_feature_table(cair, "hybrid")
    predictions = apply_cascade(train_image_model(outdoor, "hybrid"), test.values[:, None], None)
    is_positive = np.array([prediction["score"] >= 0.5 for prediction in predictions])
    assert is_positive[test.labels == "fire"].mean() >= 0.92
    assert is_positive[test.labels != "fire"].mean() <= 0.12


@pytest.mark.parametrize("method", ["deep", "vgg16"])
def test_embedding_is_independent_of_batch(real_data_directory, method):
    pytest.importorskip("transformers")
    paths = sorted((real_data_directory / "flames").glob("*/*.jpg"))[::500]
    extractor = create_extractor(method, FeatureConfig())
    batch, single = extractor.extract_batch(paths), extractor.extract_batch(paths[1:2])
    assert batch[1].shape == (1, len(extractor.feature_names))
    np.testing.assert_allclose(batch[1], single[0], atol=1e-4)
    assert np.abs(batch[0] - batch[1]).max() > 1


def test_cascade_separates_fires_from_sunrises(real_data_directory, sunrises):
    pytest.importorskip("transformers")
    fire_paths = sorted((real_data_directory / "flames/fire").glob("*.jpg"))[:4]
    rows = classify_sources(
        [*fire_paths, *(sample.image for sample in sunrises[:4])], resolve_model_names("deep")
    )
    assert [row["label"] for row in rows] == ["fire"] * 4 + ["interference"] * 4
