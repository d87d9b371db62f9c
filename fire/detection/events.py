"""The events of a monitored video: alarms, and intervals that could not be assessed."""

from dataclasses import dataclass, replace
from typing import Literal

from fire.pipelines.clips.coverage import format_timestamp
from fire.pipelines.clips.windows import FAULT_DESCRIPTIONS, Fault

EventKind = Literal["alarm", "lost"] | Fault

EVENT_DESCRIPTIONS = {"alarm": "alarm", "lost": "source lost"} | FAULT_DESCRIPTIONS


@dataclass(frozen=True)
class Event:
    """An alarm or a fault. It is emitted once when it is detected, and again with its `end`.

    Attributes
    ----------
    kind : str
        A key of `EVENT_DESCRIPTIONS`.
    start : float
        Seconds from the first frame.
    end : float or None
        Seconds from the first frame; None in a start event.
    peak : float or None
        The maximum score of an alarm so far.
    time : float
        The timestamp, in seconds, at which the event was emitted.

    Examples
    --------
    >>> print(Event("alarm", 61, 3725.5, 0.934, 3728.5))
    alarm from 0:01:01.0 to 1:02:05.5, peak score 0.93
    """

    kind: EventKind
    start: float
    end: float | None
    peak: float | None
    time: float

    def __str__(self) -> str:
        end_text = "" if self.end in (None, self.start) else f" to {format_timestamp(self.end or 0)}"
        score_text = "" if self.peak is None else f", peak score {self.peak:.2f}"
        return f"{EVENT_DESCRIPTIONS[self.kind]} from {format_timestamp(self.start)}{end_text}{score_text}"


class EventDebouncer:
    """Convert a per-window condition into start and end events.

    Parameters
    ----------
    kind : str
        The kind of the events.
    min_duration : float
        Seconds for which the condition must be true before the start event is emitted.
    clear_timeout : float
        Seconds for which the condition must be false before the end event is emitted.
    """

    def __init__(self, kind: EventKind, *, min_duration: float = 0, clear_timeout: float = 0) -> None:
        self.kind, self.min_duration, self.clear_timeout = kind, min_duration, clear_timeout
        self._pending_event: Event | None = None
        self.is_reported = False

    def mark_active(self, start: float, end: float, time: float, score: float | None = None) -> list[Event]:
        """Record the condition from `start` to `end`, and return the start event if it is due."""
        previous = self._pending_event or Event(self.kind, start, end, score, time)
        peak = None if score is None else max(score, previous.peak or 0)
        self._pending_event = replace(previous, end=end, peak=peak, time=time)
        if self.is_reported or end - previous.start < self.min_duration:
            return []
        self.is_reported = True
        return [replace(self._pending_event, end=None)]

    def mark_inactive(self, time: float) -> list[Event]:
        """Return the end event if `clear_timeout` has elapsed at `time`."""
        if self._pending_event is None or time - self._pending_event.time < self.clear_timeout:
            return []
        return self.close_event(time)

    def close_event(self, time: float) -> list[Event]:
        """Return the end event if a start event was emitted, and reset."""
        event = self._pending_event if self.is_reported else None
        self._pending_event, self.is_reported = None, False
        return [replace(event, time=time)] if event else []
