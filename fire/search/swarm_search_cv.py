"""Hyperparameter search for any scikit-learn estimator with a swarm optimizer."""

import warnings
from contextlib import nullcontext
from dataclasses import replace
from numbers import Integral
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.utils import Tags, assert_all_finite, check_random_state, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from fire.models.validation import check_choice, check_integer
from fire.search.base import Optimizer, SearchState, maximise
from fire.search.baselines import FOA, GA, GSO, PSO, GridSearch, RandomSearch
from fire.search.cross_validation import CrossValidationResult, CrossValidator, Folds, create_cross_validator
from fire.search.fish_swarm import AFSA, IAFSA
from fire.search.space import Ranges, SearchSpace
from fire.utils.errors import InputError
from fire.utils.parallel import open_executor
from fire.utils.progress import track_progress

MAX_BUDGET = 1_000_000
OPTIMIZERS: dict[str, type[Optimizer]] = {
    "iafsa": IAFSA,
    "afsa": AFSA,
    "pso": PSO,
    "ga": GA,
    "foa": FOA,
    "gso": GSO,
    "grid": GridSearch,
    "random": RandomSearch,
}


def resolve_optimizer(optimizer: str | Optimizer) -> Optimizer:
    """Return `optimizer` if it is an instance, or else the default instance for that key of `OPTIMIZERS`."""
    if isinstance(optimizer, Optimizer):
        return optimizer
    check_choice("optimizer", optimizer, OPTIMIZERS)
    return OPTIMIZERS[optimizer]()


def _delegate_method(name: str) -> Any:
    """Create a method that calls method `name` of `best_estimator_`, and exists only if that one does."""

    def call_method(self: Any, X: Any) -> Any:
        check_is_fitted(self, "best_estimator_")
        return getattr(self.best_estimator_, name)(X)

    def has_method(self: Any) -> bool:
        return hasattr(getattr(self, "best_estimator_", self.estimator), name)

    call_method.__name__ = name
    return available_if(has_method)(call_method)


class SwarmSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Maximize the cross-validated score over parameter ranges, then refit with the best parameters.

    Parameters
    ----------
    estimator : estimator
        Any scikit-learn estimator. `TwinSVC` and RBF `SVC` reuse computations across candidates.
    ranges : mapping of str to (float, float)
        Bounds (low, high) of each parameter, searched on a log scale.
    optimizer : str or Optimizer, default="iafsa"
        "iafsa", "afsa", "pso", "ga", "foa", "gso", "grid", "random", or an instance such as `IAFSA(fish=20)`.
    budget : int, default=1000
        Maximum number of cross-validated candidates.
    cv : int, splitter or list of (train, test) indices, default=10
        An integer gives stratified folds for a classifier, and group folds if `fit` receives `groups`. It
        is reduced if every class has fewer samples than folds.
    n_jobs : int, optional
        Number of workers, which does not affect the result. None uses all cores, or the Dask cluster at
        FLAMELAB_DASK.
    random_state : int, Generator, RandomState or None, default=0
        Seed of the optimizer.
    scoring : str or callable, optional
        Metric name or scorer. None uses `estimator.score`.
    verbose : bool, default=True
        Whether a long search reports progress on stderr.

    Attributes
    ----------
    best_params_, best_score_, best_index_
        Parameters, score and index of the best evaluation. The score is a maximum over many candidates and
        is biased upward; measure accuracy on held-out samples.
    best_estimator_ : estimator
        Estimator refitted on all samples with `best_params_`.
    history_ : DataFrame
        One row per evaluation: `evaluation` (from 1), the parameters, `score`, `score_std` over the folds,
        the cumulative `best_score`, and `converged`.
    behaviours_ : dict of str to int
        Number of times that the optimizer applied each behavior.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from fire.models import TwinSVC
    >>> X, y = make_moons(60, noise=0.1, random_state=0)
    >>> SwarmSearchCV(TwinSVC(), {"sigma": (0.1, 10)}, budget=20, cv=3).fit(X, y).best_score_
    1.0
    """

    best_estimator_: Any
    best_params_: dict[str, float]
    best_score_: float
    behaviours_: dict[str, int]
    history_: pd.DataFrame
    scorer_: Any

    def __init__(
        self,
        estimator: Any,
        ranges: Ranges,
        *,
        optimizer: str | Optimizer = "iafsa",
        budget: int = 1000,
        cv: Any = 10,
        n_jobs: int | None = None,
        random_state: Any = 0,
        scoring: Any = None,
        verbose: bool = True,
    ) -> None:
        self.estimator = estimator
        self.ranges = ranges
        self.optimizer = optimizer
        self.budget = budget
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.scoring = scoring
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Run the search and refit the best estimator.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training samples.
        y : array-like of shape (n_samples,), optional
            Targets.
        groups : array-like of shape (n_samples,), optional
            Group labels for the splitter.

        Returns
        -------
        self
        """
        optimizer, space = resolve_optimizer(self.optimizer), SearchSpace(self.ranges, self.estimator)
        check_integer("budget", self.budget, high=MAX_BUDGET)
        if y is None and get_tags(self.estimator).target_tags.required:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        self.scorer_ = check_scoring(self.estimator, self.scoring)
        X, y, groups = indexable(X, y, groups)
        if y is not None:
            assert_all_finite(y if issparse(y) else np.asarray(y), input_name="y")
        folds = self._make_folds(X, y, groups)
        with threadpool_limits(1):
            validator = create_cross_validator(self.estimator, set(space.names), X, y, folds, self.scoring)
            state, results = self._run_search(validator, space, optimizer)
            self.best_index_ = state.find_best_index()
            self.best_params_ = space.decode_point(state.points[self.best_index_])
            self.best_estimator_ = clone(validator.estimator).set_params(**self.best_params_).fit(X, y)
        self.best_score_, self.n_splits_ = float(state.scores[self.best_index_]), len(folds)
        self.history_, self.behaviours_ = _build_history(state, space, results), dict(state.behavior_counts)
        _warn_on_failures(results)
        return self

    predict = _delegate_method("predict")
    predict_proba = _delegate_method("predict_proba")
    predict_log_proba = _delegate_method("predict_log_proba")
    decision_function = _delegate_method("decision_function")
    transform = _delegate_method("transform")

    def score(self, X: Any, y: Any = None) -> float:
        """Return the `scoring` metric of `best_estimator_` on `X` and `y`."""
        check_is_fitted(self, "best_estimator_")
        return self.scorer_(self.best_estimator_, X, y)

    classes_ = property(attrgetter("best_estimator_.classes_"))
    n_features_in_ = property(attrgetter("best_estimator_.n_features_in_"))
    feature_names_in_ = property(attrgetter("best_estimator_.feature_names_in_"))

    def __sklearn_tags__(self) -> Tags:
        return replace(get_tags(self.estimator), array_api_support=False, requires_fit=True)

    def _make_folds(self, X: Any, y: Any, groups: Any) -> Folds:
        stratify, cv = is_classifier(self.estimator), self.cv
        if stratify and isinstance(cv, Integral) and type_of_target(y) in ("binary", "multiclass"):
            class_counts = np.unique(np.asarray(y), return_counts=True)[1]
            if len(class_counts) and class_counts.max() < int(cv):  # StratifiedKFold would raise
                cv = max(2, class_counts.min())
        if groups is not None and isinstance(cv, Integral):
            splitter = (StratifiedGroupKFold if stratify else GroupKFold)(cv)
        else:
            splitter = check_cv(cv, y, classifier=stratify)
        folds = [(np.asarray(train), np.asarray(test)) for train, test in splitter.split(X, y, groups)]
        if not folds:
            raise InputError("`cv` yielded no folds. Pass a list instead of an exhausted generator.")
        return folds

    def _run_search(
        self, validator: CrossValidator, space: SearchSpace, optimizer: Optimizer
    ) -> tuple[SearchState, list[CrossValidationResult]]:
        seed = self.random_state
        if not isinstance(seed, Integral | np.random.Generator):
            seed = check_random_state(seed).randint(2**31)
        cache: dict[tuple[float, ...], CrossValidationResult] = {}
        results: list[CrossValidationResult] = []

        def score_points(points: np.ndarray) -> list[float]:
            candidates = [space.decode_point(point) for point in points]
            keys = [tuple(candidate.values()) for candidate in candidates]
            pending = {key: candidates[index] for index, key in enumerate(keys) if key not in cache}
            for key, result in zip(pending, evaluate_candidates(list(pending.values())), strict=True):
                cache[key] = result
                advance(1)
            advance(len(keys) - len(pending))
            results.extend(cache[key] for key in keys)
            if (error := results[0].error) and all(result.error for result in results):
                raise error  # every candidate failed, so the data or a fixed parameter is invalid
            # Round so that equal error counts tie regardless of their distribution over the folds.
            return [round(float(cache[key].scores.mean()), 14) for key in keys]

        title = f"Tuning {type(self.estimator).__name__}"
        with (
            open_executor(validator, self.n_jobs, threads=validator.releases_gil) as evaluate_candidates,
            track_progress(title, self.budget)
            if self.verbose
            else nullcontext(lambda steps: None) as advance,
        ):
            state = maximise(score_points, len(space.names), optimizer, self.budget, seed)
        if not np.isfinite(state.scores).any():
            raise InputError(f"All candidates scored NaN with scoring={self.scoring!r}; reduce `cv`.")
        return state, results


def _build_history(
    state: SearchState, space: SearchSpace, results: list[CrossValidationResult]
) -> pd.DataFrame:
    history = pd.DataFrame([space.decode_point(point) for point in state.points])
    history.insert(0, "evaluation", np.arange(1, state.n_evaluations + 1))
    return history.assign(
        score=np.where(np.isneginf(state.scores), np.nan, state.scores),
        score_std=np.std([result.scores for result in results], axis=1).round(14),
        best_score=np.maximum.accumulate(state.scores),
        converged=[result.converged for result in results],
    )


def _warn_on_failures(results: list[CrossValidationResult]) -> None:
    if errors := [result.error for result in results if result.error]:
        message = f"{len(errors)} of {len(results)} candidates failed to fit. First error: {errors[0]}"
        warnings.warn(message, FitFailedWarning, stacklevel=3)
    if n_unconverged := sum(not result.converged for result in results):
        message = f"{n_unconverged} of {len(results)} candidates did not converge; see `history_`."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
