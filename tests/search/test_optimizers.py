import numpy as np
import pytest
from scipy.spatial.distance import pdist

from fire.search import IAFSA, PSO, GridSearch, RandomSearch, maximise
from fire.search.swarm_search_cv import OPTIMIZERS
from fire.utils.errors import InputError

parametrize_optimizers = pytest.mark.parametrize("optimizer_class", OPTIMIZERS.values())


def score_quadratic(points):
    return -((points - 0.7) ** 2).sum(axis=1)


def score_quantized(points):
    """Simulate an accuracy metric: quantized, multimodal and offset from zero."""
    return np.round(0.9 + 0.3 * score_quadratic(points) + 0.02 * np.sin(40 * points).sum(axis=1), 2)


@parametrize_optimizers
@pytest.mark.parametrize(("n_dimensions", "budget"), [(1, 1), (2, 7), (5, 123)])
def test_maximise_respects_seed_bounds_and_budget(optimizer_class, n_dimensions, budget):
    evaluated_points = []

    def record_and_score(points):
        evaluated_points.extend(points)
        return score_quantized(points)

    state = maximise(record_and_score, n_dimensions, optimizer_class(), budget, seed=3)
    repeated_state = maximise(score_quantized, n_dimensions, optimizer_class(), budget, seed=3)
    np.testing.assert_array_equal(state.points, evaluated_points)
    np.testing.assert_array_equal(state.points, repeated_state.points)
    assert len(state.points) == budget or (optimizer_class is GridSearch and len(state.points) < budget)
    assert state.points.min() >= 0
    assert state.points.max() <= 1
    assert state.scores[state.find_best_index()] == score_quantized(state.points).max()


@pytest.mark.parametrize("name", sorted(set(OPTIMIZERS) - {"grid", "random"}))
def test_optimizer_outperforms_random_search(name):
    def compute_median_score(optimizer):
        states = [maximise(score_quadratic, 4, optimizer, 300, seed) for seed in range(5)]
        return np.median([state.scores.max() for state in states])

    assert compute_median_score(OPTIMIZERS[name]()) > compute_median_score(RandomSearch()) / 2


@parametrize_optimizers
def test_optimizer_handles_constant_and_nan_scores(optimizer_class):
    state = maximise(lambda points: np.where(points[:, 0] < 0.5, np.nan, 0.0), 2, optimizer_class(), 100, 0)
    assert np.isfinite(state.points).all()
    assert state.points[state.find_best_index(), 0] >= 0.5


@pytest.mark.parametrize("budget", [200, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_iafsa_applies_every_behavior(seed, budget):
    counts = maximise(score_quantized, 3, IAFSA(), budget, seed).behavior_counts
    assert set(+counts) == {"recentre", "prey", "wander", "swarm", "follow", "jump", "rebirth"}


@pytest.mark.parametrize("seed", range(5))
def test_iafsa_initial_positions_are_separated(seed):
    assert pdist(maximise(score_quadratic, 2, IAFSA(fish=6), 6, seed).points).min() > 0.2


def test_iafsa_visual_decays_to_positive_minimum():
    radii = [IAFSA().compute_visual_and_step(progress)[0] for progress in np.linspace(0, 1, 21)]
    assert radii[0] == IAFSA().visual
    assert 0 < radii[-1] < 0.15
    assert (np.diff(radii) < 0).all()


def test_grid_search_evaluates_complete_grid():
    points = maximise(score_quadratic, 3, GridSearch(), 70, seed=0).points
    assert len(np.unique(points, axis=0)) == 64
    np.testing.assert_allclose(np.unique(points), [0, 1 / 3, 2 / 3, 1])


def test_tie_break_selects_plateau_center():
    state = maximise(lambda points: 1.0 * (abs(points[:, 0] - 0.6) < 0.21), 1, GridSearch(), 51, seed=0)
    assert state.points[state.find_best_index(), 0] == pytest.approx(0.6, abs=0.03)


@pytest.mark.parametrize(
    ("optimizer_class", "name", "value"), [(IAFSA, "fish", 0), (IAFSA, "step", -1), (PSO, "social", 1)]
)
def test_invalid_hyperparameter_raises(optimizer_class, name, value):
    with pytest.raises(InputError, match=f"`{name}`.*got.*{value}"):
        optimizer_class(**{name: value})
