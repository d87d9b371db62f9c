"""Smooth window scores over time, identically for a file's label and for live alarms."""

from collections import deque

import numpy as np

from fire.pipelines.clips.windows import WINDOW_DURATION

HISTORY_WINDOW_COUNT = 3
MIN_VOTE_COUNT = 2


class ScoreSmoother:
    """Compute the score that two of the last three seconds reach, so that one flash raises no alarm.

    A second that was not scored counts as 0, so scores do not carry across it.

    >>> smoother = ScoreSmoother()
    >>> [smoother.add_score(start, score) for start, score in enumerate([0.9, 0.1, 0.8, 0.2])], smoother.peak
    ([0.0, 0.1, 0.8, 0.2], 0.8)
    """

    def __init__(self) -> None:
        self._history: deque[tuple[float, float]] = deque()
        self._peak, self.window_count = 0.0, 0

    @property
    def peak(self) -> float:
        """The maximum smoothed score; the raw score if there has been only one window."""
        return self._history[0][1] if self.window_count == 1 else self._peak

    def add_score(self, start: float, score: float) -> float:
        """Record the `score` of the window at `start` seconds, and return the smoothed score."""
        self.window_count += 1
        self._history.append((start, score))
        while self._history[0][0] <= start - HISTORY_WINDOW_COUNT * WINDOW_DURATION:
            self._history.popleft()
        scores = sorted(score for _, score in self._history)
        smoothed_score = scores[-MIN_VOTE_COUNT] if len(scores) >= MIN_VOTE_COUNT else 0.0
        self._peak = max(self._peak, smoothed_score)
        return smoothed_score

    def get_interval(self, threshold: float) -> tuple[float, float]:
        """Return the (start, end) in seconds that spans the recent windows with a score >= `threshold`."""
        starts = [start for start, score in self._history if score >= threshold]
        return starts[0], starts[-1] + WINDOW_DURATION


def aggregate_windows(starts: np.ndarray, y_proba: np.ndarray, positive_index: int | None) -> np.ndarray:
    """Combine the windows of one video into class probabilities of shape (class_count,).

    Parameters
    ----------
    starts : ndarray of shape (window_count,)
        Start times in seconds.
    y_proba : ndarray of shape (window_count, class_count)
    positive_index : int or None
        The class that gets the peak smoothed score. With None, the windows are averaged.
    """
    if positive_index is None:
        return y_proba.mean(axis=0)
    smoother = ScoreSmoother()
    for start, score in zip(starts, y_proba[:, positive_index], strict=True):
        smoother.add_score(start, score)
    return set_positive_probability(y_proba.sum(axis=0), positive_index, smoother.peak)


def set_positive_probability(weights: np.ndarray, positive_index: int, score: float) -> np.ndarray:
    """Return probabilities with `score` at `positive_index`, and the others in proportion to `weights`."""
    negative_weights = np.delete(weights, positive_index) + np.finfo(float).tiny
    return np.insert(negative_weights / negative_weights.sum() * (1 - score), positive_index, score)
