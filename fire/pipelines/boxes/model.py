"""The object detector: an ONNX graph on ONNX Runtime, with tiling, suppression and serialization."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import cv2
import numpy as np

from fire.features.extractor import MIN_FIRE_SIDE, ImageRequirements, map_batches
from fire.inference.image_scan import ImageScan
from fire.inference.model import Prediction, make_error_prediction
from fire.io.images import ImageFrame
from fire.io.inputs import InputSource, make_input_list
from fire.io.serialization import Arrays, Header, write_model_file
from fire.networks.box_augmentation import resize_image
from fire.vision.tiles import list_tiles

FIRE_CLASS = "fire"
BOX_COLUMNS = ("left", "top", "right", "bottom")
MAX_OVERLAP = 0.4  # the IoU above which a box suppresses a lower-scored one of its class
MAX_DETECTION_COUNT = 100  # per image, as in COCO
MIN_MONOCHROME_FRACTION = 0.2  # of the training images, for a fire model to assess gray input
BATCH_SIZE = 32


class Detection(TypedDict):
    """One object, with its box in pixels of the upright image."""

    label: str
    score: float
    left: float
    top: float
    right: float
    bottom: float


class BoxPrediction(Prediction):
    """A `Prediction` with `detections`, which is None if there is an error."""

    detections: list[Detection] | None


class FrameResult(NamedTuple):
    """The image-level score of each class, and the detections by descending score."""

    class_scores: np.ndarray
    detections: list[Detection]


@dataclass(frozen=True)
class ObjectDetector:
    """A model of the `boxes` pipeline.

    Parameters
    ----------
    about : dict
        The metadata. Prediction reads `classes`, `positive`, `features`, `params` and the image profile.
    graph : bytes
        The ONNX model. It maps `images` (1, 3, size, size; RGB from 0 to 255), and `proposals` if it has that
        input, to `image_logits` (1, class_count), `box_logits` (1, box_count, class_count) and `boxes`
        (1, box_count, 4; pixels). Its initializers are the weights for fine-tuning.
    """

    about: dict[str, Any]
    graph: bytes

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of the graph's outputs."""
        return self.about["classes"]

    @property
    def has_fire_class(self) -> bool:
        """Whether one of the classes is fire."""
        return FIRE_CLASS in map(str.casefold, self.classes)

    @property
    def negative_label(self) -> str:
        """The label of an image without any class."""
        return "interference" if self.has_fire_class else "background"

    @cached_property
    def requirements(self) -> ImageRequirements:
        """What `predict` checks in each frame."""
        return ImageRequirements(
            decode_side=2 * self.about["features"]["image_size"],  # enough for the short side too
            min_side=min(MIN_FIRE_SIDE, int(self.about["median_short_side"] * 0.75)),
            needs_color=self.has_fire_class and self.about["monochrome_fraction"] < MIN_MONOCHROME_FRACTION,
            uses_tiles=True,
        )

    def predict(self, sources: Iterable[InputSource]) -> Iterator[BoxPrediction]:
        """Yield the label, score and detections of each path or RGB uint8 array in `sources`."""
        inputs = make_input_list(sources)
        return map_batches(
            lambda batch: list(map(self._predict_source, batch)), inputs, "Detecting", BATCH_SIZE
        )

    def detect_objects(self, frame: ImageFrame, min_score: float) -> FrameResult:
        """Run the graph on `frame` and on its tiles, and keep the detections that reach `min_score`."""
        height, width = frame.pixels.shape[:2]
        outputs = []
        for rows, columns in (np.s_[:, :], *list_tiles(frame.pixels.shape)):
            view = frame.pixels[rows, columns]
            class_scores, scores, boxes = self._run_graph(view)
            boxes = boxes * np.tile(view.shape[1::-1], 2) + np.tile([columns.start or 0, rows.start or 0], 2)
            outputs.append((class_scores, scores, boxes / [width, height, width, height]))
        class_scores, scores, boxes = map(np.concatenate, zip(*outputs, strict=True))
        boxes = (boxes * np.tile(frame.shape[::-1], 2)).round(2)
        has_area = (boxes[:, 2:] > boxes[:, :2]).all(1)
        box_indices, class_indices = np.nonzero((scores >= min_score) & has_area[:, None])
        boxes, scores = boxes[box_indices], scores[box_indices, class_indices]
        detections = []
        for index in suppress_overlaps(boxes, scores, class_indices):
            left, top, right, bottom = boxes[index].tolist()
            label, score = self.classes[class_indices[index]], round(float(scores[index]), 6)
            detections.append(
                Detection(label=label, score=score, left=left, top=top, right=right, bottom=bottom)
            )
        return FrameResult(class_scores.max(0), detections)

    def decode_scores(self, class_scores: np.ndarray) -> tuple[str, float]:
        """Return the label and the score of an image with `class_scores`.

        The label is the positive class if it reaches `image_threshold`, or else the best class that does, or
        else `negative_label`. The score is that of the positive class, or without one, of the best class.
        """
        best_index, positive = int(class_scores.argmax()), self.about["positive"]
        score_index = self.classes.index(positive) if positive else best_index
        threshold = self.about["params"]["tune"]["image_threshold"]
        labels = (
            self.classes[index] for index in (score_index, best_index) if class_scores[index] >= threshold
        )
        return next(labels, self.negative_label), round(float(class_scores[score_index]), 6)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the model to the safetensors file `path`; `overwrite` also replaces a foreign file."""
        arrays = {"graph": np.frombuffer(self.graph, np.uint8)}
        write_model_file(Path(path), {"about": self.about}, arrays, overwrite=overwrite)

    @classmethod
    def from_state(cls, header: Header, arrays: Arrays) -> ObjectDetector:
        """Build a model from the `header` and `arrays` of its file."""
        return cls(header["about"], arrays["graph"].tobytes())

    def _run_graph(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the class scores (1, class_count), box scores and boxes (as fractions) of `image`."""
        session, size = _create_session(self.graph), self.about["features"]["image_size"]
        inputs = {"images": resize_image(image, size, size).transpose(2, 0, 1)[None].astype(np.float32, "C")}
        if len(session.get_inputs()) > 1:
            from fire.pipelines.boxes.proposals import propose_regions

            inputs["proposals"] = size * propose_regions(image)[None]
        image_logits, box_logits, boxes = session.run(None, inputs)
        class_scores, scores = (0.5 + 0.5 * np.tanh(logits / 2) for logits in (image_logits, box_logits[0]))
        return class_scores, scores, (boxes[0] / size).clip(0, 1)

    def _predict_source(self, source: InputSource) -> BoxPrediction:
        scan, predictions = ImageScan(source, self.requirements), []
        for _, frame in scan:
            result = self.detect_objects(frame, self.about["params"]["tune"]["box_threshold"])
            label, score = self.decode_scores(result.class_scores)
            predictions.append(
                BoxPrediction(label=label, score=score, error=None, detections=result.detections)
            )
        # Only a positive label is valid for an input that was not fully assessed.
        positive_labels: Sequence[str] = [self.about["positive"]] if self.about["positive"] else self.classes
        if (error := scan.get_error()) and not any(row["label"] in positive_labels for row in predictions):
            return {**make_error_prediction(error), "detections": None}
        return max(
            predictions,
            key=lambda row: (row["label"] in positive_labels, row["label"] in self.classes, row["score"]),
        )


def suppress_overlaps(boxes: np.ndarray, scores: np.ndarray, class_indices: np.ndarray) -> list[int]:
    """Apply non-maximum suppression within each class, and return the kept indices by descending score.

    `boxes` has shape (box_count, 4): left, top, right and bottom.
    """
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(float)
    indices = cv2.dnn.NMSBoxesBatched(
        rectangles.tolist(), scores.tolist(), class_indices.tolist(), 0, MAX_OVERLAP
    )
    return list(map(int, indices[:MAX_DETECTION_COUNT]))


@lru_cache(maxsize=4)  # a session cannot be pickled, so each worker process creates its own
def _create_session(graph: bytes) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library initializes
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # the Windows backend ignores the variable
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # batches run in parallel
    options.log_severity_level = 3  # errors only
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
