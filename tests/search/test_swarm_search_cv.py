import pickle

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from sklearn.base import clone
from sklearn.datasets import make_classification, make_regression
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC

from fire.models import KernelELM, TwinSVC, box_qp
from fire.search import SwarmSearchCV, twin_ranges
from fire.search.cross_validation import CachedCrossValidator, create_cross_validator
from fire.utils.errors import InputError

TWIN_RANGES, SVM_RANGES = twin_ranges(6), {"C": (0.1, 100), "gamma": (0.01, 1)}


def make_dataset(n_classes=2):
    """Generate an imbalanced dataset with duplicate samples and a constant feature."""
    weights = [0.25] * (n_classes - 1)
    X, y = make_classification(
        90, 6, n_informative=4, n_classes=n_classes, weights=weights, flip_y=0.1, random_state=0
    )
    X[:8], X[:, -1] = X[8:16], 1
    return scale(X), np.array(["b", "a", "c"])[y]


def compute_refit_scores(search, X, y):
    """Score every candidate in `search.history_` with `cross_val_score`."""
    candidates = search.history_[list(search.ranges)].to_dict("records")
    models = [clone(search.best_estimator_).set_params(**candidate) for candidate in candidates]
    return [cross_val_score(model, X, y, cv=search.cv, scoring=search.scoring).mean() for model in models]


@pytest.mark.parametrize(
    ("estimator", "ranges", "n_classes", "cv", "scoring"),
    [
        (TwinSVC(), TWIN_RANGES, 2, 10, None),
        (TwinSVC(), TWIN_RANGES, 3, 6, "balanced_accuracy"),
        (TwinSVC(), TWIN_RANGES, 2, 3, "roc_auc"),
        (TwinSVC(), TWIN_RANGES, 2, ShuffleSplit(3, train_size=72, test_size=9, random_state=0), "accuracy"),
        (TwinSVC(), TWIN_RANGES | {"ridge": (1e-6, 1)}, 2, 5, None),
        (TwinSVC(landmarks=20), TWIN_RANGES, 3, 5, "f1_macro"),
        (TwinSVC(kernel="poly", degree=2), TWIN_RANGES, 2, 3, None),
        (TwinSVC(kernel="poly", landmarks=20), TWIN_RANGES, 2, 3, None),
        (TwinSVC(kernel="linear"), {"c1": (0.1, 10)}, 2, 3, None),
        (SVC(), SVM_RANGES, 2, 3, "roc_auc"),
        (SVC(class_weight="balanced"), SVM_RANGES, 3, 3, "balanced_accuracy"),
    ],
)
def test_cached_cross_validation_matches_refitting(estimator, ranges, n_classes, cv, scoring):
    X, y = make_dataset(n_classes)
    folds = [(np.arange(80), np.arange(80, 90))]
    validator = create_cross_validator(estimator, set(ranges), X, y, folds, scoring)
    assert isinstance(validator, CachedCrossValidator)
    search = SwarmSearchCV(estimator, ranges, optimizer="random", budget=6, cv=cv, scoring=scoring).fit(X, y)
    np.testing.assert_allclose(search.history_["score"], compute_refit_scores(search, X, y))


def test_plane_cache_preserves_grid_scores():
    X, y = make_dataset()
    search = SwarmSearchCV(TwinSVC(), TWIN_RANGES, optimizer="grid", budget=8, cv=5, n_jobs=1).fit(X, y)
    np.testing.assert_allclose(search.history_["score"], compute_refit_scores(search, X, y))


def test_result_is_independent_of_n_jobs():
    X, y = make_dataset()
    serial_search, parallel_search = (
        SwarmSearchCV(TwinSVC(), TWIN_RANGES, budget=60, cv=5, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3)
    )
    history = serial_search.history_
    pd.testing.assert_frame_equal(history, parallel_search.history_, check_exact=True)
    assert serial_search.best_params_ == parallel_search.best_params_
    assert serial_search.best_score_ == history["score"].max() == history["best_score"].iloc[-1]
    assert history["evaluation"].tolist() == list(range(1, 61))
    unpickled_search = pickle.loads(pickle.dumps(serial_search))
    np.testing.assert_array_equal(unpickled_search.predict(X), parallel_search.predict(X))


def test_dask_result_matches_local_result(monkeypatch):
    search = SwarmSearchCV(TwinSVC(), TWIN_RANGES, budget=12, cv=5)
    expected = search.fit(*make_dataset()).history_
    network_options = {"dashboard_address": None, "host": "127.0.0.1", "protocol": "tcp://"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **network_options) as cluster:
        monkeypatch.setenv("FLAMELAB_DASK", cluster.scheduler_address)
        pd.testing.assert_frame_equal(search.fit(*make_dataset()).history_, expected, check_exact=True)


def test_fold_count_is_reduced_for_small_classes():
    X, y = np.arange(9.0)[:, None], [0] * 4 + [1] * 5
    assert SwarmSearchCV(TwinSVC(), TWIN_RANGES, budget=2).fit(X, y).n_splits_ == 4


def test_search_tunes_integer_parameter_of_pipeline_step():
    X, y = make_dataset()
    pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier())
    name = "kneighborsclassifier__n_neighbors"
    search = SwarmSearchCV(pipeline, {name: (1, 20)}, budget=8, cv=2, n_jobs=1).fit(X, y)
    assert type(search.best_params_[name]) is int
    assert search.predict_proba(X).shape == (90, 2)


@pytest.mark.parametrize("estimator", [TwinSVC(), KernelELM()])
def test_string_default_is_rounded_only_if_declared_integer(estimator):
    search = SwarmSearchCV(estimator, {"landmarks": (5, 20), "sigma": (1, 4)}, budget=2, cv=2, n_jobs=1)
    best_params = search.fit(*make_dataset()).best_params_
    assert type(best_params["landmarks"]) is int
    assert type(best_params["sigma"]) is float


def test_search_tunes_regressor_with_negated_metric():
    X, y = make_regression(40, 3, random_state=0)
    options = {"optimizer": "pso", "budget": 30, "cv": 2, "n_jobs": 1, "scoring": "neg_mean_squared_error"}
    search = SwarmSearchCV(Ridge(), {"alpha": (1, 1000)}, **options).fit(X, y)
    assert search.best_params_["alpha"] < 2
    assert search.score(X, y) < 0


def test_groups_prevent_leakage_between_folds():
    groups = np.tile(np.arange(40), 4)
    X, y = np.random.default_rng(0).normal(size=(40, 6))[groups], groups % 2
    search = SwarmSearchCV(TwinSVC(), TWIN_RANGES, budget=6, cv=4)
    assert search.fit(X, y).best_score_ > 0.95
    assert search.fit(X, y, groups=groups).best_score_ < 0.75


def test_unconverged_candidates_warn_and_are_recorded(monkeypatch):
    monkeypatch.setattr(box_qp, "MAX_ITERATIONS", 1)
    with pytest.warns(ConvergenceWarning) as records:
        search = SwarmSearchCV(TwinSVC(), TWIN_RANGES, budget=6, cv=3).fit(*make_dataset())
    assert any("of 6 candidates" in str(record.message) for record in records)
    assert not search.history_["converged"].all()


def test_failed_candidates_warn_and_are_not_selected():
    ranges = {"n_neighbors": (1, 1000)}
    search = SwarmSearchCV(KNeighborsClassifier(), ranges, optimizer="grid", budget=4, cv=2, n_jobs=1)
    with pytest.warns(FitFailedWarning, match="2 of 4"):
        search.fit(*make_dataset())
    assert search.best_params_["n_neighbors"] <= 10
    assert search.history_["score"].isna().tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ranges": {"sigm": (1, 2)}}, "Did you mean 'sigma'"),
        ({"ranges": {"c1": (0, 2)}}, "log scale"),
        ({"ranges": {"c1": [1, 2, 4]}}, "low, high"),
        ({"ranges": {}}, "`ranges` must"),
        ({"optimizer": "iafas"}, "Did you mean 'iafsa'"),
        ({"budget": 0}, "`budget` must"),
        ({"estimator": TwinSVC(ridge=-1)}, "`ridge` must"),
    ],
)
def test_invalid_parameter_raises(options, message):
    with pytest.raises(InputError, match=message):
        SwarmSearchCV(TwinSVC(), TWIN_RANGES).set_params(**options).fit(*make_dataset())
