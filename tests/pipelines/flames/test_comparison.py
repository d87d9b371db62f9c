import time

import numpy as np
import pandas as pd

from fire.features.table import FeatureTable
from fire.models.twin_svc import TwinSVC
from fire.pipelines.flames.comparison import compare_methods
from fire.pipelines.flames.config import CompareConfig

CONFIG = CompareConfig(optimizers=("iafsa", "pso"), runs=2, budget=9)


def make_features(method, separation, classes=("fire", "lamp")):
    labels, files = np.resize(classes, 90), [f"{index}.jpg" for index in range(90)]
    splits = ["train"] * 60 + ["test"] * 30
    index = pd.DataFrame({"file": files, "label": labels, "group": files, "split": splits})
    values = np.random.default_rng(0).normal(size=(90, 3)) + separation * np.eye(3)[pd.factorize(labels)[0]]
    return FeatureTable(index, ["a", "b", "c"], values, {"method": method, "positive": "fire"})


def test_compare_methods_scores_optimizers_and_features():
    section = compare_methods(
        {"full": make_features("full", 8), "paper": make_features("paper", 0)}, CONFIG, 0
    )
    summary = section.tables["optimizers"].set_index("model")
    paper_models = ["GRID-SVM (paper)", "IAFSA-TWSVM (paper)", "PSO-TWSVM (paper)"]
    assert summary.index.tolist() == [*paper_models, "IAFSA-TWSVM (full)"]
    assert section.timings["model"].tolist() == summary.index.tolist()
    assert summary.loc["IAFSA-TWSVM (full)", ["accuracy", "auc"]].min() > 0.95
    assert summary.loc[paper_models, "accuracy"].max() < 0.75
    assert section.tables["runs"]["evaluations"].tolist() == [9] * 8
    assert set(section.figures) == {"convergence", "confusion", "roc"}


def test_compare_methods_is_deterministic():
    features = {"paper": make_features("paper", 1)}
    expected = compare_methods(features, CONFIG, 0).tables
    for name, table in compare_methods(features, CONFIG, 0).tables.items():
        pd.testing.assert_frame_equal(table, expected[name], check_exact=True)


def test_compare_methods_supports_three_classes_without_paper_features():
    section = compare_methods({"full": make_features("full", 8, ("candle", "fire", "lamp"))}, CONFIG, 0)
    assert section.tables["optimizers"][["accuracy", "auc"]].min(axis=None) > 0.9


def test_compare_methods_excludes_compilation_from_timings(monkeypatch):
    solve_folds, compile_seconds, is_compiled = TwinSVC.solve_folds, 0.5, False

    def solve_after_compilation(*args, **kwargs):
        nonlocal is_compiled
        deadline = time.thread_time() + compile_seconds
        while not is_compiled and time.thread_time() < deadline:
            pass  # the timings are CPU time, to which sleeping would not add
        is_compiled = True
        return solve_folds(*args, **kwargs)

    monkeypatch.setattr(TwinSVC, "solve_folds", solve_after_compilation)
    config = CompareConfig(optimizers=("iafsa",), runs=1, budget=3)
    timings = compare_methods({"paper": make_features("paper", 1)}, config, 0).timings
    assert is_compiled
    assert timings["cpu_seconds"].max() < compile_seconds
