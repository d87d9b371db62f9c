"""Convert the windows of one video into alarm and fault events."""

from collections.abc import Callable

import numpy as np

from fire.detection.events import Event, EventDebouncer
from fire.inference.classifier import Classifier
from fire.pipelines.clips.coverage import Coverage
from fire.pipelines.clips.smoothing import ScoreSmoother, set_positive_probability
from fire.pipelines.clips.windows import FAULT_DESCRIPTIONS, Fault, Window
from fire.vision.motion import track_motion_patch

ALARM_CLEAR_TIMEOUT = 3  # seconds without a high score
# Seconds before an event is emitted. `split_windows` marks a gap or a freeze only once it is long enough.
FAULT_DELAYS = {"black": 2, "slow": 3, "grey": 3, "damaged": 2, "small": 3, "gap": 0, "frozen": 0}
MIN_MOTION_SCORE = 0.1  # of the first stage, for the second stage to run
MAX_PROBABILITY = 0.98  # both stages are clipped to it, so that either can override the other

WindowScorer = Callable[[Window], np.ndarray]


class AlarmMonitor:
    """Track the alarm and the faults of one video, in constant memory.

    Parameters
    ----------
    score_window : callable
        Maps a window to probabilities of shape (class_count,).
    classifier : Classifier
        Provides the classes and the threshold. It must have a positive class.

    Attributes
    ----------
    time : float
        The end of the latest window, in seconds.
    score : float or None
        The smoothed score of the latest window; None if it could not be scored.
    """

    def __init__(self, score_window: WindowScorer, classifier: Classifier) -> None:
        self.score_window, self.classifier = score_window, classifier
        self.positive_index = classifier.classes.index(str(classifier.positive))
        self.threshold = 0.5 if classifier.threshold is None else classifier.threshold
        self.alarm = EventDebouncer("alarm", clear_timeout=ALARM_CLEAR_TIMEOUT)
        self.time = 0.0
        self.score: float | None = None
        self.coverage = Coverage()
        self._fault_debouncers = {
            fault: EventDebouncer(fault, min_duration=FAULT_DELAYS[fault]) for fault in FAULT_DESCRIPTIONS
        }
        self._smoother, self._probability_sums = ScoreSmoother(), np.zeros(len(classifier.classes))
        self._alarm_frames: list[np.ndarray] = []
        self._box: np.ndarray | None = None

    @property
    def has_alarm(self) -> bool:
        """Whether the smoothed score has ever reached `threshold`."""
        return self.coverage.has_scores and self._smoother.peak >= self.threshold

    @property
    def active_fault(self) -> Fault | None:
        """The first fault that has a start event and no end event yet."""
        return next((fault for fault, state in self._fault_debouncers.items() if state.is_reported), None)

    def process_window(self, window: Window) -> list[Event]:
        """Score the next `window`, and return the events that start or end with it."""
        self.time, self.score, events = window.end, None, []
        self.coverage.add_window(window)
        for fault, debouncer in self._fault_debouncers.items():
            if fault in window.faults:
                events += debouncer.mark_active(window.faults[fault], window.end, self.time)
            else:
                events += debouncer.mark_inactive(self.time)
        if not window.fault:
            probabilities = self.score_window(window)
            self._probability_sums += probabilities
            self.score = self._smoother.add_score(window.start, float(probabilities[self.positive_index]))
        if self.score is None or self.score < self.threshold:
            return events + self.alarm.mark_inactive(self.time)
        self._alarm_frames, self._box = window.frames, None
        return events + self._raise_alarm(self.score)

    def close_events(self) -> list[Event]:
        """Return the end event of each open event, and the alarm of a video with a single window."""
        is_alarm_due = self._smoother.window_count == 1 and self.has_alarm
        events = self._raise_alarm(self._smoother.peak) if is_alarm_due else []
        for debouncer in (self.alarm, *self._fault_debouncers.values()):
            events += debouncer.close_event(self.time)
        return events

    def locate_alarm(self) -> np.ndarray:
        """Return the current alarm's motion patch: (left, top, right, bottom), as fractions of the frame."""
        if self._box is None:
            self._box = track_motion_patch(self._alarm_frames).box
        return self._box

    def predict_label(self) -> tuple[str, float]:
        """Return the label and the peak score of all scored windows."""
        pooled = set_positive_probability(self._probability_sums, self.positive_index, self._smoother.peak)
        (label,), (score,) = self.classifier.decode_predictions(pooled[None])
        return str(label), float(score)

    def _raise_alarm(self, score: float) -> list[Event]:
        start, end = self._smoother.get_interval(self.threshold)
        return self.alarm.mark_active(start, min(end, self.time), self.time, score)


def add_second_stage(
    score_window: WindowScorer, positive_index: int, score_frame: Callable[[np.ndarray], float | None]
) -> WindowScorer:
    """Return a scorer that averages the log odds of `score_window` and of `score_frame` on the last frame.

    `score_frame` runs only if the probability at `positive_index` is at least `MIN_MOTION_SCORE`, and
    returns None for a frame that it cannot assess.
    """

    def score_both_stages(window: Window) -> np.ndarray:
        probabilities = score_window(window)
        motion_score = probabilities[positive_index]
        if motion_score < MIN_MOTION_SCORE or (frame_score := score_frame(window.frames[-1])) is None:
            return probabilities
        score = float(average_log_odds(motion_score, frame_score))
        return set_positive_probability(probabilities, positive_index, score)

    return score_both_stages


def average_log_odds(first: np.ndarray | float, second: np.ndarray | float) -> np.ndarray:
    """Return the probability whose log odds are the mean of those of `first` and `second`.

    >>> average_log_odds(0.9, np.array([0.1, 0.5, 0.9])).round(3).tolist()
    [0.5, 0.75, 0.9]
    """
    first = np.clip(first, 1 - MAX_PROBABILITY, MAX_PROBABILITY)
    second = np.clip(second, 1 - MAX_PROBABILITY, MAX_PROBABILITY)
    odds = np.sqrt(first * second / ((1 - first) * (1 - second)))
    return odds / (1 + odds)
