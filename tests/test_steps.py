import shutil

import numpy as np
import pytest
from PIL import Image

from fire.features.table import FeatureTable
from fire.io.images import read_image
from fire.pipelines.flames.config import FlamesConfig
from fire.pipelines.registry import get_pipeline
from fire.steps import DatasetOptions, evaluate_model, extract_features, prepare_dataset, train_model
from fire.utils.errors import InputError

PIPELINE = get_pipeline("flames")
CONFIG = FlamesConfig(methods=("paper",), tune={"budget": 3})


@pytest.fixture
def directory(get_demo_dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("FLAMELAB_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(get_demo_dataset("flames"), tmp_path / "dataset")


def run_feature_steps(directory, config=CONFIG, **keywords):
    options = DatasetOptions(**keywords)
    dataset = prepare_dataset(PIPELINE, PIPELINE.load_dataset(directory), config, options)
    dataset, tables = extract_features(PIPELINE, dataset, config, options)
    return dataset, tables["paper"]


def test_incremental_extraction_matches_cold_cache(directory, tmp_path, caplog, monkeypatch):
    caplog.set_level("INFO", "fire")
    run_feature_steps(directory)
    for name in ("0000.jpg", "0002.jpg"):
        with Image.open(directory / "fire" / name) as image:
            image.rotate(90).save(directory / "fire" / f"rotated-{name}")
    (directory / "fire/0004.jpg").rename(directory / "fire/renamed.jpg")
    _, incremental = run_feature_steps(directory)
    assert "Features (paper): 2 computed, 24 from the cache" in caplog.text

    run_feature_steps(directory, FlamesConfig(methods=("paper",), features={"grey_levels": 8}))
    assert "Features (paper): 26 computed" in caplog.text
    monkeypatch.setenv("FLAMELAB_CACHE", str(tmp_path / "empty"))
    np.testing.assert_array_equal(run_feature_steps(directory)[1].values, incremental.values)


@pytest.mark.parametrize("seed", range(4))
def test_duplicates_get_same_group_and_split(directory, seed):
    shutil.copy(directory / "fire/0000.jpg", directory / "fire/copy.jpg")
    with Image.open(directory / "fire/0000.jpg") as image:
        image.resize((image.width * 2, image.height * 2)).save(directory / "fire/large.jpg", quality=70)
    manifest = run_feature_steps(directory, test_size=0.5, seed=seed)[0].manifest.set_index("file")
    duplicates = manifest.loc[["fire/0000.jpg", "fire/copy.jpg", "fire/large.jpg"]]
    assert duplicates["group"].nunique() == 1
    assert duplicates["split"].nunique() == 1
    assert manifest["group"].nunique() == 24


def test_predefined_split_excludes_leaked_files_from_training(directory, tmp_path):
    shutil.copytree(directory, tmp_path / "split/train")
    for name in ("fire/0000.jpg", "interference/0001.jpg"):
        (tmp_path / "split/test" / name).parent.mkdir(parents=True)
        shutil.copy(directory / name, tmp_path / "split/test" / name)
    dataset, features = run_feature_steps(tmp_path / "split", test_size=0.3)
    assert dataset.manifest["split"].value_counts().to_dict() == {"train": 22, "test": 2, "unused": 2}
    assert len(features.select_training().values) == 22


def test_unreadable_files_are_all_reported_or_skipped(directory):
    content = (directory / "fire/0000.jpg").read_bytes()
    (directory / "fire/truncated.jpg").write_bytes(content[: len(content) // 2])
    (directory / "interference/empty.png").touch()
    with pytest.raises(InputError, match=r"(?s)truncated\.jpg.*empty\.png"):
        run_feature_steps(directory)
    _, features = run_feature_steps(directory, skip_unreadable=True)
    assert features.metadata["skipped_files"] == ["fire/truncated.jpg", "interference/empty.png"]
    assert len(features.values) == 24


def test_extracted_features_survive_parquet_round_trip(directory, tmp_path):
    _, expected = run_feature_steps(directory)
    expected.write(tmp_path / "features.parquet")
    actual = FeatureTable.read(tmp_path / "features.parquet")
    assert actual.metadata == expected.metadata
    assert actual.feature_names == expected.feature_names
    assert actual.index.to_dict() == expected.index.to_dict()
    np.testing.assert_array_equal(actual.values, expected.values)


def test_training_ignores_test_split_and_evaluation_uses_only_it(directory):
    dataset, features = run_feature_steps(directory, test_size=0.25)
    is_test = (features.index["split"] == "test").to_numpy()
    model = train_model(PIPELINE, features, CONFIG, seed=3).model
    expected = evaluate_model(PIPELINE, model, dataset, features, CONFIG).tables["predictions"]
    assert model.about["seed"] == 3
    assert expected["file"].tolist() == features.index["file"][is_test].tolist()

    perturbed = features.select(np.arange(len(is_test)))
    perturbed.values[is_test] += 100
    model = train_model(PIPELINE, perturbed, CONFIG, seed=3).model
    assert evaluate_model(PIPELINE, model, dataset, features, CONFIG).tables["predictions"].equals(expected)


@pytest.mark.parametrize("name", ["flames", "bottles", "shapes"])
def test_features_are_independent_of_memory_alignment(get_demo_dataset, name):
    pipeline = get_pipeline(name)
    extractor = pipeline.create_extractor("full", pipeline.config_class())
    allocations = []  # kept alive, to shift the addresses of the extractor's temporary arrays
    for path in sorted(get_demo_dataset(name).glob("*/*.*"))[::4]:
        image = read_image(path)
        (expected,) = extractor.extract_batch([image])
        buffer = np.empty(image.size + 128, np.uint8)
        for offset in (1, 8, 16, 32):
            allocations.append(np.empty(9000 + 2 * len(allocations)))
            start = -buffer.ctypes.data % 64 + offset
            shifted_image = buffer[start : start + image.size].reshape(image.shape)
            shifted_image[:] = image
            np.testing.assert_array_equal(extractor.extract_batch([shifted_image])[0], expected)
