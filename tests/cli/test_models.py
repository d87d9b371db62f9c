"""The commands `train`, `predict` and `evaluate`."""

import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fire
from fire.pipelines.registry import get_pipeline
from tests.support.workspace import DEFAULT_PIPELINES

QUICK_TRAINING = ("--method", "paper", "--set", "tune.budget=5")


@pytest.fixture
def dataset_directory(get_demo_dataset, tmp_path):
    return shutil.copytree(get_demo_dataset("flames"), tmp_path / "dataset")


def parse_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize("pipeline", ["flames", "clips", "bottles", "shapes"])
def test_evaluate_matches_predict_and_reports_training_overlap(
    run_cli, get_model_file, get_demo_dataset, pipeline
):
    model, data = get_model_file(pipeline), get_demo_dataset(pipeline)
    code, stdout, _ = run_cli("predict", model, data)
    assert code == 0
    dataset = get_pipeline(pipeline).load_dataset(data)
    labels = dict(zip(map(str, dataset.get_paths()), dataset.manifest["label"], strict=True))
    accuracy = np.mean([labels[row["file"]] == row["label"] for row in parse_rows(stdout)])

    code, stdout, stderr = run_cli("evaluate", model, data, "--json")
    metrics = json.loads(stdout)
    assert metrics["accuracy"] == pytest.approx(accuracy, abs=1e-6)
    assert {"balanced_accuracy", "f1", "auc"} <= set(metrics)
    assert metrics["overlaps_training"]
    assert "trained on some of these files" in stderr


def test_predict_writes_masks_at_input_size(run_cli, get_model_file, dataset_directory, tmp_path):
    code, stdout, _ = run_cli(
        "predict", get_model_file("masks"), dataset_directory, "--masks", tmp_path / "masks"
    )
    assert code == 0
    assert len(parse_rows(stdout)) == 24
    with (
        Image.open(tmp_path / "masks/fire/0000.png") as mask,
        Image.open(dataset_directory / "fire/0000.jpg") as image,
    ):
        assert mask.size == image.size


@pytest.mark.parametrize("pipeline", DEFAULT_PIPELINES)
def test_predict_imports_no_scikit_learn(get_model_file, get_demo_dataset, pipeline):
    file = get_pipeline(pipeline).load_dataset(get_demo_dataset(pipeline)).get_paths()[0]
    script = "import sys, fire; assert fire.predict(*sys.argv[1:])[0]['label']; print(*sys.modules)"
    modules = subprocess.check_output(
        [sys.executable, "-c", script, get_model_file(pipeline), file], text=True
    )
    assert "sklearn" not in modules.split()


def test_train_requires_positive_class_and_is_deterministic(run_cli, dataset_directory, tmp_path):
    (dataset_directory / "fire").rename(dataset_directory / "zündung")
    code, _, stderr = run_cli("train", "flames", dataset_directory, "--out", tmp_path / "a", *QUICK_TRAINING)
    assert code == 1
    assert "--positive" in stderr
    assert not (tmp_path / "a").exists()
    for name in "ab":
        assert (
            run_cli(
                "train",
                "flames",
                dataset_directory,
                "--out",
                tmp_path / name,
                "--positive",
                "Zündung",
                *QUICK_TRAINING,
            )[0]
            == 0
        )
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    rows = pd.DataFrame(fire.predict(tmp_path / "a", dataset_directory))
    assert ((rows["score"] > 0.5) == (rows["label"] == "zündung")).all()


def test_target_recall_sets_threshold(run_cli, dataset_directory, tmp_path):
    for name, recall in (("low", 0.2), ("high", 1)):
        run_cli(
            "train",
            "flames",
            dataset_directory,
            "--out",
            tmp_path / name,
            "--recall",
            recall,
            *QUICK_TRAINING,
        )
    low_recall_threshold, high_recall_threshold = (
        fire.load_model(tmp_path / name).classifier.threshold for name in ("low", "high")
    )
    assert 0 < high_recall_threshold < low_recall_threshold < 1


@pytest.mark.parametrize(
    ("file_counts", "message"),
    [((0, 0), "contains no files"), ((9, 0), "only the class 'fire'"), ((9, 2), "'interference' has 2")],
)
def test_train_rejects_insufficient_data(run_cli, dataset_directory, tmp_path, file_counts, message):
    for label, count in zip(("fire", "interference"), file_counts, strict=True):
        for file in sorted((dataset_directory / label).iterdir())[count:]:
            file.unlink()
    code, stdout, stderr = run_cli("train", "flames", dataset_directory, "--out", tmp_path / "model")
    assert code == 1
    assert stdout == ""
    assert not (tmp_path / "model").exists()
    assert message in stderr


def test_train_lists_skipped_files(run_cli, dataset_directory, tmp_path):
    (dataset_directory / "fire/broken.jpg").write_text("not an image")
    code, stdout, _ = run_cli(
        "train",
        "flames",
        dataset_directory,
        "--out",
        tmp_path / "model",
        "--skip-unreadable",
        *QUICK_TRAINING,
    )
    assert code == 0
    assert "Skipped fire/broken.jpg" in stdout


def test_predict_continues_after_errors_and_exits_nonzero(
    run_cli, get_model_file, dataset_directory, tmp_path
):
    (dataset_directory / "truncated.jpg").write_bytes(
        (dataset_directory / "fire/0000.jpg").read_bytes()[:1500]
    )
    Image.new("RGB", (64, 48)).save(dataset_directory / "black.png")
    code, stdout, _ = run_cli(
        "predict",
        get_model_file("flames"),
        dataset_directory,
        "missing.jpg",
        "--out",
        tmp_path / "rows.parquet",
    )
    rows = pd.read_parquet(tmp_path / "rows.parquet")
    assert code == 1
    assert stdout == ""
    assert len(rows) == 27
    assert (rows["label"].isna() == rows["error"].notna()).all()
    assert [file.rpartition("/")[2] for file in rows.dropna(subset="error")["file"]] == [
        "black.png",
        "truncated.jpg",
        "missing.jpg",
    ]


def test_csv_escapes_formula_filenames(run_cli, get_model_file, dataset_directory, monkeypatch):
    monkeypatch.chdir(dataset_directory)
    shutil.copy("fire/0000.jpg", "=SUM(1,2).jpg")
    assert (
        parse_rows(run_cli("predict", get_model_file("flames"), "=SUM(1,2).jpg")[1])[0]["file"]
        == "'=SUM(1,2).jpg"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("train", "flame", "DATA", "--out", "m"), "Did you mean 'flames'"),
        (("train", "shapes", "DATA", "--out", "m", "--method", "deep"), "'paper' or 'full'"),
        (("train", "flames", "DATA", "--out", "m", "--set", "tune.budgte=1"), "Did you mean 'budget'"),
        (("train", "flames", "DATA", "--out", "DATA"), "is a directory"),
        (("predict", "MODEL", "DATA", "--out", "rows.txt"), ".csv or .parquet"),
        (("predict", "MODEL", "DATA", "--masks", "masks"), "requires a segmentation model"),
        (("predict", "DATA", "MODEL"), "no such model file"),
    ],
)
def test_usage_error_message(run_cli, get_model_file, dataset_directory, monkeypatch, arguments, message):
    monkeypatch.chdir(dataset_directory.parent)
    code, stdout, stderr = run_cli(
        *(
            {"MODEL": get_model_file("flames"), "DATA": dataset_directory}.get(argument, argument)
            for argument in arguments
        )
    )
    assert code == 1
    assert stdout == ""
    assert message in stderr
    assert list(dataset_directory.parent.iterdir()) == [dataset_directory]
