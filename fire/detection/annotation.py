"""Write a copy of a video with the state of its `AlarmMonitor` drawn on each frame."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import cv2
import numpy as np

from fire.detection.alarm_monitor import AlarmMonitor
from fire.detection.events import EVENT_DESCRIPTIONS
from fire.io.video import Frame
from fire.io.video_writer import open_video_writer
from fire.pipelines.clips.coverage import format_timestamp

MAX_SIDE = 1280  # pixels
RED, AMBER, GRAY, WHITE = (220, 30, 30), (200, 130, 0), (40, 40, 40), (255, 255, 255)


@contextmanager
def open_annotator(
    path: Path | None, monitor: AlarmMonitor, max_seconds: float | None, *, is_live: bool = False
) -> Iterator[Callable[[Frame], Frame]]:
    """Yield a function that writes a frame, with the current state of `monitor`, and returns it unchanged.

    Parameters
    ----------
    path : Path or None
        The output video. With None, nothing is written.
    monitor : AlarmMonitor
    max_seconds : float or None
        Frames from this timestamp on are not written.
    is_live : bool, default False
        See `open_video_writer`.
    """
    with ExitStack() as stack:
        write = None

        def annotate_frame(frame: Frame) -> Frame:
            nonlocal write
            if path and frame.time < (max_seconds or np.inf):
                if write is None:
                    write = stack.enter_context(open_video_writer(path, 1 / frame.duration, is_live=is_live))
                write(_draw_status(frame, monitor), frame.time)
            return frame

        yield annotate_frame


def _draw_status(frame: Frame, monitor: AlarmMonitor) -> np.ndarray:
    image = frame.to_rgb(min(frame.long_side, MAX_SIDE)).copy()
    height, width = image.shape[:2]
    fault = monitor.active_fault
    status, color = (EVENT_DESCRIPTIONS[fault], AMBER) if fault else ("monitoring", GRAY)
    if monitor.alarm.is_reported:
        status, color = "ALARM", RED
        box = (monitor.locate_alarm() * [width, height, width, height]).astype(int).tolist()
        cv2.rectangle(image, box[:2], box[2:], RED, max(2, width // 320))
    score_text = "" if monitor.score is None else f"  score {monitor.score:.2f}"
    text, banner_height = f"{format_timestamp(frame.time)}  {status}{score_text}", max(14, width // 28)
    image[:banner_height] = color
    origin = (banner_height // 3, banner_height * 3 // 4)
    return cv2.putText(image, text, origin, cv2.FONT_HERSHEY_SIMPLEX, banner_height / 44, WHITE)
