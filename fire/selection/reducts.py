"""Reduct searches. A reduct is a minimal attribute subset that preserves the full dependency.

A subset preserves the dependency if it discerns every pair of samples that the full table must discern.
The pairs are too many to enumerate, but a few hundred reject almost every invalid subset, so the searches
collect them as counterexamples from failed checks.
"""

from array import array
from collections.abc import Iterable
from functools import reduce
from itertools import accumulate, count
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from fire.models.validation import check_choice, check_number
from fire.selection.genetic import GeneticConfig, evolve_population
from fire.selection.rough_sets import DecisionTable
from fire.utils.errors import InputError

SEARCH_METHODS = ("genetic", "greedy", "exact")
PAPER_GA_CONFIG = GeneticConfig(50, 100, crossover=(0.85, 0.6), mutation=(0.1, 0.01), prune_distance=1.8)

MAX_SAMPLED_PAIRS, MAX_ADDED_PAIRS = 1024, 64  # per failed check
MAX_CHECKED_SAMPLES, MAX_CACHED_PAIRS = 100_000_000, 20_000  # per search
MAX_EXACT_BRANCHES = 500_000


class ReductResult(NamedTuple):
    """Result of a reduct search.

    Attributes
    ----------
    reduct : list of int
        Attribute indices of the reduct.
    fittest : list of int
        Fittest subset, which differs from `reduct` only with the paper's fitness function.
    history : DataFrame
        One row per generation; empty unless the search is genetic.
    """

    reduct: list[int]
    fittest: list[int]
    history: pd.DataFrame


class DiscernibilityCache:
    """Counterexample pairs collected from the failed subset checks on `table`.

    Attributes
    ----------
    discerned_pairs : list of int
        Per attribute, a bitset of the cached pairs that it discerns.
    pair_attributes : list of array
        Per cached pair, the attributes in which its samples differ.
    n_checked_samples : int
        Total number of samples read by `check_subset`.
    """

    def __init__(self, table: DecisionTable) -> None:
        self.table, self.discerned_pairs, self.n_checked_samples = table, [0] * table.n_attributes, 0
        self.pair_attributes: list[array[int]] = []

    @property
    def is_exhausted(self) -> bool:
        """Whether a work limit is exceeded. A large, noisy table yields new pairs indefinitely."""
        return self.n_checked_samples > MAX_CHECKED_SAMPLES or len(self.pair_attributes) > MAX_CACHED_PAIRS

    def check_subset(self, subset: list[int]) -> bool:
        """Return whether `subset` preserves the full dependency; if not, cache counterexample pairs."""
        self.n_checked_samples += self.table.n_samples
        pairs = self.table.find_indiscernible_pairs(subset, MAX_SAMPLED_PAIRS)
        # Pairs that differ in the fewest attributes reject the most subsets.
        for pair in pairs[np.argsort(pairs.sum(axis=1), kind="stable")[:MAX_ADDED_PAIRS]]:
            attributes, pair_bit = np.flatnonzero(pair).tolist(), 1 << len(self.pair_attributes)
            self.pair_attributes.append(array("I", attributes))
            for attribute in attributes:
                self.discerned_pairs[attribute] |= pair_bit
        return not len(pairs)

    def get_indiscernible_pairs(self, subset: Iterable[int]) -> int:
        """Return the bitset of cached pairs that `subset` does not discern."""
        all_pairs = (1 << len(self.pair_attributes)) - 1
        return all_pairs ^ reduce(or_, (self.discerned_pairs[attribute] for attribute in subset), 0)

    def extend_subset(self, subset: list[int]) -> list[int]:
        """Return `subset` with attributes added greedily until it discerns every cached pair."""
        subset, remaining_pairs = list(subset), self.get_indiscernible_pairs(subset)
        while remaining_pairs:
            candidates = self.pair_attributes[remaining_pairs.bit_length() - 1]
            gains = [(self.discerned_pairs[index] & remaining_pairs).bit_count() for index in candidates]
            subset.append(candidates[gains.index(max(gains))])
            remaining_pairs &= ~self.discerned_pairs[subset[-1]]
        return subset

    def repair_subset(self, subset: list[int]) -> list[int]:
        """Extend `subset`, then remove in order the attributes that are redundant for the cached pairs."""
        subset = self.extend_subset(subset)
        suffix_pairs = list(accumulate((self.discerned_pairs[i] for i in reversed(subset)), or_, initial=0))
        all_pairs, repaired_subset, covered_pairs = suffix_pairs.pop(), [], 0
        for attribute in subset:
            if covered_pairs | suffix_pairs.pop() != all_pairs:
                repaired_subset.append(attribute)
                covered_pairs |= self.discerned_pairs[attribute]
        return repaired_subset

    def complete_reduct(self, subset: list[int]) -> list[int]:
        """Extend and prune `subset` to a verified reduct, with at most two checks per attribute."""
        while not self.check_subset(subset):
            subset = self.extend_subset(subset)
        for attribute in list(subset):
            pruned_subset = [index for index in subset if index != attribute]
            if not self.get_indiscernible_pairs(pruned_subset) and self.check_subset(pruned_subset):
                subset = pruned_subset
        return sorted(subset)


def find_core(table: DecisionTable, reduct: list[int]) -> list[int]:
    """Return the attribute indices common to all reducts of `table`, by testing those of any `reduct`."""
    complements = {index: [other for other in table.attributes if other != index] for index in reduct}
    return [index for index, subset in complements.items() if len(table.find_indiscernible_pairs(subset, 1))]


def find_greedy_reduct(table: DecisionTable) -> list[int]:
    """Return a reduct of `table` by forward selection on the dependency, followed by pruning."""
    full_dependency = table.compute_dependency(table.attributes)
    subset: list[int] = []
    while table.compute_dependency(subset) < full_dependency:
        candidates = (index for index in table.attributes if index not in subset)
        subset.append(max(candidates, key=lambda index: table.compute_dependency([*subset, index])))
    return DiscernibilityCache(table).complete_reduct(subset)


def smallest_reducts(table: DecisionTable) -> list[list[int]]:
    """Find all reducts of minimum size by iterative deepening.

    Parameters
    ----------
    table : DecisionTable
        Table to reduce.

    Returns
    -------
    list of list of int
        Attribute indices of each reduct, sorted.

    Raises
    ------
    InputError
        If the search exceeds `MAX_EXACT_BRANCHES`, `MAX_CHECKED_SAMPLES` or `MAX_CACHED_PAIRS`.
    """
    cache, branch_counter = DiscernibilityCache(table), count()
    reducts: list[list[int]] = []

    def search_branch(subset: list[int], excluded: set[int], depth: int) -> None:
        if next(branch_counter) > MAX_EXACT_BRANCHES or cache.is_exhausted:
            shape = f"{table.n_samples} samples, {table.n_attributes} attributes"
            raise InputError(f"The table ({shape}) is too large for the exact search. Use search 'genetic'.")
        if not cache.get_indiscernible_pairs(subset) and cache.check_subset(subset):
            reducts.append(sorted(subset))
        elif depth:
            pairs = cache.get_indiscernible_pairs(subset)
            pair_index = (pairs & -pairs).bit_length() - 1
            candidates = [index for index in cache.pair_attributes[pair_index] if index not in excluded]
            for index, attribute in enumerate(candidates):
                search_branch([*subset, attribute], excluded.union(candidates[:index]), depth - 1)

    core, depths = find_core(table, cache.complete_reduct([])), count()
    while not reducts:
        search_branch(core, set(), next(depths))
    return sorted(reducts)


def find_genetic_reduct(
    table: DecisionTable, rng: Generator, config: GeneticConfig = PAPER_GA_CONFIG, beta: float | None = None
) -> ReductResult:
    """Search for a small reduct with the genetic algorithm.

    Parameters
    ----------
    table : DecisionTable
        Table to reduce.
    rng : numpy.random.Generator
        Source of randomness.
    config : GeneticConfig, optional
        Hyperparameters of the GA.
    beta : float, optional
        If given, use the paper's fitness, beta * dependency + (1 - beta) * fraction of attributes excluded.
        Its fittest subset may lose dependency, and is then completed to a reduct. By default, subsets are
        ranked by dependency first and size second.

    Returns
    -------
    ReductResult
    """
    cache, n_bits = DiscernibilityCache(table), table.n_attributes
    best_reduct = cache.complete_reduct([])

    def repair_mask(mask: np.ndarray) -> np.ndarray:
        nonlocal best_reduct
        subset = best_reduct
        if not cache.is_exhausted:
            subset = cache.repair_subset(rng.permutation(mask.nonzero()[0]).tolist())
        while len(subset) < len(best_reduct):  # only an improvement is checked against the full table
            if cache.is_exhausted:
                subset = best_reduct
            elif cache.check_subset(subset):
                best_reduct = sorted(subset)
            else:
                subset = cache.repair_subset(subset)
        repaired_mask = np.zeros_like(mask)
        repaired_mask[subset] = True
        return repaired_mask

    if beta is None:
        result = evolve_population(lambda mask: 1 - mask.sum() / n_bits, n_bits, config, rng, repair_mask)
        return ReductResult(best_reduct, best_reduct, result.history)

    def compute_fitness(mask: np.ndarray) -> float:
        return beta * table.compute_dependency(mask.nonzero()[0]) + (1 - beta) * (1 - mask.mean())

    check_number("beta", beta, high=1, allow_zero=True)
    result = evolve_population(compute_fitness, n_bits, config, rng)
    fittest = np.flatnonzero(result.best_mask).tolist()
    return ReductResult(cache.complete_reduct(fittest), fittest, result.history)


def find_reduct(table: DecisionTable, search: str, rng: Generator, **genetic_options: Any) -> ReductResult:
    """Find a reduct of `table` with the method `search`.

    Parameters
    ----------
    table : DecisionTable
        Table to reduce.
    search : {"genetic", "greedy", "exact"}
        Search method.
    rng, **genetic_options
        Passed to `find_genetic_reduct`; ignored by the other methods.

    Returns
    -------
    ReductResult
    """
    check_choice("search", search, SEARCH_METHODS)
    if search == "genetic":
        return find_genetic_reduct(table, rng, **genetic_options)
    reduct = find_greedy_reduct(table) if search == "greedy" else smallest_reducts(table)[0]
    return ReductResult(reduct, reduct, pd.DataFrame())
