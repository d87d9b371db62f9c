"""The paper's comparison: a grid-tuned SVM, and the twin SVM under each optimizer, at equal budgets."""

from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.svm import SVC

from fire.datasets.splits import make_group_folds
from fire.evaluation.metrics import compute_classification_metrics
from fire.evaluation.plots import plot_confusion, plot_curves, plot_roc
from fire.evaluation.results import ReportSection, time_call
from fire.features.table import FeatureTable
from fire.models.twin_svc import TwinSVC
from fire.pipelines.flames.config import CompareConfig
from fire.pipelines.flames.training import fit_preprocessor
from fire.search.space import twin_ranges
from fire.search.swarm_search_cv import SwarmSearchCV
from fire.training.tuning import get_expansion, get_svm_ranges
from fire.utils.parallel import parallel_map
from fire.utils.progress import track_progress

METRICS = ["accuracy", "precision", "recall", "f1", "auc"]


class ComparisonCandidate(NamedTuple):
    """An estimator ("SVM" or "TWSVM"), the optimizer that tunes it, and the method of its features."""

    estimator: str
    optimizer: str
    method: str

    def __str__(self) -> str:
        return f"{self.optimizer.upper()}-{self.estimator} ({self.method})"


class Trial(NamedTuple):
    """One search, and the predictions of its best model on the test split.

    Attributes
    ----------
    row : dict
        The trial's row in the table `runs`.
    best_scores : ndarray of shape (evaluation_count,)
        The best cross-validation score after each evaluation.
    behavior_counts : dict
        How often the optimizer ran each of its behaviors.
    y_pred : ndarray of shape (test_count,)
    margins : ndarray of shape (test_count, class_count)
        Each class's score minus the highest score of the other classes.
    cpu_seconds : float
        The duration of the search.
    """

    row: dict[str, Any]
    best_scores: np.ndarray
    behavior_counts: dict[str, int]
    y_pred: np.ndarray
    margins: np.ndarray
    cpu_seconds: float


def compare_methods(features: Mapping[str, FeatureTable], config: CompareConfig, seed: int) -> ReportSection:
    """Compare all optimizers on the features of one method, and all other methods under IAFSA.

    That method is `config.features`, or the first in `features` if it is absent.
    """
    method = config.features if config.features in features else next(iter(features))
    candidates = [ComparisonCandidate("SVM", "grid", method)]
    candidates += [ComparisonCandidate("TWSVM", name, method) for name in dict.fromkeys(config.optimizers)]
    optimizer_names = list(map(str, candidates))
    candidates += [ComparisonCandidate("TWSVM", "iafsa", name) for name in features if name != method]
    # An untimed search per estimator compiles the solver, or loads it from numba's cache.
    for candidate in candidates[:2]:
        _run_trial(features, config.model_copy(update={"budget": 1}), seed, (candidate, 0))
    jobs = list(product(candidates, range(config.runs)))
    trials: dict[str, list[Trial]] = {}
    with track_progress("Comparing", len(jobs)) as advance:
        for trial in parallel_map(partial(_run_trial, dict(features), config, seed), jobs, threads=True):
            trials.setdefault(trial.row["model"], []).append(trial)
            advance(1)

    runs = pd.DataFrame([trial.row for repeats in trials.values() for trial in repeats])
    runs = runs.astype(dict.fromkeys(METRICS, float))
    best_runs = runs.loc[runs.groupby("model", sort=False)["fitness"].idxmax()].reset_index(drop=True)
    tables = {
        "optimizers": _summarize_runs(runs),
        "best-parameters": best_runs.drop(columns=METRICS),
        "behaviours": _count_behaviors(trials),
        "runs": runs,
    }
    curves = {name: _compute_mean_curve(trials[name]) for name in optimizer_names}
    title = f"Convergence, mean of {config.runs} runs"
    figures = {"convergence": plot_curves(curves, title, "evaluations", "best cross-validation score")}
    best_trials = {name: trials[name][run] for name, run in best_runs[["model", "run"]].to_numpy()}
    timings = pd.DataFrame(
        {"model": name, "cpu_seconds": round(np.mean([trial.cpu_seconds for trial in repeats]), 3)}
        for name, repeats in trials.items()
    )
    return ReportSection(tables, figures | _plot_predictions(best_trials, features[method]), timings)


def _run_trial(
    features: Mapping[str, FeatureTable],
    config: CompareConfig,
    seed: int,
    job: tuple[ComparisonCandidate, int],
) -> Trial:
    """Tune and test one candidate; all candidates get the same folds and landmarks for a given run index."""
    candidate, run_index = job
    seed = (seed + run_index) % 2**32
    training, test = features[candidate.method].select_training(), features[candidate.method].select_test()
    preprocessor = fit_preprocessor(training, 0, seed)
    X = preprocessor.transform(training.values)
    if candidate.estimator == "SVM":
        estimator, ranges = SVC(), get_svm_ranges(X)
    else:
        estimator, ranges = TwinSVC(random_state=seed), twin_ranges(X.shape[1])
    folds = make_group_folds(training.labels, training.groups, config.folds, seed)
    search = SwarmSearchCV(estimator, ranges, optimizer=candidate.optimizer, budget=config.budget, cv=folds)
    search.set_params(n_jobs=1, random_state=seed, verbose=False)
    _, cpu_seconds = time_call(search.fit, X, training.labels)

    scores = get_expansion(search.best_estimator_).compute_scores(preprocessor.transform(test.values))
    second_scores, top_scores = np.sort(scores, axis=1)[:, -2:].T[..., None]
    margins = scores - np.where(scores == top_scores, second_scores, top_scores)
    y_pred, classes = search.classes_[scores.argmax(axis=1)], search.classes_.tolist()
    metrics = compute_classification_metrics(test.labels, y_pred, margins, classes, test.positive)
    row = {
        "model": str(candidate),
        "run": run_index,
        "evaluations": len(search.history_),
        "parameters": ", ".join(f"{name}={value:.4g}" for name, value in search.best_params_.items()),
        "fitness": round(search.best_score_, 6),
        **{name: metrics[name] for name in METRICS},
    }
    return Trial(
        row, search.history_["best_score"].to_numpy(), search.behaviours_, y_pred, margins, cpu_seconds
    )


def _summarize_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """Average `runs` by model, with the standard deviations of the fitness and the test accuracy."""
    by_model = runs.groupby("model", sort=False)
    summary = by_model[["fitness", *METRICS]].mean()
    summary.insert(1, "fitness_std", by_model["fitness"].std())
    summary.insert(3, "accuracy_std", by_model["accuracy"].std())
    return summary.round(4).reset_index()


def _count_behaviors(trials: Mapping[str, list[Trial]]) -> pd.DataFrame:
    rows = [
        (name, behavior, count)
        for name, repeats in trials.items()
        for trial in repeats
        for behavior, count in sorted(trial.behavior_counts.items())
    ]
    counts = pd.DataFrame(rows, columns=["model", "behaviour", "times"])
    return counts.groupby(["model", "behaviour"], sort=False, as_index=False).sum()


def _compute_mean_curve(trials: list[Trial]) -> pd.Series:
    """Average the convergence curves without their first 10%, which would compress the y axis."""
    mean = np.mean([trial.best_scores for trial in trials], axis=0)
    return pd.Series(mean, np.arange(1, len(mean) + 1)).iloc[len(mean) // 10 :]


def _plot_predictions(trials: Mapping[str, Trial], features: FeatureTable) -> dict[str, Figure]:
    """Plot confusion matrices, and ROC curves if the test split has positive and negative rows."""
    y_true, classes = features.select_test().labels, np.unique(features.select_training().labels).tolist()
    predictions = {name: trial.y_pred for name, trial in trials.items()}
    figures = {"confusion": plot_confusion(y_true, predictions, classes)}
    if features.positive and len(set(y_true == features.positive)) == 2:
        scores = {name: trial.margins[:, classes.index(features.positive)] for name, trial in trials.items()}
        figures["roc"] = plot_roc(y_true == features.positive, scores)
    return figures
