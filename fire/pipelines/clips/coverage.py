"""Track which parts of a video could not be assessed, and decide whether they are material."""

from dataclasses import dataclass

from fire.pipelines.clips.windows import FAULT_DESCRIPTIONS, MIN_SAMPLE_COUNT, WINDOW_DURATION, Fault, Window
from fire.utils.errors import InputError

MAX_DROPOUT_SECONDS = 5.0  # a longer unassessed interval is material in a video of any length
TOLERATED_SECONDS = 2.0  # up to this total, unassessed time is material only if it is most of the video
MAX_UNASSESSED_FRACTION = 0.2
MAX_LISTED_INTERVALS = 5


@dataclass
class _Interval:
    fault: Fault
    start: float
    end: float

    def __str__(self) -> str:
        start, end = map(format_timestamp, (self.start, self.end))
        return f"{FAULT_DESCRIPTIONS[self.fault]} from {start} to {end}"


class Coverage:
    """Accumulate the unassessed time of one video, in constant memory."""

    def __init__(self) -> None:
        self.has_scores = False
        self._duration = self._unassessed_seconds = 0.0
        self._dropout_start = self._dropout_end = self._longest_dropout = 0.0
        self._intervals: list[_Interval] = []
        self._omitted_count = 0

    def add_window(self, window: Window) -> None:
        """Record the next window of the video."""
        self._duration = window.end
        self.has_scores |= window.fault is None
        is_remainder = window.end - window.start < WINDOW_DURATION / 2 and window.start > self._dropout_end
        if not window.faults or is_remainder:
            return
        fault, start = min(window.faults.items(), key=lambda item: item[1])
        start = max(start, self._dropout_end)  # a freeze is dated back to its first frame
        if start > self._dropout_end:
            self._dropout_start = start
        self._dropout_end = window.end
        self._longest_dropout = max(self._longest_dropout, window.end - self._dropout_start)
        self._unassessed_seconds += window.end - start
        if self._intervals and (self._intervals[-1].fault, self._intervals[-1].end) == (fault, start):
            self._intervals[-1].end = window.end
            return
        if len(self._intervals) == MAX_LISTED_INTERVALS:
            self._intervals.remove(min(self._intervals, key=lambda interval: interval.end - interval.start))
            self._omitted_count += 1
        self._intervals.append(_Interval(fault, start, window.end))

    def make_error(self, name: object) -> InputError | None:
        """Return the error that replaces a negative prediction for video `name`, or None if that is valid."""
        faults = {interval.fault for interval in self._intervals}
        if not self.has_scores and faults == {"black"}:
            return InputError(f"{name}: the video is all black; is the camera covered or off?")
        if not self.has_scores and faults <= {"slow"}:
            reason = f"no second of it has {MIN_SAMPLE_COUNT} frames at least 0.1 s apart"
            return InputError(f"{name}: too short or too slow: {reason}. Pass single frames as images.")
        max_seconds = max(TOLERATED_SECONDS, MAX_UNASSESSED_FRACTION * self._duration)
        max_seconds = min(max_seconds, self._duration / 2)
        is_material = self._longest_dropout > MAX_DROPOUT_SECONDS or self._unassessed_seconds > max_seconds
        if self.has_scores and not is_material:
            return None
        details = list(map(str, self._intervals))
        if self._omitted_count:
            details.append(f"{self._omitted_count} more intervals")
        summary = f"{self._unassessed_seconds:.1f} s of {self._duration:.1f} s could not be assessed"
        return InputError(f"{name}: {summary}: {'; '.join(details)}")


def format_timestamp(seconds: float) -> str:
    """Format `seconds` as H:MM:SS.S."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"
