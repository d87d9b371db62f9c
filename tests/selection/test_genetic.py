from dataclasses import replace

import numpy as np
import pytest

from fire.selection import genetic
from fire.utils.errors import InputError

CONFIG = genetic.GeneticConfig(20, 60, crossover=(0.85, 0.6), mutation=(0.1, 0.02))


@pytest.mark.parametrize("overrides", [{}, {"overlap": True}, {"prune_distance": 1.8}, {"tent_peak": 0.7}])
def test_evolve_population_finds_optimum_without_repeated_evaluations(overrides):
    target_mask, evaluated_masks = np.arange(14) % 3 == 0, []

    def compute_fitness(mask):
        evaluated_masks.append(tuple(mask))
        return -100.0 - (mask != target_mask).sum()

    config = replace(CONFIG, **overrides)
    result = genetic.evolve_population(compute_fitness, 14, config, np.random.default_rng(0))
    np.testing.assert_array_equal(result.best_mask, target_mask)
    assert result.fitness == -100
    assert len(evaluated_masks) == len(set(evaluated_masks)) == result.history["evaluations"].iloc[-1]
    assert all(map(any, evaluated_masks))
    assert result.history["best_fitness"].is_monotonic_increasing


def test_evolve_population_stops_after_evaluating_all_subsets():
    history = genetic.evolve_population(lambda mask: 0.0, 2, CONFIG, np.random.default_rng(0)).history
    assert history["evaluations"].tolist() == [3]


def test_adaptive_rates_are_maximal_for_equal_scores():
    scores = np.full(3, 0.1)
    assert genetic.compute_adaptive_rates(scores, scores, (0.8, 0.4)).tolist() == [0.8] * 3


def test_find_crowded_individuals_marks_less_fit_neighbor():
    # The distances from the first individual are sqrt(3) and 2.
    population = np.array([[0] * 8, [1] * 3 + [0] * 5, [0] * 4 + [1] * 4], bool)
    is_crowded = genetic.find_crowded_individuals(population, np.array([1, 2, 0]), 1.8)
    assert is_crowded.tolist() == [True, False, False]


def test_chaotic_orbits_follow_uniform_and_arcsine_distributions():
    quantiles = np.linspace(0.1, 0.9, 9)
    tent_orbit = genetic.compute_orbit(genetic.apply_tent_map, 0.123, 20_000)
    assert np.quantile(tent_orbit, quantiles) == pytest.approx(quantiles, abs=0.02)
    logistic_orbit = genetic.compute_orbit(genetic.apply_logistic_map, 0.123, 20_000)
    expected = np.sin(np.pi * quantiles / 2) ** 2
    assert np.quantile(logistic_orbit, quantiles) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("name", "value"), [("population", 1), ("mutation", (2, 0)), ("tent_peak", 0.5)])
def test_invalid_config_raises(name, value):
    with pytest.raises(InputError, match=f"`{name}` must"):
        replace(CONFIG, **{name: value})
