"""Discretize the features of the training windows into a rough-set decision table."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from fire.features.table import FeatureTable
from fire.pipelines.clips.config import DiscretizeConfig
from fire.pipelines.clips.features import COLUMNS
from fire.selection.discretization import assign_bins, fit_bin_edges
from fire.utils.errors import InputError, format_suggestion


def discretize_windows(training: FeatureTable, config: DiscretizeConfig) -> tuple[np.ndarray, np.ndarray]:
    """Fit the bin edges that `config.cuts` does not fix, and bin all rows of `training`.

    Returns
    -------
    bins : ndarray of shape (window_count, feature_count), uint16
        Bin indices, from 0.
    bin_edges : ndarray of shape (feature_count, max_edge_count)
        Padded with infinity.
    """
    check_feature_names(config.cuts, COLUMNS["full"], "clips.discretize.cuts")
    names = training.feature_names
    fixed_edges = {names.index(name): edges for name, edges in config.cuts.items() if name in names}
    bin_edges = fit_bin_edges(training.values, training.labels, config.bins, fixed_edges)
    return assign_bins(training.values, bin_edges).astype(np.uint16), bin_edges


def build_decision_tables(features: FeatureTable, config: DiscretizeConfig) -> dict[str, pd.DataFrame]:
    """Return `table`, with the bins and label of each training window, and `cuts`, with a row per edge."""
    training, names = features.select_training(), features.feature_names
    bins, bin_edges = discretize_windows(training, config)
    columns = training.index[["file", "start"]], pd.DataFrame(bins, columns=names), training.index["label"]
    is_edge = np.isfinite(bin_edges)
    edge_table = pd.DataFrame({"feature": np.repeat(names, is_edge.sum(axis=1)), "cut": bin_edges[is_edge]})
    return {"table": pd.concat(columns, axis=1), "cuts": edge_table}


def check_feature_names(names: Iterable[str], valid_names: Sequence[str], key: str) -> None:
    """Raise `InputError`, naming the params key `key`, if any of `names` is not in `valid_names`."""
    for name in names:
        if name not in valid_names:
            raise InputError(f"{key}: unknown feature {name!r}. {format_suggestion(name, valid_names)}")
