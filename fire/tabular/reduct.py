"""Find a rough-set reduct of a table file."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fire.selection.discretization import categorize_columns
from fire.selection.reducts import find_core, find_reduct
from fire.selection.rough_sets import DecisionTable, extract_decision_rules
from fire.tabular.examples import MIN_DISTINCT_FRACTION, drop_identifiers, read_examples

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableReduct:
    """The result of `reduce_table`.

    Attributes
    ----------
    categories : DataFrame of shape (row_count, feature_count)
        The discretized features.
    labels : ndarray of shape (row_count,)
    reduct, core : list of str
        The columns of the reduct, and those that every reduct contains.
    dependency : float
        The fraction of rows whose label the reduct determines.
    cuts : dict of str to ndarray
        The bin edges of each discretized column.
    identifier_columns : list of str
        The columns that were excluded as identifiers.
    """

    categories: pd.DataFrame
    labels: np.ndarray
    reduct: list[str]
    core: list[str]
    dependency: float
    cuts: dict[Any, np.ndarray]
    identifier_columns: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON-serializable values, without the data."""
        return {
            "reduct": self.reduct,
            "core": self.core,
            "dependency": self.dependency,
            "rows": len(self.categories),
            "columns": self.categories.shape[1],
            "cuts": {name: edges.tolist() for name, edges in self.cuts.items()},
            "identifier_columns": self.identifier_columns,
        }

    def extract_rules(self) -> pd.DataFrame:
        """Extract the decision rules over the columns of the reduct."""
        return extract_decision_rules(self.categories[self.reduct], self.labels)


def reduce_table(
    path: Path,
    label: str,
    *,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    bins: int | None = 4,
    search: str = "genetic",
    seed: int = 0,
) -> TableReduct:
    """Find a minimal set of columns that determines the label as well as all columns do.

    Parameters
    ----------
    path : Path
    label : str
        The name of the label column.
    ignore : sequence of str
        Columns to exclude.
    keep : sequence of str
        Columns to use even if they are detected as identifiers.
    bins : int or None, default 4
        The maximum number of bins per numeric column. With None, every number is a category.
    search : {"genetic", "greedy", "exact"}, default "genetic"
    seed : int, default 0
    """
    features, labels = read_examples(path, label, ignore)
    features, identifier_columns = drop_identifiers(features, path, keep)
    # Sort by name, so that the column order in the file does not break ties between reducts.
    categories, bin_edges = categorize_columns(features[sorted(features, key=str.casefold)], labels, bins)
    del features  # up to eight times the size of `categories`
    table = DecisionTable(categories, labels)
    indices = find_reduct(table, search, np.random.default_rng(seed)).reduct
    reduct = categories.columns[indices].tolist()
    core = categories.columns[find_core(table, indices)].tolist()
    if not reduct:
        logger.warning("The reduct is empty: every row equals a row of another class. Increase --bins.")
    for name in reduct:
        if categories[name].nunique() > max(2, MIN_DISTINCT_FRACTION * table.n_samples):
            logger.warning("%r is unique in almost every row. If it is an ID, pass --ignore %r.", name, name)
    dependency = table.compute_dependency(indices)
    return TableReduct(categories, labels, reduct, core, dependency, bin_edges, identifier_columns)
