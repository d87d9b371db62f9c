from dataclasses import replace

import numpy as np
import pytest
from sklearn.decomposition import PCA

from fire.api import train
from fire.datasets.synthetic import bottles as synthetic
from fire.datasets.synthetic.rendering import simulate_camera
from fire.pipelines.bottles.comparison import compare_methods
from fire.pipelines.bottles.config import BottlesConfig, FeatureConfig, TuneConfig
from fire.pipelines.bottles.features import compute_plane_features, compute_tint_features, create_extractor
from fire.pipelines.bottles.training import fit_classifier
from fire.pipelines.registry import get_pipeline, load_model
from fire.steps import train_model
from fire.utils.config import validate_config
from fire.utils.errors import InputError
from tests.support.feature_tables import generate_feature_tables

CONFIG = BottlesConfig(tune=TuneConfig(budget=10, folds=3))


def render_image(absorption, seed=0):
    rng = np.random.default_rng(seed)
    canvas = synthetic.render_backdrop(rng)
    synthetic.render_bottle(canvas, absorption, rng, rng)
    return simulate_camera(canvas, rng, noise_std=0.005)


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bottles")
    return generate_feature_tables("bottles", directory, CONFIG, file_count=60, test_size=0.3)


@pytest.fixture(scope="module")
def models(features):
    pipeline = get_pipeline("bottles")
    return {method: train_model(pipeline, table, CONFIG, 0).model for method, table in features.items()}


def test_split_keeps_products_together(features):
    test_groups = features["full"].select_test().groups
    assert len(set(test_groups)) == len(test_groups) / synthetic.IMAGES_PER_PRODUCT
    assert not set(features["full"].select_training().groups) & set(test_groups)


def test_plane_features_match_hue_and_saturation():
    image = np.full((120, 160, 3), 200, np.uint8)
    image[30:90, 50:110] = (50, 50, 200)
    hue, saturation = compute_plane_features(image, FeatureConfig(plane_side=10)).reshape(2, 10, 10)
    np.testing.assert_allclose(hue[2:-2, 2:-2], 2 / 3, atol=1e-6)
    np.testing.assert_allclose(saturation[2:-2, 2:-2], 0.5, atol=1e-6)


def test_tint_features_are_robust_to_color_cast_rotation_and_scale():
    blue_image = render_image(synthetic.ABSORPTION["blue"])
    transformed = np.rot90(blue_image * (1, 0.8, 0.6)).astype(np.uint8).repeat(3, axis=0).repeat(3, axis=1)
    reference = compute_tint_features(blue_image)
    within_class = compute_tint_features(transformed) - reference
    between_classes = compute_tint_features(render_image(synthetic.ABSORPTION["green"])) - reference
    assert np.linalg.norm(within_class) < 0.2 * np.linalg.norm(between_classes)


@pytest.mark.parametrize("method", CONFIG.methods)
@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (700, 2), (5, 5), (50, 70)])
def test_features_are_finite_for_degenerate_images(method, shape):
    extractor = create_extractor(method, FeatureConfig())
    for image in (np.random.default_rng(0).integers(0, 256, (*shape, 3)), np.zeros((*shape, 3))):
        values = extractor.compute_features(image.astype(np.uint8))
        assert values.shape == (len(extractor.feature_names),)
        assert np.isfinite(values).all()


def test_paper_preprocessor_matches_sklearn_pca(features, models):
    X = features["paper"].select_training().values.astype(float)
    expected = PCA(0.85, svd_solver="full").fit_transform(X)
    expected /= np.ptp(expected, axis=0).max()
    components = models["paper"].classifier.preprocessor.transform(X)
    np.testing.assert_allclose(np.abs(components), np.abs(expected), atol=1e-5)


def test_saved_model_classifies_six_colors(tmp_path, monkeypatch):
    extra_colors = {"red": (0.05, 0.7, 0.7), "amber": (0.1, 0.45, 1.2), "violet": (0.25, 0.6, 0.05)}
    monkeypatch.setattr(synthetic, "ABSORPTION", synthetic.ABSORPTION | extra_colors)
    synthetic.generate_dataset(tmp_path / "data", 72, 0)
    train("bottles", tmp_path / "data", params={"tune.budget": 10}).save(tmp_path / "model")
    images = [render_image(value, seed) for seed, value in enumerate(synthetic.ABSORPTION.values(), 100)]
    predictions = load_model(tmp_path / "model").predict(images)
    assert [prediction["label"] for prediction in predictions] == list(synthetic.ABSORPTION)


def test_pso_config_changes_search(features):
    default_config = validate_config(BottlesConfig, {"tune": {"budget": 12}})
    custom_config = validate_config(BottlesConfig, {"tune": {"budget": 12, "pso": {"particles": 3}}})
    default_search = fit_classifier(features["full"], default_config, 0).tables["search"]
    custom_search = fit_classifier(features["full"], custom_config, 0).tables["search"]
    assert (custom_search["C"] != default_search["C"]).any()


def test_pso_config_rejects_small_coefficients():
    with pytest.raises(InputError, match=r"cognitive \+ social must be > 4"):
        validate_config(BottlesConfig, {"tune": {"pso": {"social": 1}}})


def test_compare_methods_writes_table_and_plots(features, models, tmp_path):
    section = compare_methods(features, models, CONFIG)
    section.write(tmp_path, True)
    assert len(list(tmp_path.glob("plots/*.png"))) == 3
    table = section.tables["tuned-against-untuned"]
    assert list(table) == ["method", "dimension", "untuned", "tuned"]
    assert table.set_index("method").loc["full", "tuned"] > 0.9


def test_compare_methods_scores_test_rows(features, models):
    index = features["full"].index
    mislabelled_index = index.assign(label=index["label"].where(index["split"] != "test", "other"))
    section = compare_methods({"full": replace(features["full"], index=mislabelled_index)}, models, CONFIG)
    assert not section.tables["tuned-against-untuned"][["tuned", "untuned"]].any(axis=None)
