"""Binary genetic algorithm. An individual is a non-empty feature subset, encoded as a boolean mask."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from fire.models.validation import check_integer
from fire.utils.errors import InputError

MAX_POPULATION = 2000
MUTATION_REFERENCE_BITS = 16  # longer individuals have the same expected number of bit flips
MAX_RETRIES = 3  # additional bit flips for a child that was already evaluated
BURN_IN_STEPS = 100


@dataclass(frozen=True)
class GeneticConfig:
    """Hyperparameters of `evolve_population`.

    Parameters
    ----------
    population, generations : int
        Population size and number of generations.
    crossover, mutation : (float, float)
        Rates per pair and per bit, at or below the mean fitness and at the best fitness. Equal values give
        a non-adaptive GA.
    tent_peak : float, optional
        Peak of the tent map that generates the initial population. None samples it uniformly.
    prune_distance : float, default=0.0
        Of two nearest neighbors within this Euclidean distance, the less fit is reinitialized.
    overlap : bool, default=False
        If True, a child that was already evaluated mutates again, and the fittest distinct parents and
        children survive. If False, as in the papers, children replace their parents, with one elite.
    """

    population: int
    generations: int
    crossover: tuple[float, float]
    mutation: tuple[float, float]
    tent_peak: float | None = None
    prune_distance: float = 0.0
    overlap: bool = False

    def __post_init__(self) -> None:
        check_integer("population", self.population, 2, MAX_POPULATION)
        check_integer("generations", self.generations, 0)
        for name in ("crossover", "mutation"):
            if not all(0 <= rate <= 1 for rate in getattr(self, name)):
                raise InputError(f"`{name}` must be in [0, 1], got {getattr(self, name)}.")
        if self.tent_peak is not None and (not 0 < self.tent_peak < 1 or self.tent_peak == 0.5):
            raise InputError(f"`tent_peak` must be in (0, 1) and not 0.5, got {self.tent_peak}.")


class GeneticResult(NamedTuple):
    """Result of `evolve_population`.

    Attributes
    ----------
    best_mask : ndarray of shape (n_bits,), bool
        Fittest individual.
    fitness : float
        Fitness of `best_mask`.
    history : DataFrame
        Columns `generation`, `evaluations` (distinct subsets), `best_fitness`, `mean_fitness` and `size`.
    """

    best_mask: np.ndarray
    fitness: float
    history: pd.DataFrame


def evolve_population(
    fitness: Callable, n_bits: int, config: GeneticConfig, rng: Generator, repair: Callable | None = None
) -> GeneticResult:
    """Maximize `fitness` over the non-empty subsets of `n_bits` features.

    Parameters
    ----------
    fitness : callable
        Maps a boolean mask of shape (n_bits,) to a float. Called once per distinct mask.
    n_bits : int
        Length of an individual.
    config : GeneticConfig
        Hyperparameters.
    rng : numpy.random.Generator
        Source of randomness.
    repair : callable, optional
        Maps each new individual to its replacement before evaluation.

    Returns
    -------
    GeneticResult
    """
    cache: dict[bytes, float] = {}

    def evaluate_population(population: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = np.empty(len(population))
        for index, flip_indices in enumerate(rng.integers(n_bits, size=(len(scores), MAX_RETRIES)).tolist()):
            mask = population[index]
            for flip_index in flip_indices if config.overlap else ():
                if _pack_mask(mask) not in cache:
                    break
                mask[flip_index] ^= True
            if not mask.any():
                mask[flip_indices[0]] = True
            if repair:
                mask[:] = repair(mask)
            if (key := _pack_mask(mask)) not in cache:
                cache[key] = fitness(mask)
            scores[index] = cache[key]
        return population, scores

    population, scores = evaluate_population(_initialize_population(n_bits, config, rng))
    history = []
    for generation in range(config.generations + 1):
        best_mask, best_score = population[scores.argmax()], scores.max()
        history.append((generation, len(cache), best_score, scores.mean(), best_mask.sum()))
        if generation == config.generations or len(cache) == 2**n_bits - 1:
            break
        is_crowded = find_crowded_individuals(population, scores, config.prune_distance)
        replacements = rng.random((is_crowded.sum(), n_bits)) < 0.5
        population[is_crowded], scores[is_crowded] = evaluate_population(replacements)
        children, child_scores = evaluate_population(_create_children(population, scores, config, rng))
        population, scores = np.vstack([population, children]), np.r_[scores, child_scores]
        survivor_indices = _select_survivors(population, scores, config)
        population, scores = population[survivor_indices], scores[survivor_indices]
    columns = ["generation", "evaluations", "best_fitness", "mean_fitness", "size"]
    return GeneticResult(best_mask, float(best_score), pd.DataFrame(history, columns=columns))


def compute_adaptive_rates(fitness: np.ndarray, scores: np.ndarray, rates: tuple[float, float]) -> np.ndarray:
    """Interpolate `rates` linearly between the mean and maximum of the population `scores`, at `fitness`.

    Examples
    --------
    >>> compute_adaptive_rates(np.array([0, 2, 3, 4]), np.array([0, 4]), (0.8, 0.4))
    array([0.8, 0.8, 0.6, 0.4])
    """
    if np.isclose(scores.mean(), scores.max(), rtol=1e-12, atol=0):  # restore diversity after convergence
        return np.full(len(fitness), rates[0])
    return np.interp(fitness, (scores.mean(), scores.max()), rates)


def find_crowded_individuals(population: np.ndarray, scores: np.ndarray, min_distance: float) -> np.ndarray:
    """Mark the less fit of each pair of nearest neighbors that are closer than `min_distance`.

    Parameters
    ----------
    population : ndarray of shape (n_individuals, n_bits), bool
        Individuals.
    scores : ndarray of shape (n_individuals,)
        Fitness values.
    min_distance : float
        Euclidean distance; 0 marks no individual.

    Returns
    -------
    ndarray of shape (n_individuals,), bool
    """
    is_crowded = np.zeros(len(population), dtype=bool)
    if min_distance:
        bits = population.astype(np.float32)
        hamming_distances = bits @ (1 - bits).T
        hamming_distances = hamming_distances + hamming_distances.T
        np.fill_diagonal(hamming_distances, np.inf)
        indices = np.flatnonzero(hamming_distances.min(axis=1) < min_distance**2)
        neighbors = hamming_distances[indices].argmin(axis=1)
        ranks = np.argsort(np.argsort(-scores, kind="stable"))
        is_crowded[np.where(ranks[indices] > ranks[neighbors], indices, neighbors)] = True
    return is_crowded


def apply_tent_map(x: float, peak: float = 0.7) -> float:
    """Apply the skew tent map, whose orbits are uniform. With `peak` 0.5, float orbits collapse to 0."""
    return x / peak if x < peak else (1 - x) / (1 - peak)


def apply_logistic_map(x: float) -> float:
    """Apply the logistic map with r = 4, whose orbits follow the arcsine distribution."""
    return 4 * x * (1 - x)


def compute_orbit(chaotic_map: Callable[[float], float], x: float, length: int) -> np.ndarray:
    """Iterate `chaotic_map` from `x` in (0, 1) and return the `length` values after the burn-in."""
    values = np.empty(BURN_IN_STEPS + length)
    for index in range(len(values)):
        values[index] = x = chaotic_map(x)
    return values[BURN_IN_STEPS:]


def _initialize_population(n_bits: int, config: GeneticConfig, rng: Generator) -> np.ndarray:
    if config.tent_peak is None:
        return rng.random((config.population, n_bits)) < 0.5
    tent_map = partial(apply_tent_map, peak=config.tent_peak)
    orbit = compute_orbit(tent_map, rng.uniform(0.01, 0.99), config.population * n_bits)
    return orbit.reshape(config.population, n_bits) >= 0.5


def _pack_mask(mask: np.ndarray) -> bytes:
    return np.packbits(mask).tobytes()


def _select_survivors(candidates: np.ndarray, scores: np.ndarray, config: GeneticConfig) -> np.ndarray:
    """Return the survivors' indices in `candidates`, which lists the parents and then the children."""
    if config.overlap:
        unique_indices = {_pack_mask(candidates[i]): i for i in np.argsort(-scores, kind="stable")}
        return np.resize(list(unique_indices.values()), config.population)
    indices = np.arange(config.population, len(candidates))
    if scores.argmax() < config.population:
        indices[scores[indices].argmin()] = scores.argmax()
    return indices


def _create_children(
    parents: np.ndarray, scores: np.ndarray, config: GeneticConfig, rng: Generator
) -> np.ndarray:
    """Apply roulette selection, uniform crossover and bit-flip mutation."""
    size, n_bits = parents.shape
    # Subtract the minimum so that selection is invariant to the offset and sign of the fitness.
    weights = scores - scores.min() + (np.ptp(scores) or 1) / size
    first_indices, second_indices = rng.choice(size, (2, size), p=weights / weights.sum())
    pair_scores = np.maximum(scores[first_indices], scores[second_indices])
    is_crossed = rng.random(size) < compute_adaptive_rates(pair_scores, scores, config.crossover)
    is_swapped = is_crossed[:, None] & (rng.random(parents.shape) < 0.5)
    rates = compute_adaptive_rates(scores[first_indices], scores, config.mutation)
    is_flipped = rng.random(parents.shape) < rates[:, None] * min(1, MUTATION_REFERENCE_BITS / n_bits)
    return np.where(is_swapped, parents[second_indices], parents[first_indices]) ^ is_flipped
