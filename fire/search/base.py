"""The optimizer interface and the search loop, which applies the seed, the bounds and the budget.

An optimizer is a generator: it yields batches of points in the unit cube and receives their scores.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fire.models.validation import check_integer, check_number

Proposals = Generator[np.ndarray, np.ndarray, Any]

TIE_BANDWIDTH = 0.15  # of the Gaussian smoothing that breaks ties, as a fraction of each range
MAX_TIES = 1000


class SearchState:
    """Evaluations of a running or finished search. Higher scores are better.

    Parameters
    ----------
    n_dimensions : int
        Dimension of the unit cube.
    budget : int
        Maximum number of evaluations.
    rng : numpy.random.Generator
        Source of all randomness in the search.

    Attributes
    ----------
    n_evaluations : int
        Number of recorded evaluations.
    behavior_counts : Counter of str
        Number of times that the optimizer applied each behavior.
    """

    def __init__(self, n_dimensions: int, budget: int, rng: np.random.Generator) -> None:
        self.n_dimensions, self.budget, self.rng = n_dimensions, budget, rng
        self.n_evaluations, self.behavior_counts = 0, Counter[str]()
        self._points, self._scores = np.empty((budget, n_dimensions)), np.empty(budget)

    @property
    def points(self) -> np.ndarray:
        """Evaluated points, shape (n_evaluations, n_dimensions)."""
        return self._points[: self.n_evaluations]

    @property
    def scores(self) -> np.ndarray:
        """Scores of `points`, shape (n_evaluations,); -inf for a failed evaluation."""
        return self._scores[: self.n_evaluations]

    @property
    def progress(self) -> float:
        """Fraction of the budget used, which is the time variable of every schedule."""
        return self.n_evaluations / self.budget

    def sample_uniform(self, n_points: int) -> np.ndarray:
        """Sample uniformly from the unit cube, shape (n_points, n_dimensions)."""
        return self.rng.random((n_points, self.n_dimensions))

    def record_evaluations(self, points: np.ndarray, scores: np.ndarray) -> None:
        """Append `points` (n, n_dimensions) and their `scores` (n,), storing NaN as -inf."""
        batch = slice(self.n_evaluations, self.n_evaluations + len(points))
        self._points[batch], self._scores[batch] = points, np.where(np.isnan(scores), -np.inf, scores)
        self.n_evaluations += len(points)

    def find_best_index(self) -> int:
        """Return the index of the best evaluation.

        Accuracy has plateaus, and the first point evaluated on one is often at its boundary. Ties are
        therefore broken by the Gaussian-weighted mean score of the neighboring evaluations.
        """
        tied_indices = np.flatnonzero(self.scores == self.scores.max())[:MAX_TIES]
        if len(tied_indices) == 1 or not np.isfinite(self.scores[tied_indices[0]]):
            return int(tied_indices[0])
        regrets = self.scores.max() - np.maximum(self.scores, self.scores[np.isfinite(self.scores)].min())

        def compute_local_regret(index: int) -> float:
            weights = np.exp(-((self.points - self.points[index]) ** 2).sum(axis=1) / (2 * TIE_BANDWIDTH**2))
            # One pseudo-observation at the mean regret keeps isolated points from ranking first.
            return (weights @ regrets + regrets.mean()) / (weights.sum() + 1)

        return int(min(tied_indices, key=compute_local_regret))


@dataclass(frozen=True, kw_only=True)
class Optimizer(ABC):
    """Base class of the optimizers, whose hyperparameters are dataclass fields.

    Lengths are fractions of a parameter range, and times are fractions of the budget.
    """

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type is int:
                check_integer(field.name, getattr(self, field.name))
            else:
                check_number(field.name, getattr(self, field.name), allow_zero=True)

    @abstractmethod
    def propose_points(self, state: SearchState) -> Proposals:
        """Yield batches of shape (n, n_dimensions) and receive their scores, shape (n,)."""


def maximise(
    objective: Callable, n_dimensions: int, optimizer: Optimizer, budget: int, seed: Any
) -> SearchState:
    """Maximize `objective` over the unit cube.

    Parameters
    ----------
    objective : callable
        Maps points of shape (n, n_dimensions) to n scores; NaN marks a failed evaluation.
    n_dimensions : int
        Dimension of the unit cube.
    optimizer : Optimizer
        Search algorithm.
    budget : int
        Maximum number of evaluated points.
    seed : int or numpy.random.Generator
        Seed of the optimizer.

    Returns
    -------
    SearchState
        All evaluated points and their scores.

    Examples
    --------
    >>> from fire.search import PSO
    >>> state = maximise(lambda points: -abs(points[:, 0] - 0.25), 1, PSO(), budget=200, seed=0)
    >>> state.points[state.find_best_index()].round(2)
    array([0.25])
    """
    state = SearchState(n_dimensions, budget, np.random.default_rng(seed))
    proposals = optimizer.propose_points(state)
    scores: Any = None
    while state.n_evaluations < budget:
        try:
            points = np.clip(proposals.send(scores), 0, 1)[: budget - state.n_evaluations]
        except StopIteration:
            break
        state.record_evaluations(points, np.asarray(objective(points), float))
        scores = state.scores[-len(points) :].copy()
    return state
