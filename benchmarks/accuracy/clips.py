"""Window and alarm metrics on the real clips, by grouped cross-validation of the whole pipeline."""

import numpy as np
import pandas as pd

from benchmarks.accuracy.cross_validation import extract_features, fit_model
from benchmarks.measure import get_data_directory, print_result
from fire.datasets.splits import make_group_folds
from fire.features.table import FeatureTable
from fire.pipelines.clips.config import ClipsConfig
from fire.pipelines.clips.smoothing import aggregate_windows

FOLD_COUNT = 10
SEEDS = range(3)
MAX_ALARM_LATENCY = 3  # seconds


def extract_clip_features(method: str) -> FeatureTable:
    return extract_features("clips", get_data_directory() / "clips", method)


def cross_validate_windows(
    features: FeatureTable, seed: int, config: ClipsConfig | None = None
) -> pd.DataFrame:
    """Return `features.index` with out-of-fold scores; discretization, reduct and search are per fold."""
    scores = np.empty(len(features.values))
    for train_indices, test_indices in make_group_folds(features.labels, features.groups, FOLD_COUNT, seed):
        classifier = fit_model(features.select(train_indices), seed, config).classifier
        probabilities = classifier.predict_proba(features.values[test_indices])
        scores[test_indices] = probabilities[:, classifier.positive_index]
    return features.index.assign(score=scores)


def count_alarms(windows: pd.DataFrame) -> int:
    """Count the files whose `windows` raise an alarm."""
    return sum(
        aggregate_windows(clip["start"].to_numpy(), np.c_[clip["score"], 1 - clip["score"]], 0)[0] >= 0.5
        for _, clip in windows.groupby("file")
    )


def compute_metrics(windows: pd.DataFrame) -> dict[str, float]:
    is_fire = windows["label"] == "fire"
    return {
        "balanced_accuracy": ((windows["score"] >= 0.5) == is_fire).groupby(is_fire).mean().mean(),
        "early_alarms": count_alarms(windows[is_fire & (windows["start"] < MAX_ALARM_LATENCY)]),
        "false_alarms": count_alarms(windows[~is_fire]),
    }


def print_metrics(title: str, features: FeatureTable, config: ClipsConfig | None = None) -> None:
    runs = [cross_validate_windows(features, seed, config) for seed in SEEDS]
    table = pd.DataFrame(map(compute_metrics, runs))
    print_result(title, **{key: "/".join(f"{value:.3g}" for value in table[key]) for key in table})
    windows = pd.concat(runs)
    error_rates = ((windows["score"] >= 0.5) != (windows["label"] == "fire")).groupby(windows["file"]).mean()
    print_result(
        "  mean",
        balanced_accuracy=table["balanced_accuracy"].mean(),
        high_error_files=list(error_rates.index[error_rates > 0.4]),
    )


def main() -> None:
    paper, full = map(extract_clip_features, ("paper", "full"))
    print_result("clips", **full.index.groupby("label")["file"].nunique(), windows=len(full.values))
    print_metrics("paper, continuous reduct", paper)
    print_metrics("paper, discretized reduct", paper, ClipsConfig(tune={"discretised": True}))
    print_metrics("full", full)


if __name__ == "__main__":
    main()
