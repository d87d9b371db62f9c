from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest

from fire.api import train
from fire.datasets.synthetic.rendering import generate_noise
from fire.datasets.synthetic.shapes import render_silhouette
from fire.io.images import write_image
from fire.pipelines.registry import get_pipeline, load_model
from fire.pipelines.shapes.comparison import CONTROL, compare_methods
from fire.pipelines.shapes.config import CompareConfig, FeatureConfig, ShapesConfig
from fire.pipelines.shapes.features import create_extractor, get_descriptor_indices
from fire.pipelines.shapes.training import fit_classifier
from fire.steps import train_model
from fire.utils.errors import InputError
from tests.support.feature_tables import generate_feature_tables

COMPARE_CONFIG = CompareConfig(ga={"generations": 5})


def make_config(**tune_overrides):
    return ShapesConfig(tune={"budget": 4, "folds": 3, "ga": {"generations": 5}, **tune_overrides})


def fit_model(table, **tune_overrides):
    return train_model(get_pipeline("shapes"), table, make_config(**tune_overrides), 0).model


def convert_to_rgb(gray):
    return np.dstack([gray] * 3)


def train_on_images(directory, labelled_images, upright=False):
    for index, (label, image) in enumerate(labelled_images):
        write_image(directory / label / f"{index}.png", image)
    params = {"tune.budget": 4, "tune.ga.generations": 10, "tune.upright": upright}
    return train("shapes", directory, params=params)


def predict_labels(model, gray_images):
    return [prediction["label"] for prediction in model.predict(list(map(convert_to_rgb, gray_images)))]


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shapes")
    return generate_feature_tables("shapes", directory, make_config(), file_count=64, test_size=0.25)


def test_silhouette_descriptors_are_invariant_to_padding_and_polarity():
    extractor = create_extractor("full", FeatureConfig())
    silhouette = np.uint8(render_silhouette("car", np.random.default_rng(0)) > 127) * 255
    transformed = 255 - np.pad(silhouette, ((3, 200), (90, 0)), "edge")
    descriptors = ("hu", "affine", "zernike", "spectrum", "reach", "nesting")
    indices = get_descriptor_indices(extractor.feature_names, *descriptors)
    expected = extractor.compute_features(convert_to_rgb(silhouette))
    values = extractor.compute_features(convert_to_rgb(transformed))
    np.testing.assert_allclose(values[indices], expected[indices], atol=1e-4)


@pytest.mark.parametrize("method", ["paper", "full"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (700, 2), (5, 5), (50, 70)])
def test_features_are_finite_for_degenerate_images(method, shape):
    extractor = create_extractor(method, FeatureConfig(side=45, zernike_degree=5, gradient_cells=3))
    noise, single_pixel = np.random.default_rng(0).integers(0, 256, shape), np.zeros(shape)
    single_pixel[0, 0] = 255
    for gray in (noise, np.zeros(shape), np.full(shape, 255), single_pixel):
        values = extractor.compute_features(convert_to_rgb(gray.astype(np.uint8)))
        assert values.shape == (len(extractor.feature_names),)
        assert np.isfinite(values).all()


def test_predict_accepts_binary_mask_and_rejects_black_image(features, tmp_path):
    mask_path, black_path = tmp_path / "mask.png", tmp_path / "black.png"
    write_image(mask_path, np.uint8(render_silhouette("boat", np.random.default_rng(5)) > 127))
    write_image(black_path, np.zeros((40, 40), np.uint8))
    mask_prediction, black_prediction = fit_model(features["full"]).predict([mask_path, black_path])
    assert mask_prediction["label"] == "boat"
    assert "all black" in black_prediction["error"]


@pytest.mark.parametrize(("name", "expected_rule"), [("pnn", "density"), ("svm", "pairwise")])
def test_saved_classifier_is_accurate(features, name, expected_rule, tmp_path):
    fit_model(features["full"], classifier=name).save(tmp_path / "model")
    classifier, test = load_model(tmp_path / "model").classifier, features["full"].select_test()
    assert classifier.expansion.rule == expected_rule
    assert np.mean(classifier.predict(test.values) == test.labels) > 0.9


def test_fit_classifier_returns_empty_tables_for_skipped_steps(features):
    tables = fit_classifier(features["paper"], make_config(classifier="pnn"), 0).tables
    assert set(tables) == {"descriptors", "selection", "search", "classifiers"}
    assert {name for name, table in tables.items() if table.empty} == {"descriptors", "search"}


def test_background_leakage_is_reported_but_not_used(features):
    table = features["full"]
    values, background_indices = (
        table.values.copy(),
        get_descriptor_indices(table.feature_names, "background"),
    )
    values[:, background_indices] = pd.factorize(table.labels)[0][:, None]
    leaky_table = replace(table, values=values)
    model = fit_model(leaky_table)
    assert not set(model.classifier.preprocessor.feature_indices) & set(background_indices)
    section = compare_methods({"full": leaky_table}, {"full": model}, COMPARE_CONFIG, 0)
    scores = section.tables["descriptors-and-control"].set_index("features")
    assert scores.index.tolist() == [CONTROL, "zernike", "contour", "gradients", "full model inputs"]
    assert scores.loc[CONTROL, "svm"] == 1


def test_compare_methods_scores_seven_feature_sets(features, tmp_path):
    models = {"paper": fit_model(features["paper"])}
    section = compare_methods({"paper": features["paper"]}, models, COMPARE_CONFIG, 0)
    table = section.tables["feature-sets"].set_index("features")
    assert len(table) == 7
    assert table["dimension"][["Hu", "affine", "Hu + affine"]].tolist() == [7, 3, 10]
    assert table["dimension"]["PCA + chaotic GA"] <= table["dimension"]["PCA"]
    assert (table.loc["Hu + affine", ["pnn", "svm"]] > 0.6).all()
    section.write(tmp_path, True)
    assert (tmp_path / "plots/chaotic-maps.png").exists()


def test_natural_images_are_classified_by_gradients(tmp_path):
    rng, classes = np.random.default_rng(0), ["horizontal", "vertical"]

    def render_stripes(label):
        gray = 120 + 30 * generate_noise(rng, 60, 80, 20)
        for start in rng.integers(5, 55, 4):
            (gray if label == "horizontal" else gray.T)[start : start + 3] += 30
        return gray.clip(0, 255).astype(np.uint8)

    model = train_on_images(tmp_path, [(label, render_stripes(label)) for label in classes * 12])
    assert predict_labels(model, map(render_stripes, classes * 5)) == classes * 5


def test_silhouette_orientation_is_used_only_if_upright(tmp_path):
    rng, classes = np.random.default_rng(0), ["left", "right"]

    def render_arrow(label):
        corners = np.int32(rng.normal([(10, 20), (10, 60), (70, 40)], 4))
        image = cv2.fillPoly(np.zeros((80, 80), np.uint8), [corners], 255)
        return image if label == "right" else image[:, ::-1]

    labelled_images = [(label, render_arrow(label)) for label in classes * 10]
    default_model = train_on_images(tmp_path, labelled_images)
    gradient_indices = get_descriptor_indices(default_model.feature_names, "gradients")
    assert not set(default_model.classifier.preprocessor.feature_indices) & set(gradient_indices)
    upright_model = train_on_images(tmp_path, labelled_images, upright=True)
    assert predict_labels(upright_model, map(render_arrow, classes * 5)) == classes * 5


def test_fit_classifier_uses_pnn_above_svm_class_limit(features):
    rng, names = np.random.default_rng(0), features["full"].feature_names
    class_indices = np.arange(120).repeat(3)
    values = rng.random((120, len(names)))[class_indices] + rng.normal(0, 0.01, (360, len(names)))
    values[:, names.index("silhouette")] = 1
    index = pd.DataFrame({"label": class_indices.astype(str), "group": range(360)})
    table = replace(features["full"], index=index, values=values)
    classifier = fit_classifier(table, make_config(), 0).classifier
    assert classifier.expansion.rule == "density"
    np.testing.assert_array_equal(classifier.predict(values + 0.01), table.labels)
    with pytest.raises(InputError, match="120 classes exceed the SVM limit of 100"):
        fit_classifier(table, make_config(classifier="svm"), 0)


def test_fit_classifier_skips_selection_for_multimodal_classes(features):
    rng, names = np.random.default_rng(0), features["full"].feature_names
    corners = rng.choice([-1, 1], (120, 3))
    values = np.zeros((120, len(names)))
    values[:, get_descriptor_indices(names, "hu")[:3]] = rng.normal(corners, 0.2)
    index = pd.DataFrame({"label": corners.prod(axis=1).astype(str), "group": range(120)})
    parity_table = replace(features["full"], index=index, values=values)
    classifier = fit_classifier(parity_table.select(range(80)), make_config(), 0).classifier
    np.testing.assert_array_equal(classifier.predict(values[80:]), parity_table.labels[80:])
