"""Find fire in images, videos, cameras and streams, with the pretrained models."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fire.api import Row, assemble_rows, isolate_failures, make_row
from fire.detection.cascade import check_method, classify_sources, resolve_model_names
from fire.detection.localization import DetectionRequest, localize_flames
from fire.features.extractor import map_batches
from fire.io.inputs import (
    InputSource,
    collect_inputs,
    escape_undecodable,
    get_input_paths,
    make_input_list,
    make_output_paths,
)
from fire.io.overwrite import check_output_directory, check_outputs
from fire.io.urls import get_display_name, is_live, redact_arguments
from fire.utils.errors import InputError
from fire.utils.parallel import MIN_VIDEOS, map_items

if TYPE_CHECKING:
    from fire.detection.events import Event  # imports the video library

COLUMNS = {"file": str, "label": str, "score": float, "boxes": list, "alarms": list, "error": str}
BATCH_SIZE = 16

Inputs = InputSource | int | Iterable[InputSource | int]


def detect(
    inputs: Inputs,
    *,
    method: str = "full",
    boxes: bool | None = None,
    masks: str | Path | None = None,
    overlays: str | Path | None = None,
    seconds: float | None = None,
    overwrite: bool = False,
) -> list[Row]:
    """Label each image or video as fire or interference.

    Parameters
    ----------
    inputs : str, Path, array, int, or an iterable of these
        Files, directories, RGB uint8 arrays of shape (height, width, 3), and one stream URL or camera index.
    method : {"full", "deep"}, default "full"
        With "deep", a larger network checks the candidates.
    boxes : bool, optional
        Locate the flames. By default, images found in a directory get boxes only with `masks` or `overlays`.
    masks, overlays : str or Path, optional
        Directories into which masks and annotated copies are written.
    seconds : float, optional
        The duration of each video to examine.
    overwrite : bool, default False
        Replace files in `masks` and `overlays` that flamelab did not write.

    Returns
    -------
    list of dict
        A row per input, with file, label, score, boxes ([left, top, right, bottom] in pixels), alarms
        ([start, end, peak score], in seconds) and error. An unusable input has an error and no label.
    """
    return list(Detector(method, boxes, masks, overlays, seconds, overwrite).generate_rows(inputs))


@dataclass(frozen=True)
class Detector:
    """The options of `detect`, and a callback that receives each video's name and events."""

    method: str = "full"
    boxes: bool | None = None
    masks: str | Path | None = None
    overlays: str | Path | None = None
    seconds: float | None = None
    overwrite: bool = False
    on_event: Callable[[str, Event], None] = lambda name, event: None

    def generate_rows(
        self, inputs: Inputs, *, table_path: Path | None = None, event_log: Path | None = None
    ) -> Iterator[Row]:
        """Check all outputs, including the caller's, and return the rows lazily: a live source comes last."""
        check_method(self.method)
        sources = make_input_list(inputs)
        live_sources = [source for source in sources if is_live(source)]
        if len(live_sources) > 1:
            raise InputError(f"`inputs` may hold one camera or stream, got {len(live_sources)}.")
        file_sources = [source for source in sources if not is_live(source)]
        items = collect_inputs(file_sources, ["image", "video"], [self.masks, self.overlays])
        images = [item for item in items if item.media_type == "image"]
        videos = [item for item in items if item.media_type == "video"]
        mask_paths = make_output_paths(images, self.masks, ".png")
        overlay_paths = make_output_paths(images, self.overlays, ".jpg")
        video_paths = make_output_paths(videos, self.overlays, ".mp4")
        outputs = [*mask_paths, *overlay_paths, *video_paths, table_path]
        check_outputs(outputs, overwrite=self.overwrite, inputs=get_input_paths(items), event_log=event_log)
        if live_sources and self.overlays:
            check_output_directory(Path(self.overlays))
        sources = [item.source for item in images]
        needs_boxes = [not item.relative_path if self.boxes is None else self.boxes for item in images]
        requests = list(map(DetectionRequest, sources, mask_paths, overlay_paths, needs_boxes, strict=True))
        model_names = resolve_model_names(self.method) if images else ()  # videos need no download
        video_jobs = [(item.source, path) for item, path in zip(videos, video_paths, strict=True)]
        # An interrupted worker could leave a partial annotated video, so those are written in this process.
        map_videos: Any = map if self.overlays else partial(map_items, min_work=MIN_VIDEOS)
        results = {
            "image": map_batches(partial(_detect_batch, model_names), requests, "Detecting", BATCH_SIZE),
            "video": map_videos(lambda job: self._watch_source(*job), video_jobs),
        }
        return chain(assemble_rows(COLUMNS, items, results), map(self._watch_live_source, live_sources))

    def _watch_live_source(self, source: str | int) -> Row:
        with _reserve_recording(Path(self.overlays)) if self.overlays else nullcontext() as annotated:
            return make_row(COLUMNS, get_display_name(source), self._watch_source(source, annotated))

    def _watch_source(self, source: Any, annotated: Path | None) -> Row:
        from fire.detection.video import watch  # images need no video library

        events = watch(
            source, method=self.method, annotated=annotated, seconds=self.seconds, overwrite=self.overwrite
        )
        alarms = []
        try:
            for event in events:
                self.on_event(escape_undecodable(events.name), event)
                if event.kind == "alarm" and event.end is not None:
                    alarms.append([round(value or 0, 3) for value in (event.start, event.end, event.peak)])
        except InputError:
            pass  # `events.row()` reports it
        except KeyboardInterrupt:
            if not is_live(source):  # Ctrl-C is the normal end of a live source
                raise
            events.close()
        except Exception as error:
            events.close()
            reason = redact_arguments(f"{type(error).__name__}: {error}", [str(source)])
            return {"alarms": alarms, "error": f"{events.name}: {reason}"}
        return {"alarms": alarms, **events.row()}


def _detect_batch(model_names: Sequence[str], requests: Sequence[DetectionRequest]) -> list[Row | Exception]:
    return list(isolate_failures(partial(_detect_images, model_names), requests))


def _detect_images(model_names: Sequence[str], requests: Sequence[DetectionRequest]) -> Iterator[Row]:
    predictions = classify_sources([request.source for request in requests], model_names)
    for request, prediction in zip(requests, predictions, strict=True):
        result: Row = dict(prediction)
        try:
            if not result["error"] and (request.needs_boxes or request.mask_path or request.overlay_path):
                result["boxes"] = localize_flames(request, result["label"] == "fire")
        except InputError as error:
            result = {"error": str(error)}
        yield result


@contextmanager
def _reserve_recording(directory: Path) -> Iterator[Path]:
    """Create an unused live-<n>.mp4 atomically, so that concurrent commands get distinct files."""
    directory.mkdir(parents=True, exist_ok=True)
    for index in count(1):
        with suppress(FileExistsError):
            (path := directory / f"live-{index}.mp4").touch(exist_ok=False)
            break
    try:
        yield path
    finally:
        if path.is_file() and not path.stat().st_size:
            path.unlink()
