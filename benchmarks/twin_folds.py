"""Ten-fold evaluations of the twin SVM across the default ranges, and a full search, against refitting.

The baseline is the standard dual QP on cvxopt. Its time hardly depends on the parameters, so it
is measured on a sample of the candidates.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.stats import qmc
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.labelled_tables import load_table
from benchmarks.measure import print_result
from fire.models.twin_svc import TwinSVC
from fire.search.cross_validation import create_cross_validator
from fire.search.space import SearchSpace, twin_ranges
from fire.search.swarm_search_cv import SwarmSearchCV

FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)
CANDIDATE_COUNT, SAMPLE_COUNT = 32, 8

Candidate = dict[str, float]


def time_candidates(
    evaluate: Callable[[Candidate], float], candidates: list[Candidate]
) -> tuple[float, np.ndarray]:
    """Return the mean CPU milliseconds of `evaluate` on `candidates`, and their scores."""
    evaluate({"c1": 1.0, "c2": 1.0, "sigma": 1.0})
    start = time.process_time()
    scores = np.array([evaluate(candidate) for candidate in candidates])
    return (time.process_time() - start) / len(candidates) * 1000, scores


def score_cvxopt(X: np.ndarray, y: np.ndarray, candidate: Candidate) -> float:
    model = TwinSVC(landmarks=None, solver="cvxopt").set_params(**candidate)
    return cross_val_score(model, X, y, cv=FOLDS).mean()


def score_svc(X: np.ndarray, y: np.ndarray, candidate: Candidate) -> float:
    model = SVC(C=candidate["c1"], gamma=0.5 / candidate["sigma"] ** 2)
    return cross_val_score(model, X, y, cv=FOLDS).mean()


def benchmark_evaluations(X: np.ndarray, y: np.ndarray, kernels: dict[str, str | None]) -> None:
    space = SearchSpace(twin_ranges(X.shape[1]), TwinSVC())
    candidates = [space.decode_point(point) for point in qmc.Sobol(3, rng=0).random(CANDIDATE_COUNT)]
    is_wide_kernel = [candidate["sigma"] >= X.shape[1] ** 0.5 / 2 for candidate in candidates]
    cvxopt_time, reference = time_candidates(partial(score_cvxopt, X, y), candidates[:SAMPLE_COUNT])
    svc_ms, _ = time_candidates(partial(score_svc, X, y), candidates)
    print_result(
        f"{len(X)} rows, refitting", cvxopt_ms=cvxopt_time, svc_ms=svc_ms, sample_accuracy=reference.mean()
    )
    for name, landmarks in kernels.items():
        folds = list(FOLDS.split(X, y))
        cross_validate = create_cross_validator(
            TwinSVC(landmarks=landmarks), set(space.names), X, y, folds, None
        )
        cached_ms, scores = time_candidates(
            lambda candidate, cross_validate=cross_validate: cross_validate(candidate).scores.mean(),
            candidates,
        )
        print_result(
            f"{len(X)} rows, {name}",
            ms=cached_ms,
            speedup_cvxopt=cvxopt_time / cached_ms,
            speedup_svc=svc_ms / cached_ms,
            sample_accuracy=scores[:SAMPLE_COUNT].mean(),
            mean_accuracy=scores.mean(),
            wide_kernel_accuracy=scores[is_wide_kernel].mean(),
            best_accuracy=scores.max(),
        )


def benchmark_search(X: np.ndarray, y: np.ndarray) -> None:
    """Time one IAFSA search; the wall-clock time is valid only on two idle cores."""
    ranges = twin_ranges(X.shape[1])
    search = SwarmSearchCV(TwinSVC(landmarks=None), ranges, cv=FOLDS, n_jobs=2, verbose=False)
    start, cpu_start = time.perf_counter(), time.process_time()
    history = search.fit(X, y).history_
    wall_seconds, cpu_time = time.perf_counter() - start, time.process_time() - cpu_start
    sample = history[list(ranges)].sample(4 * SAMPLE_COUNT, random_state=0).to_dict("records")
    cvxopt_time = time_candidates(partial(score_cvxopt, X, y), sample)[0] / 1000 * len(history)
    print_result(
        f"IAFSA search, {len(history)} evaluations, two cores",
        wall_seconds=wall_seconds,
        cpu_seconds=cpu_time,
        cvxopt_seconds=cvxopt_time,
        speedup_cvxopt=cvxopt_time / wall_seconds,
    )


def main() -> None:
    X, y = load_table("australian")
    indices = np.random.default_rng(0).permutation(len(X))[:229]
    with threadpool_limits(1):
        benchmark_evaluations(scale(X[indices]), y[indices], {"exact": None})
        benchmark_evaluations(scale(X), y, {"exact": None, "reduced": "auto"})
        benchmark_search(scale(X[indices]), y[indices])


if __name__ == "__main__":
    main()
