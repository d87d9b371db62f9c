"""IAFSA against Optuna's TPE in time, and against TPE, PSO and random search on equal evaluations.

TPE's time is its sampling plus `cross_val_score` for each trial. To keep this benchmark short, the trials
get identical scores from the cached cross-validator, and `cross_val_score` is timed on a sample of them.
"""

import time
from functools import partial
from itertools import product

import numpy as np
import optuna
import pandas as pd
from scipy.stats import wilcoxon
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.preprocessing import scale

from benchmarks.labelled_tables import load_table
from benchmarks.measure import print_result
from fire.evaluation.results import time_call
from fire.models.twin_svc import TwinSVC
from fire.search.cross_validation import create_cross_validator
from fire.search.space import twin_ranges
from fire.search.swarm_search_cv import SwarmSearchCV
from fire.utils.parallel import parallel_map

TABLES = ("sonar", "heart-statlog", "ionosphere", "breast-cancer", "lymphography", "vote")
SEED_COUNT = 10
MAX_ROW_COUNT = 229  # the size of the paper's training set
TRIAL_COUNT, TIMED_TRIAL_COUNT = 200, 8
TIME_FRACTION = 0.45  # IAFSA's fraction of TPE's time: half, minus a margin for timing noise
BASELINES = ("tpe", "pso", "random")


def run_tpe(X: np.ndarray, y: np.ndarray, folds: list, seed: int) -> tuple[float, float]:
    """Return the best score of a TPE search, and its CPU seconds."""
    ranges = twin_ranges(X.shape[1])
    cross_validate = create_cross_validator(TwinSVC(), set(ranges), X, y, folds, None)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    seconds = 0.0
    for trial_index in range(TRIAL_COUNT):
        start = time.thread_time()
        trial = study.ask()
        candidate = {name: trial.suggest_float(name, *bounds, log=True) for name, bounds in ranges.items()}
        seconds += time.thread_time() - start
        study.tell(trial, round(cross_validate(candidate).scores.mean(), 14))
        if trial_index % (TRIAL_COUNT // TIMED_TRIAL_COUNT) == 1:
            start = time.thread_time()
            cross_val_score(TwinSVC(**candidate), X, y, cv=folds)
            seconds += (time.thread_time() - start) * TRIAL_COUNT / TIMED_TRIAL_COUNT
    return study.best_value, seconds


def compare_optimizers(job: tuple[str, int]) -> dict[str, object]:
    name, seed = job
    X, y = load_table(name)
    is_frequent_class = (
        pd.Series(y).groupby(y).transform("size").to_numpy() >= 10
    )  # at least one row per fold
    indices = np.random.default_rng(seed).permutation(np.flatnonzero(is_frequent_class))[:MAX_ROW_COUNT]
    X, y = scale(X[indices]), y[indices]
    folds = list(StratifiedKFold(10, shuffle=True, random_state=seed).split(X, y))
    ranges = twin_ranges(X.shape[1])
    search = partial(SwarmSearchCV, TwinSVC(), ranges, cv=folds, n_jobs=1, random_state=seed, verbose=False)
    result, seconds = {}, {}
    for optimizer in ("pso", "random", "iafsa"):
        fitted_search, seconds[optimizer] = time_call(
            search(optimizer=optimizer, budget=TRIAL_COUNT).fit, X, y
        )
        result[optimizer] = fitted_search.best_score_
    result["tpe"], result["tpe_seconds"] = run_tpe(X, y, folds, seed)
    budget = int(TRIAL_COUNT * TIME_FRACTION * result["tpe_seconds"] / seconds["iafsa"])
    fitted_search, result["long_seconds"] = time_call(search(optimizer="iafsa", budget=budget).fit, X, y)
    return {"table": name, **result, "long_iafsa": fitted_search.best_score_, "long_budget": budget}


def main() -> None:
    results = pd.DataFrame(parallel_map(compare_optimizers, product(TABLES, range(SEED_COUNT))))
    for name, runs in [*results.groupby("table", sort=False), ("all tables", results)]:
        scores = 100 * runs[["iafsa", *BASELINES, "long_iafsa"]].mean()
        time_fraction = runs["long_seconds"].sum() / runs["tpe_seconds"].sum()
        print_result(
            str(name),
            **scores,
            long_budget=round(runs["long_budget"].mean()),
            long_time_fraction=time_fraction,
        )
    for optimizer, baseline in [*product(["iafsa"], BASELINES), ("long_iafsa", "tpe")]:
        difference = (results[optimizer] - results[baseline]).round(10)
        print_result(
            f"{optimizer} against {baseline}",
            percentage_points=100 * difference.mean(),
            won_tied_lost="/".join(
                str(outcome.sum()) for outcome in (difference > 0, difference == 0, difference < 0)
            ),
            wilcoxon_p=float(wilcoxon(difference).pvalue),
        )


if __name__ == "__main__":
    main()
