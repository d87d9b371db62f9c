"""Convert boxes, polygons and run-length encodings (RLE) to fractions of the upright image."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from pycocotools import mask as coco_mask

from fire.io.images import read_image_shape, read_orientation
from fire.utils.errors import InputError
from fire.vision.resize import resize_mask

type Box = tuple[float, float, float, float]
type Segment = list[float] | dict[str, Any]
"""A polygon [x1, y1, x2, y2, ...] in fractions of the image, or a compressed COCO RLE."""

DECIMALS = 4
# A pixel coordinate such as 1/32 is a tie at `DECIMALS`, which YOLO's six decimals would break at random.
TIE_OFFSET = 2e-6
MAX_OVERSHOOT_FRACTION, MAX_OVERSHOOT_PIXELS = 0.01, 2  # rounding, and coordinates that start at 1
ASPECT_TOLERANCE = 0.02
# By EXIF orientation: whether x and y are reversed, after they are swapped.
TRANSPOSED_ORIENTATIONS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


class Instance(NamedTuple):
    """An annotated object. `box` is (left, top, right, bottom), in fractions of the upright image."""

    name: str
    box: Box
    segments: Sequence[Segment] = ()
    is_crowd: bool = False


@dataclass(frozen=True)
class CoordinateSystem:
    """The `width` and `height` that coordinates refer to, and the EXIF `orientation` still to be applied."""

    width: float = 1
    height: float = 1
    orientation: int = 1

    @classmethod
    def from_image(cls, path: Path, width: Any, height: Any) -> Self:
        """Compare the `width` and `height` that an annotation declares (0 or None if not) with its image."""
        upright_height, upright_width = read_image_shape(path)
        width, height = float(width or 0), float(height or 0)
        if not (width and height):
            return cls(upright_width, upright_height)
        if abs(width * upright_height / (height * upright_width) - 1) <= ASPECT_TOLERANCE:
            return cls(width, height)
        is_transposed = abs(width * upright_width / (height * upright_height) - 1) <= ASPECT_TOLERANCE
        if is_transposed and (orientation := read_orientation(path)) in TRANSPOSED_ORIENTATIONS:
            return cls(width, height, orientation)  # the annotation tool ignored EXIF
        raise InputError(
            f"declares the size {width:g}x{height:g}, but {path.name} is {upright_width}x{upright_height}"
        )

    def convert_box(self, left: float, top: float, right: float, bottom: float) -> Box:
        """Normalize and clip a box; raise `InputError` if it exceeds the image by more than rounding."""
        for start, end, size in ((left, right, self.width), (top, bottom, self.height)):
            margin = max(MAX_OVERSHOOT_FRACTION * size, MAX_OVERSHOOT_PIXELS if size > 1 else 0)
            if not -margin <= start <= end <= size + margin:
                bounds = f"{self.width:g}x{self.height:g}" if size > 1 else "coordinates from 0 to 1"
                problem = "has a negative size" if end < start else f"is outside its image ({bounds})"
                raise InputError(f"the box from ({left:g}, {top:g}) to ({right:g}, {bottom:g}) {problem}")
        x1, y1, x2, y2 = (
            min(max(value, 0.0), 1.0) for value in self._convert_points([left, top, right, bottom])
        )
        return min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)

    def convert_polygons(self, polygons: Sequence[Sequence[float]]) -> tuple[Box, list[Segment]]:
        """Return the bounding box and the segments of `polygons`, each [x1, y1, x2, y2, ...]."""
        if any(len(polygon) % 2 for polygon in polygons):
            raise InputError("a polygon has an odd number of coordinates")
        points = np.concatenate(polygons, dtype=float).reshape(-1, 2)
        box = self.convert_box(*points.min(axis=0).tolist(), *points.max(axis=0).tolist())
        return box, [self._convert_points(polygon) for polygon in polygons if len(polygon) >= 6]

    def convert_mask(self, mask: np.ndarray) -> tuple[Box, list[Segment]]:
        """Return the bounding box and the RLE segment of the HxW `mask`."""
        if self.orientation in TRANSPOSED_ORIENTATIONS:
            reverse_x, reverse_y = TRANSPOSED_ORIENTATIONS[self.orientation]
            mask = mask.T[:: -1 if reverse_y else 1, :: -1 if reverse_x else 1]
        rle = coco_mask.encode(np.asfortranarray(mask, np.uint8))
        left, top, width, height = coco_mask.toBbox(rle).tolist()
        box = CoordinateSystem(*mask.shape[::-1]).convert_box(left, top, left + width, top + height)
        return box, [{"size": rle["size"], "counts": rle["counts"].decode()}]

    def _convert_points(self, values: Sequence[float]) -> list[float]:
        points: list[float] = []
        for x, y in zip(values[::2], values[1::2], strict=True):
            point = x / self.width, y / self.height
            if self.orientation in TRANSPOSED_ORIENTATIONS:
                reverse_x, reverse_y = TRANSPOSED_ORIENTATIONS[self.orientation]
                point = 1 - point[1] if reverse_x else point[1], 1 - point[0] if reverse_y else point[0]
            points += round(point[0] + TIE_OFFSET, DECIMALS), round(point[1] + TIE_OFFSET, DECIMALS)
        return points


def decode_rle(rle: dict[str, Any]) -> np.ndarray:
    """Decode a compressed or uncompressed COCO `rle` to a boolean HxW mask."""
    height, width = rle["size"]
    if isinstance(rle["counts"], list):
        if sum(rle["counts"]) != height * width:
            raise InputError(f"the RLE counts sum to {sum(rle['counts'])}, expected {height * width}")
        rle = coco_mask.frPyObjects(rle, height, width)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # pycocotools on NumPy 2
        return coco_mask.decode(rle).astype(bool)


def rasterize_segments(segments: Sequence[Segment], shape: tuple[int, ...]) -> np.ndarray:
    """Return the union of `segments` as a boolean mask of the (height, width) that starts `shape`."""
    height, width = shape[:2]
    mask = np.zeros((height, width), bool)
    polygons = [
        (np.reshape(segment, (-1, 2)) * (width, height)).ravel().tolist()
        for segment in segments
        if isinstance(segment, list)
    ]
    if polygons:
        mask |= decode_rle(coco_mask.merge(coco_mask.frPyObjects(polygons, height, width)))
    for segment in segments:
        if isinstance(segment, dict):
            mask |= resize_mask(decode_rle(segment), shape)
    return mask
