"""Baseline optimizers: PSO, GA, FOA, GSO, random search and grid search."""

from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from fire.search.base import Optimizer, Proposals, SearchState
from fire.utils.errors import InputError

BATCH_SIZE = 32


@dataclass(frozen=True, kw_only=True)
class PSO(Optimizer):
    """Particle swarm optimization with an inertia weight and Clerc's constriction factor chi.

    The update is v = chi (w v + c1 r1 (personal best - x) + c2 r2 (global best - x)).

    Parameters
    ----------
    particles : int, default=10
        Swarm size.
    cognitive, social : float, default=2.05
        c1 and c2; their sum must exceed 4.
    first_inertia, last_inertia : float, default=1.0, 0.6
        Initial and final w, interpolated linearly.
    top_speed : float, default=0.4
        Maximum velocity per dimension.

    Examples
    --------
    >>> round(PSO().constriction, 4)
    0.7298
    """

    particles: int = 10
    cognitive: float = 2.05
    social: float = 2.05
    first_inertia: float = 1.0
    last_inertia: float = 0.6
    top_speed: float = 0.4

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cognitive + self.social <= 4:
            raise InputError(f"`cognitive` + `social` must be > 4, got {self.cognitive} + {self.social}.")

    @property
    def constriction(self) -> float:
        """Constriction factor chi."""
        phi = self.cognitive + self.social
        return 2 / abs(2 - phi - (phi**2 - 4 * phi) ** 0.5)

    def propose_points(self, state: SearchState) -> Proposals:
        """Yield the particle positions of each iteration."""
        positions, max_speed = state.sample_uniform(self.particles), self.top_speed
        velocities = state.rng.uniform(-max_speed, max_speed, positions.shape)
        best_positions, best_scores = positions.copy(), np.full(self.particles, -np.inf)
        while True:
            scores = yield positions
            is_better = scores >= best_scores
            best_positions[is_better], best_scores[is_better] = positions[is_better], scores[is_better]
            global_best = best_positions[best_scores.argmax()]
            inertia = self.first_inertia + (self.last_inertia - self.first_inertia) * state.progress
            acceleration = self.cognitive * state.rng.random(positions.shape) * (best_positions - positions)
            acceleration += self.social * state.rng.random(positions.shape) * (global_best - positions)
            velocities = self.constriction * (inertia * velocities + acceleration)
            velocities = np.clip(velocities, -max_speed, max_speed)
            unclipped_positions = positions + velocities
            positions = np.clip(unclipped_positions, 0, 1)
            velocities[unclipped_positions != positions] *= -0.5  # damped reflection at the bounds


@dataclass(frozen=True, kw_only=True)
class GA(Optimizer):
    """Real-coded genetic algorithm with tournament selection, blend crossover and one elite.

    Parameters
    ----------
    population, tournament : int, default=16, 2
        Population size and tournament size.
    crossover_rate : float, default=0.9
        Crossover probability per child.
    blend : float, default=0.5
        Maximum extrapolation beyond the parents, as a fraction of their difference.
    mutation_rate, mutation_size : float, default=0.2, 0.15
        Probability per gene and standard deviation of the Gaussian mutation.
    """

    population: int = 16
    tournament: int = 2
    crossover_rate: float = 0.9
    blend: float = 0.5
    mutation_rate: float = 0.2
    mutation_size: float = 0.15

    def propose_points(self, state: SearchState) -> Proposals:
        """Yield the initial population, then the children of each generation."""
        rng, size = state.rng, self.population
        genes = state.sample_uniform(size)
        scores = yield genes
        while True:
            candidates = rng.integers(size, size=(2, size, self.tournament))
            parent_indices = np.take_along_axis(candidates, scores[candidates].argmax(2, keepdims=True), 2)
            first_parents, second_parents = genes[parent_indices[..., 0]]
            is_crossed = rng.random((size, 1)) < self.crossover_rate
            is_mutated = state.sample_uniform(size) < self.mutation_rate
            weights = is_crossed * rng.uniform(-self.blend, 1 + self.blend, genes.shape)
            noise = is_mutated * rng.normal(0, self.mutation_size, genes.shape)
            children = np.clip(first_parents + weights * (second_parents - first_parents) + noise, 0, 1)
            state.behavior_counts.update(crossover=int(is_crossed.sum()), mutation=int(is_mutated.sum()))
            child_scores = yield children
            worst_index, elite_index = child_scores.argmin(), scores.argmax()
            children[worst_index], child_scores[worst_index] = genes[elite_index], scores[elite_index]
            genes, scores = children, child_scores


@dataclass(frozen=True, kw_only=True)
class FOA(Optimizer):
    """Fruit fly optimization: sample uniformly around the best position found so far.

    Positions are the parameters themselves. The original algorithm uses the reciprocal distance from the
    origin, which cannot cover a range uniformly.

    Parameters
    ----------
    flies : int, default=10
        Swarm size.
    flight : float, default=0.2
        Maximum offset per dimension.
    """

    flies: int = 10
    flight: float = 0.2

    def propose_points(self, state: SearchState) -> Proposals:
        """Yield the fly positions of each iteration."""
        positions = state.sample_uniform(self.flies)
        best_position, best_score = positions[0], -np.inf
        while True:
            scores = yield positions
            if scores.max() >= best_score:
                best_position, best_score = positions[scores.argmax()], scores.max()
            offsets = state.rng.uniform(-self.flight, self.flight, positions.shape)
            positions = np.clip(best_position + offsets, 0, 1)


@dataclass(frozen=True, kw_only=True)
class GSO(Optimizer):
    """Glowworm swarm optimization: step toward a neighbor with more luciferin, within an adaptive radius.

    A glowworm without such a neighbor takes a random step, to avoid evaluating the same point again.

    Parameters
    ----------
    worms : int, default=16
        Swarm size.
    decay, gain : float, default=0.4, 0.6
        Luciferin update: luciferin = (1 - decay) * luciferin + gain * score.
    step : float, default=0.06
        Step length.
    sensor_range, range_rate : float, default=0.8, 0.08
        Maximum neighborhood radius and its adaptation rate.
    neighbours : int, default=5
        Target number of neighbors.
    """

    worms: int = 16
    decay: float = 0.4
    gain: float = 0.6
    step: float = 0.06
    sensor_range: float = 0.8
    range_rate: float = 0.08
    neighbours: int = 5

    def propose_points(self, state: SearchState) -> Proposals:
        """Yield the glowworm positions of each iteration."""
        positions = state.sample_uniform(self.worms)
        luciferin, radii = np.zeros(self.worms), np.full(self.worms, float(self.sensor_range))
        while True:
            scores = yield positions
            scores[~np.isfinite(scores)] = scores[np.isfinite(scores)].min(initial=0)
            luciferin = (1 - self.decay) * luciferin + self.gain * scores
            directions = state.rng.normal(size=positions.shape)
            for i, position in enumerate(positions):
                distances = np.linalg.norm(positions - position, axis=1)
                weights = np.maximum(luciferin - luciferin[i], 0) * (distances < radii[i])
                weights[distances == 0] = 0
                if weights.any():
                    target_index = state.rng.choice(self.worms, p=weights / weights.sum())
                    directions[i] = positions[target_index] - position
                state.behavior_counts["follow" if weights.any() else "wander"] += 1
                radii[i] += self.range_rate * (self.neighbours - np.count_nonzero(weights))
            radii = np.clip(radii, 0, self.sensor_range)
            steps = self.step * directions / np.linalg.norm(directions, axis=1)[:, None]
            positions = np.clip(positions + steps, 0, 1)


@dataclass(frozen=True)
class RandomSearch(Optimizer):
    """Uniform random sampling."""

    def propose_points(self, state: SearchState) -> Proposals:
        """Yield batches of uniform samples."""
        while True:
            yield state.sample_uniform(BATCH_SIZE)


@dataclass(frozen=True)
class GridSearch(Optimizer):
    """The finest regular grid within the budget, including the bounds. It may not use the full budget."""

    def propose_points(self, state: SearchState) -> Proposals:
        """Yield the grid points in batches."""
        shape, axis = [1] * state.n_dimensions, -1
        while prod(shape) // shape[axis] * (shape[axis] + 1) <= state.budget:
            shape[axis] += 1
            axis = (axis - 1) % state.n_dimensions
        grid = np.array(list(product(*(np.linspace(0, 1, size) if size > 1 else [0.5] for size in shape))))
        for start in range(0, len(grid), BATCH_SIZE):
            yield grid[start : start + BATCH_SIZE]
