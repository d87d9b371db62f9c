"""Tune a twin SVM on a table, and evaluate it on a test split."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from fire.datasets.splits import make_group_folds, make_test_mask, sample_stratified
from fire.evaluation.metrics import compute_confidence_interval
from fire.models.twin_svc import TwinSVC
from fire.search.space import twin_ranges
from fire.search.swarm_search_cv import SwarmSearchCV
from fire.tabular.examples import drop_identifiers, group_repeated_rows, read_examples
from fire.training.config import SearchConfig
from fire.utils.errors import InputError, format_list

logger = logging.getLogger(__name__)

TEST_SIZE = 0.3
MAX_SEARCH_ROWS = 2000  # the search uses a stratified sample; the final fit uses all training rows
MAX_CATEGORIES = 30  # per text column; infrequent categories are merged
MIN_CLASS_ROWS = 3
MAX_CLASSES = 100
MAX_ROWS = 500_000
MAX_ENCODED_CELLS = 100_000_000
MAX_MAGNITUDE = 1e100  # so that a variance cannot overflow


def tune_table(
    path: Path,
    label: str,
    config: SearchConfig,
    ignore: Sequence[str] = (),
    seed: int = 0,
    *,
    keep: Sequence[str] = (),
) -> dict[str, Any]:
    """Tune a twin SVM on 70% of the table in `path`, and test it on the rest.

    Duplicate rows stay on one side of every split.

    Parameters
    ----------
    path : Path
    label : str
        The name of the label column.
    config : SearchConfig
    ignore : sequence of str
        Columns to exclude.
    seed : int, default 0
    keep : sequence of str
        Columns to use even if they are detected as identifiers.

    Returns
    -------
    dict
        JSON-serializable. `search_score` is the maximum of many scores, so it is biased upward;
        `cv_accuracy` scores `best_params` on new folds, and `test_accuracy` on the test split.
    """
    table, labels = read_examples(path, label, ignore)
    table, identifier_columns = drop_identifiers(table, path, keep)
    _check_limits(path, table, labels)
    y, groups = pd.factorize(labels)[0], group_repeated_rows(table)
    is_test = make_test_mask(y, groups, TEST_SIZE, seed)
    if not is_test.any():
        raise InputError(f"{path}: the test split is empty, because each class has only one distinct row.")
    encoder = _create_encoder(table)
    X_train, y_train = encoder.fit_transform(table[~is_test]), y[~is_test]
    if not np.ptp(X_train, axis=0).any():
        raise InputError(f"{path}: no usable features; each column is constant, or text that never repeats.")

    indices = sample_stratified(y_train, MAX_SEARCH_ROWS, seed)
    if len(indices) < len(y_train):
        logger.info("Searching on %d of the %d training rows.", len(indices), len(y_train))
    X_search, y_search, search_groups = X_train[indices], y_train[indices], groups[~is_test][indices]
    folds, new_folds = (make_group_folds(y_search, search_groups, config.folds, seed + i) for i in (0, 1))
    estimator, ranges = TwinSVC(random_state=seed), twin_ranges(float(X_train.var(axis=0).sum()))
    search = SwarmSearchCV(
        estimator, ranges, optimizer=config.optimizer, budget=config.budget, cv=folds, random_state=seed
    ).fit(X_search, y_search)

    with threadpool_limits(1):
        cv_scores = cross_val_score(search.best_estimator_, X_search, y_search, cv=new_folds)
        estimator.set_params(**search.best_params_).fit(X_train, y_train)
        is_correct = estimator.predict(encoder.transform(table[is_test])) == y[is_test]
    return {
        "best_params": search.best_params_,
        "cv_accuracy": round(float(cv_scores.mean()), 6),
        "test_accuracy": round(float(is_correct.mean()), 6),
        "test_interval": list(compute_confidence_interval(is_correct, groups[is_test])),
        "majority_accuracy": round(float(np.mean(y[is_test] == np.bincount(y_train).argmax())), 6),
        "search_score": round(search.best_score_, 6),
        "evaluations": len(search.history_),
        "training_rows": len(y_train),
        "test_rows": len(is_correct),
        "repeated_rows": int(len(groups) - groups.max() - 1),
        "identifier_columns": identifier_columns,
    }


def _create_encoder(table: pd.DataFrame) -> ColumnTransformer:
    """Impute and standardize numbers; one-hot encode text, unscaled so that rare categories weigh little."""
    is_numeric = table.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(bool)
    scaler = make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler())
    indicator = MissingIndicator(error_on_new=False)
    one_hot = OneHotEncoder(
        handle_unknown="infrequent_if_exist",
        min_frequency=2,
        max_categories=MAX_CATEGORIES,
        sparse_output=False,
    )
    return make_column_transformer((scaler, is_numeric), (indicator, is_numeric), (one_hot, ~is_numeric))


def _check_limits(path: Path, table: pd.DataFrame, labels: np.ndarray) -> None:
    class_sizes = pd.Series(labels).value_counts()
    if len(table) > MAX_ROWS:
        raise InputError(f"{path} has {len(table):,} rows; the limit is {MAX_ROWS:,}. Subsample it.")
    if len(class_sizes) > MAX_CLASSES:
        raise InputError(f"{path}: --label has {len(class_sizes):,} classes; the limit is {MAX_CLASSES}.")
    rare_classes = [f"{name!r} has {size}" for name, size in class_sizes.items() if size < MIN_CLASS_ROWS]
    if rare_classes:
        message = f"{path}: each class needs at least {MIN_CLASS_ROWS} rows. Remove or merge these:"
        raise InputError(message + format_list(rare_classes))
    numeric, text = table.select_dtypes("number"), table.select_dtypes(exclude="number")
    if len(names := numeric.columns[(numeric.abs() > MAX_MAGNITUDE).any()]):
        raise InputError(f"{path}: {names[0]!r} has a magnitude above {MAX_MAGNITUDE:g}. Fix or --ignore it.")
    width = numeric.shape[1] + numeric.isna().any().sum() + text.nunique().clip(upper=MAX_CATEGORIES).sum()
    if (size := width * len(table)) > MAX_ENCODED_CELLS:
        raise InputError(
            f"{path} encodes to {size:,} cells; the limit is {MAX_ENCODED_CELLS:,}. Subsample it."
        )
