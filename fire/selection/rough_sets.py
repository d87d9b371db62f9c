"""Pawlak's rough sets and decision rules on a table of discrete attributes."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from fire.utils.errors import InputError


class DecisionTable:
    """Samples with discrete condition attributes and a decision.

    Methods take attributes as column indices, and represent sets of samples as boolean masks of shape
    (n_samples,). A block is an equivalence class of samples that are equal on the given attributes. Each
    query sorts one integer key per sample.

    Parameters
    ----------
    conditions : array-like of shape (n_samples, n_attributes)
        Discrete attribute values.
    decisions : array-like of shape (n_samples,)
        Class labels.

    Examples
    --------
    >>> table = DecisionTable([[0, 0], [0, 1], [1, 0], [1, 1]], ["no", "no", "no", "yes"])
    >>> table.compute_dependency([0]), table.compute_dependency([0, 1])
    (0.5, 1.0)
    """

    def __init__(self, conditions: pd.DataFrame | np.ndarray, decisions: np.ndarray) -> None:
        self.codes = [_encode_column(column) for _, column in pd.DataFrame(conditions).items()]
        self.decisions = _encode_column(pd.Series(decisions))
        self.n_samples, self.n_attributes = len(self.decisions), len(self.codes)
        if not self.n_samples or not self.n_attributes or len(self.codes[0]) != self.n_samples:
            shapes = f"{np.shape(conditions)} and {self.decisions.shape}"
            raise InputError(f"`conditions` and `decisions` need equal, nonzero lengths, got {shapes}.")
        self.attributes = range(self.n_attributes)
        self._cardinalities = [int(codes.max()) + 1 for codes in self.codes]
        self._decision_bits = (int(self.decisions.max()) + 1).bit_length()  # reserves one extra class

    def assign_blocks(self, attributes: Iterable[int]) -> np.ndarray:
        """Return the block index of each sample under `attributes`, shape (n_samples,)."""
        return np.unique(self._compute_keys(attributes), return_inverse=True)[1]

    def compute_lower_approximation(self, attributes: Iterable[int], mask: np.ndarray) -> np.ndarray:
        """Return the samples whose block under `attributes` is a subset of `mask`."""
        return ~self.compute_upper_approximation(attributes, ~mask)

    def compute_upper_approximation(self, attributes: Iterable[int], mask: np.ndarray) -> np.ndarray:
        """Return the samples whose block under `attributes` intersects `mask`."""
        blocks = self.assign_blocks(attributes)
        return np.bincount(blocks, mask)[blocks] > 0

    def compute_positive_region(self, attributes: Iterable[int]) -> np.ndarray:
        """Return the samples whose block under `attributes` has a single decision."""
        blocks, block_decisions = self.assign_blocks(attributes), np.empty_like(self.decisions)
        block_decisions[blocks] = self.decisions
        return np.bincount(blocks, self.decisions != block_decisions[blocks])[blocks] == 0

    def compute_dependency(self, attributes: Iterable[int]) -> float:
        """Return the fraction of samples in the positive region of `attributes`."""
        keys = self._compute_keys(attributes) | self.decisions
        keys.sort()
        is_boundary = np.ones(self.n_samples + 1, dtype=bool)
        np.greater_equal(keys[1:] ^ keys[:-1], 1 << self._decision_bits, out=is_boundary[1:-1])
        starts = is_boundary.nonzero()[0]
        is_pure = keys[starts[:-1]] == keys[starts[1:] - 1]
        return int((starts[1:] - starts[:-1]) @ is_pure) / self.n_samples

    def find_indiscernible_pairs(self, attributes: Iterable[int], max_pairs: int) -> np.ndarray:
        """Find sample pairs that are equal on `attributes` but must be discerned for the full dependency.

        Parameters
        ----------
        attributes : iterable of int
            Attribute indices.
        max_pairs : int
            Maximum number of pairs.

        Returns
        -------
        ndarray of shape (n_pairs, n_attributes), bool
            True where the two samples differ. Empty if and only if `attributes` preserve the dependency.
        """
        keys = self._compute_keys(attributes) | self._consistent_decisions
        order = keys.argsort()
        changed_bits = keys[order[1:]] ^ keys[order[:-1]]
        conflicts = np.flatnonzero((changed_bits > 0) & (changed_bits < 1 << self._decision_bits))
        conflicts = conflicts[:: len(conflicts) // max_pairs + 1]
        # Use the lowest sample index in each run of equal keys: the order of ties depends on the CPU.
        run_starts = np.flatnonzero(np.r_[True, changed_bits > 0])
        samples, runs = np.minimum.reduceat(order, run_starts), np.searchsorted(run_starts, conflicts + 1)
        return np.column_stack([codes[samples[runs - 1]] != codes[samples[runs]] for codes in self.codes])

    @cached_property
    def _consistent_decisions(self) -> np.ndarray:
        """Decisions, with one extra class for the samples outside the full positive region."""
        boundary_class = int(self.decisions.max()) + 1
        decisions = self.decisions.astype(np.min_scalar_type(boundary_class))
        decisions[~self.compute_positive_region(self.attributes)] = boundary_class
        return decisions

    def _compute_keys(self, attributes: Iterable[int]) -> np.ndarray:
        """Return one integer per sample that identifies its block, with low bits zero for the decision."""
        keys, key_range = np.zeros(self.n_samples, np.uint32), 1 << self._decision_bits
        for attribute in attributes:
            cardinality = self._cardinalities[attribute]
            if key_range * cardinality >= 1 << 64:
                unique_keys, ranks = np.unique(keys, return_inverse=True)
                keys, key_range = ranks.astype(np.uint64), len(unique_keys) << self._decision_bits
                if len(unique_keys) == self.n_samples:
                    break
            key_range *= cardinality
            if key_range >= 1 << 32:
                keys = keys.astype(np.uint64, copy=False)
            keys *= cardinality
            keys += self.codes[attribute]
        keys <<= self._decision_bits
        return keys


def extract_decision_rules(conditions: pd.DataFrame, labels: np.ndarray) -> pd.DataFrame:
    """Build one if-then rule per observed combination of attribute values and label.

    Parameters
    ----------
    conditions : DataFrame of shape (n_samples, n_attributes)
        Categorical attributes.
    labels : ndarray of shape (n_samples,)
        Class labels.

    Returns
    -------
    DataFrame
        Columns `if`, `then`, `support` (samples that match both) and `confidence` (support divided by the
        samples that match `if`), sorted by descending support.

    Examples
    --------
    >>> extract_decision_rules(pd.DataFrame({"size": ["> 2"] * 4, "hue": "red"}), np.array(list("aaab")))
                           if then  support  confidence
    0  size > 2 and hue = red    a        3        0.75
    1  size > 2 and hue = red    b        1        0.25
    """
    table = conditions.set_axis(range(conditions.shape[1]), axis=1).assign(then=np.asarray(labels))
    counts = table.groupby(list(table), dropna=False, as_index=False).size()
    clauses = [
        counts[index].astype(object).map(lambda value, name=name: _format_clause(name, value))
        for index, name in enumerate(conditions.columns)
    ]
    premises = [" and ".join(rule_clauses) for rule_clauses in zip(*clauses, strict=True)] or "always"
    rules = pd.DataFrame({"if": premises, "then": counts["then"], "support": counts["size"]})
    rules["confidence"] = rules["support"] / rules.groupby("if")["support"].transform("sum")
    return rules.sort_values(["support", "if", "then"], ascending=[False, True, True], ignore_index=True)


def _format_clause(name: object, value: object) -> str:
    if pd.isna(value) or value == "":
        return f"{name} is missing"
    if str(value).startswith(("<= ", "> ")):
        return f"{name} {value}"
    return f"{name} {'in' if str(value).endswith(']') else '='} {value}"


def _encode_column(column: pd.Series) -> np.ndarray:
    codes, categories = pd.factorize(column, use_na_sentinel=False)
    return codes.astype(np.min_scalar_type(len(categories)))
