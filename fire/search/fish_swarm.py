"""The artificial fish swarm algorithm (AFSA) and the improved variant of Gao, Peng and Xu (IAFSA)."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fire.models.expansion import compute_squared_distances
from fire.search.base import Optimizer, Proposals, SearchState

# Yields one point at a time, receives its score, and returns the resulting `Fish`, or None for no move.
Behavior = Generator[np.ndarray, float, Any]


class Fish(NamedTuple):
    """A position in the unit cube, shape (n_dimensions,), and its score."""

    position: np.ndarray
    score: float


@dataclass(frozen=True, kw_only=True)
class AFSA(Optimizer):
    """Artificial fish swarm: each fish evaluates prey, swarm and follow, and takes the best move.

    Parameters
    ----------
    fish : int, default=6
        Swarm size.
    probes : int, default=3
        Maximum samples per prey behavior.
    visual, step : float, default=0.5, 0.4
        Neighborhood radius and maximum step length.
    crowding : float, default=0.2
        Crowding factor delta. A fish approaches a better target if rank(target) / neighbor count >
        delta * rank(fish). Percentile ranks make the test independent of the scale of the metric.
    """

    fish: int = 6
    probes: int = 3
    visual: float = 0.5
    step: float = 0.4
    crowding: float = 0.2

    def propose_points(self, state: SearchState) -> Proposals:
        """Yield batches that contain the next point of every active behavior."""
        swarm = yield from _run_in_lockstep(list(map(_evaluate_position, self._initialize_positions(state))))
        while True:
            iteration = _SwarmIteration(self, state, swarm)
            behaviors = (iteration.run_prey, iteration.run_swarm, iteration.run_follow)
            moves = yield from _run_in_lockstep([behavior(fish) for behavior in behaviors for fish in swarm])
            swarm = [_select_best(list(filter(None, moves[i :: self.fish]))) for i in range(self.fish)]
            swarm = yield from self._perturb_swarm(iteration, swarm)

    def compute_visual_and_step(self, progress: float) -> tuple[float, float]:
        """Return the visual radius and step length after a fraction `progress` of the budget."""
        return self.visual, self.step

    def _initialize_positions(self, state: SearchState) -> np.ndarray:
        return state.sample_uniform(self.fish)

    def _perturb_swarm(self, iteration: _SwarmIteration, swarm: list[Fish]) -> Proposals:
        """Return the swarm for the next iteration; subclasses may evaluate further points."""
        yield from ()
        return swarm


@dataclass(frozen=True, kw_only=True)
class IAFSA(AFSA):
    """Improved fish swarm: k-means initialization, decaying visual and step, jumps and rebirth.

    Score thresholds are percentile ranks in [0, 1]. The paper's symbols are given in parentheses.

    Parameters
    ----------
    fish, probes, crowding
        As in `AFSA`; `crowding` defaults to 0.1.
    visual, step : float, default=1.0
        Initial neighborhood radius and step length.
    cluster_draws, cluster_rounds : int, default=200, 20
        Unevaluated random points per fish in each k-means iteration, and the maximum iteration count.
    cluster_tolerance : float, default=0.05
        Center shift below which k-means stops (omega).
    shrink : float, default=0.75
        Decay factor of visual and step, above their lower bound, per tenth of the budget (eta).
    floor, last_floor : float, default=0.3, 0.05
        Initial (Vmin) and final lower bound, as fractions of `visual` and `step`.
    floor_falls_from, jumps_from, rebirth_from : float, default=0.6, 0.2, 0.3
        Start times of the lower bound's decay (t_des), of jumps (t_jump) and of rebirth (t_rebirth).
    least_gain : float, default=0.01
        Rank improvement below which a fish is stagnant (Y_chi).
    stay_chance : float, default=0.7
        Probability that a stagnant fish does not jump (rho).
    jump : float, default=1.0
        Maximum jump per dimension, relative to the current visual radius (mu).
    rebirth_every : float, default=0.15
        Rebirth period (Gamma).
    first_bar, bar_rise, highest_bar : float, default=0.2, 0.05, 0.5
        Rank below which a fish is reinitialized: initial value (Y_basic), increase per period (theta)
        and maximum (Y_max).
    """

    visual: float = 1.0
    step: float = 1.0
    crowding: float = 0.1
    cluster_draws: int = 200
    cluster_tolerance: float = 0.05
    cluster_rounds: int = 20
    shrink: float = 0.75
    floor: float = 0.3
    floor_falls_from: float = 0.6
    last_floor: float = 0.05
    jumps_from: float = 0.2
    least_gain: float = 0.01
    stay_chance: float = 0.7
    jump: float = 1.0
    rebirth_from: float = 0.3
    rebirth_every: float = 0.15
    first_bar: float = 0.2
    bar_rise: float = 0.05
    highest_bar: float = 0.5

    def compute_visual_and_step(self, progress: float) -> tuple[float, float]:
        """Return the decayed visual radius and step length after a fraction `progress` of the budget."""
        min_scale = float(np.interp(progress, [self.floor_falls_from, 1], [self.floor, self.last_floor]))
        scale = min_scale + (1 - min_scale) * self.shrink ** (10 * progress)
        return scale * self.visual, scale * self.step

    def _initialize_positions(self, state: SearchState) -> np.ndarray:
        centers = state.sample_uniform(self.fish)
        for _ in range(self.cluster_rounds):
            samples = np.concatenate([centers, state.sample_uniform(self.fish * self.cluster_draws)])
            one_hot = np.eye(self.fish)[compute_squared_distances(samples, centers).argmin(axis=1)]
            old_centers, centers = centers, one_hot.T @ samples / np.maximum(one_hot.sum(axis=0), 1)[:, None]
            state.behavior_counts["recentre"] += 1
            if np.linalg.norm(centers - old_centers, axis=1).max() < self.cluster_tolerance:
                break
        return centers

    def _perturb_swarm(self, iteration: _SwarmIteration, swarm: list[Fish]) -> Proposals:
        state, min_rank = iteration.state, 0.0
        period = max(self.rebirth_every, 1 / state.budget)
        if state.progress > self.rebirth_from and state.progress // period > iteration.progress // period:
            min_rank = min(self.first_bar + self.bar_rise * (state.progress // period), self.highest_bar)
        pairs = zip(iteration.swarm, swarm, strict=True)
        return _run_in_lockstep([self._perturb_fish(state, *pair, min_rank) for pair in pairs])

    def _perturb_fish(self, state: SearchState, old_fish: Fish, fish: Fish, min_rank: float) -> Behavior:
        """Apply a jump if `fish` is stagnant, then rebirth if its rank is below `min_rank`."""
        is_stagnant = _compute_rank(state, fish) - _compute_rank(state, old_fish) < self.least_gain
        if state.progress > self.jumps_from and is_stagnant and state.rng.random() > self.stay_chance:
            state.behavior_counts["jump"] += 1
            radius = self.jump * self.compute_visual_and_step(state.progress)[0]
            offset = radius * state.rng.uniform(-1, 1, state.n_dimensions)
            fish = yield from _evaluate_position(fish.position + offset)
        if _compute_rank(state, fish) < min_rank:
            state.behavior_counts["rebirth"] += 1
            fish = yield from _evaluate_position(state.sample_uniform(1)[0])
        return fish


class _SwarmIteration:
    """Run one iteration's behaviors on a snapshot of the swarm, so that their evaluations can be batched."""

    def __init__(self, optimizer: AFSA, state: SearchState, swarm: list[Fish]) -> None:
        self.optimizer, self.state, self.swarm, self.progress = optimizer, state, swarm, state.progress
        self.visual, self.step = optimizer.compute_visual_and_step(state.progress)

    def run_prey(self, fish: Fish) -> Behavior:
        for _ in range(self.optimizer.probes):
            probe = yield from _evaluate_position(self._sample_neighbor(fish, self.visual))
            if probe.score > fish.score:
                return (yield from self._approach_target(fish, probe, "prey"))
        self.state.behavior_counts["wander"] += 1
        return (yield from _evaluate_position(self._sample_neighbor(fish, self.step)))

    def run_swarm(self, fish: Fish) -> Behavior:
        if neighbors := self._find_neighbors(fish):
            center = neighbors[0]
            if len(neighbors) > 1:
                center = yield from _evaluate_position(np.mean([other.position for other in neighbors], 0))
            if self._should_approach(fish, center, len(neighbors)):
                return (yield from self._approach_target(fish, center, "swarm"))
        return None

    def run_follow(self, fish: Fish) -> Behavior:
        target = _select_best(self._find_neighbors(fish) or [fish])
        if self._should_approach(fish, target, len(self._find_neighbors(target))):
            return (yield from self._approach_target(fish, target, "follow"))
        return None

    def _sample_neighbor(self, fish: Fish, radius: float) -> np.ndarray:
        direction = self.state.rng.normal(size=self.state.n_dimensions)
        return fish.position + radius * self.state.rng.random() * direction / np.linalg.norm(direction)

    def _find_neighbors(self, fish: Fish) -> list[Fish]:
        distances = np.linalg.norm([other.position for other in self.swarm] - fish.position, axis=1)
        pairs = zip(self.swarm, distances, strict=True)
        return [other for other, distance in pairs if distance <= self.visual and other is not fish]

    def _should_approach(self, fish: Fish, target: Fish, n_neighbors: int) -> bool:
        if target.score <= fish.score:
            return False
        min_rank = self.optimizer.crowding * n_neighbors * _compute_rank(self.state, fish)
        return _compute_rank(self.state, target) > min_rank

    def _approach_target(self, fish: Fish, target: Fish, behavior_name: str) -> Behavior:
        """Move a random fraction of `step` toward `target`; on overshoot, return `target` unevaluated."""
        self.state.behavior_counts[behavior_name] += 1
        step_length, offset = self.state.rng.random() * self.step, target.position - fish.position
        if step_length >= (distance := np.linalg.norm(offset)):
            return target
        return (yield from _evaluate_position(fish.position + step_length / distance * offset))


def _select_best(candidates: list[Fish]) -> Fish:
    return max(candidates, key=lambda fish: fish.score)


def _compute_rank(state: SearchState, fish: Fish) -> float:
    """Return the fraction of all evaluations with a score <= `fish.score`."""
    return np.count_nonzero(state.scores <= fish.score) / state.n_evaluations


def _evaluate_position(position: np.ndarray) -> Behavior:
    position = 1 - np.abs(1 - np.abs(position) % 2)  # reflect: clipping would concentrate fish on the bounds
    return Fish(position, (yield position))


def _run_in_lockstep(behaviors: Sequence[Behavior]) -> Proposals:
    """Advance all `behaviors` together, batching their points, and return their results."""
    results: list[Any] = [None] * len(behaviors)
    scores: dict[int, Any] = dict.fromkeys(range(len(behaviors)))
    while True:
        points = {}
        for index, score in scores.items():
            try:
                points[index] = behaviors[index].send(score)
            except StopIteration as stop:
                results[index] = stop.value
        if not points:
            return results
        scores = dict(zip(points, (yield np.array(list(points.values()))), strict=True))
