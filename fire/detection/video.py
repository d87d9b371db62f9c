"""Monitor a video file, a camera or a stream for fire."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import cast

import numpy as np

from fire.detection.alarm_monitor import AlarmMonitor, add_second_stage
from fire.detection.annotation import open_annotator
from fire.detection.cascade import check_method, classify_sources, get_pretrained_path, resolve_model_names
from fire.detection.events import EVENT_DESCRIPTIONS, Event
from fire.inference.classification_model import ClassificationModel
from fire.inference.model import Model, Prediction, make_error_prediction
from fire.io.overwrite import check_outputs
from fire.io.streams import StreamDisconnectedError, read_live_frames
from fire.io.urls import get_display_name, is_live
from fire.io.video import Frame, read_frames
from fire.io.video_writer import check_video_suffix
from fire.pipelines.clips.config import FeatureConfig
from fire.pipelines.clips.coverage import format_timestamp
from fire.pipelines.clips.features import compute_window_features
from fire.pipelines.clips.windows import Window, split_windows
from fire.pipelines.registry import load_model
from fire.utils.errors import InputError


def watch(
    source: str | Path | int,
    *,
    model: Model | str | Path | None = None,
    method: str = "full",
    annotated: str | Path | None = None,
    seconds: float | None = None,
    overwrite: bool = False,
) -> EventStream:
    """Return an iterator over the events of a video, each emitted as soon as it is detected.

    Parameters
    ----------
    source : str, Path or int
        A video file, a stream URL or a camera index.
    model : Model, str or Path, optional
        A `clips` model with a positive class, or its file. By default, the pretrained model.
    method : {"full", "deep"}, default "full"
        With "deep", the pretrained image models also score each candidate window.
    annotated : str or Path, optional
        The path of an annotated copy to write.
    seconds : float, optional
        The duration of video after which to stop.
    overwrite : bool, default False
        Let `annotated` replace a file that flamelab did not write.

    Returns
    -------
    EventStream
    """
    check_method(method)
    if seconds is not None and not seconds > 0:
        raise InputError(f"`seconds` must be greater than 0, got {seconds}.")
    if annotated is not None:
        annotated, input_paths = Path(annotated), [] if is_live(source) else [Path(str(source))]
        check_video_suffix(annotated)
        if annotated.resolve() in map(Path.resolve, input_paths):
            raise InputError(f"{annotated}: `annotated` must differ from `source`.")
        check_outputs([annotated], overwrite=overwrite, inputs=input_paths)
    return EventStream(source, _create_monitor(model, method), annotated, seconds)


class EventStream(Iterator[Event]):
    """One pass over a source. Iterating raises `InputError` if it is unreadable, all black or lost."""

    def __init__(
        self, source: str | Path | int, monitor: AlarmMonitor, annotated: Path | None, seconds: float | None
    ) -> None:
        self.name = get_display_name(source)
        self._monitor, self._annotated_path, self._max_seconds = monitor, annotated, seconds
        self._events = self._watch_live(source) if is_live(source) else self._watch_file(Path(str(source)))
        self._error: InputError | None = None

    def __next__(self) -> Event:
        try:
            return next(self._events)
        except InputError as error:
            self._error = error
            raise

    def close(self) -> None:
        """Release the source. The partial annotated video is kept only for a live source."""
        self._events.close()

    def row(self) -> Prediction:
        """Consume the remaining events, and return the label and peak score, or else the error.

        Without an alarm, there is a label only if no material part of the source was left unassessed.
        """
        with suppress(InputError):
            for _ in self:
                pass
        monitor = self._monitor
        if error := self._error or (not monitor.has_alarm and monitor.coverage.make_error(self.name)):
            return make_error_prediction(error)
        label, score = monitor.predict_label()
        return Prediction(label=label, score=score, error=None)

    def _watch_file(self, path: Path) -> Generator[Event]:
        """Yield the events of `path`. Exceptions reach the annotator, which discards its partial output."""
        annotator = open_annotator(self._annotated_path, self._monitor, self._max_seconds)
        try:
            with closing(read_frames(path)) as frames, annotator as annotate_frame:
                yield from self._process_frames(map(annotate_frame, frames))
        except InputError, KeyboardInterrupt:
            yield from self._monitor.close_events()
            raise
        yield from self._monitor.close_events()

    def _watch_live(self, source: str | Path | int) -> Generator[Event]:
        """Yield the events of `source`. The annotator is closed normally, so that its output is kept."""
        monitor, stop_error = self._monitor, None
        annotator = open_annotator(self._annotated_path, monitor, self._max_seconds, is_live=True)
        with closing(read_live_frames(cast(str | int, source))) as frames, annotator as annotate_frame:
            try:
                yield from self._process_frames(map(annotate_frame, frames))
            except GeneratorExit:
                return
            except (InputError, KeyboardInterrupt) as error:
                stop_error = error
        fault = monitor.active_fault
        yield from monitor.close_events()
        if isinstance(stop_error, StreamDisconnectedError):
            yield Event("lost", monitor.time, monitor.time, None, monitor.time)
        if stop_error:
            raise stop_error
        if fault and not monitor.has_alarm:
            reason = f"{EVENT_DESCRIPTIONS[fault]} at the end ({format_timestamp(monitor.time)})"
            raise monitor.coverage.make_error(self.name) or InputError(f"{self.name}: {reason}")

    def _process_frames(self, frames: Iterable[Frame]) -> Iterator[Event]:
        for window in split_windows(frames, self._max_seconds):
            yield from self._monitor.process_window(window)
        if not self._monitor.coverage.has_scores and (error := self._monitor.coverage.make_error(self.name)):
            raise error


def _create_monitor(model: Model | str | Path | None, method: str) -> AlarmMonitor:
    if isinstance(model, str | Path | None):
        model = load_model(model or get_pretrained_path("clips-full"))
    if not isinstance(model, ClassificationModel) or not model.aggregator:
        raise InputError(f"`model` must be a clips model, got a {model.about['pipeline']} model.")
    if (positive_index := model.classifier.positive_index) is None:
        raise InputError("`model` has no positive class to raise an alarm for. Train it with --positive.")
    _ = model.extractor  # raises if the model's features are unknown
    config = FeatureConfig(**model.about["features"])

    def score_motion(window: Window) -> np.ndarray:
        features = compute_window_features(window.frames, model.about["method"], config)
        return model.classifier.predict_proba(features[None])[0]

    if method != "deep":
        return AlarmMonitor(score_motion, model.classifier)
    model_names = resolve_model_names(method)

    def score_frame(frame: np.ndarray) -> float | None:
        return classify_sources([frame], model_names)[0]["score"]

    return AlarmMonitor(add_second_stage(score_motion, positive_index, score_frame), model.classifier)
