"""Locate the flames in an image with the pretrained `masks` model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fire.detection.cascade import load_pretrained_model
from fire.io.images import read_image, read_image_shape, write_prediction_image
from fire.pipelines.masks.model import FlameSegmenter
from fire.vision.blobs import draw_overlay, regions

MAX_BOX_COUNT = 20


@dataclass(frozen=True)
class DetectionRequest:
    """An image file or RGB uint8 array, the files to write for it, and whether boxes are requested."""

    source: Path | np.ndarray
    mask_path: Path | None
    overlay_path: Path | None
    needs_boxes: bool = True


def localize_flames(request: DetectionRequest, is_fire: bool) -> list[list[int]]:
    """Write the files of `request`, and return the flames' boxes, largest first.

    A box is [left, top, right, bottom] in pixels. Unless `is_fire`, the mask is empty and there are no boxes.
    """
    source, has_outputs = request.source, bool(request.mask_path or request.overlay_path)
    if is_fire:
        segmenter: FlameSegmenter = load_pretrained_model("masks-full")
        mask, shape, frame_index, _ = segmenter.find_flames(source, full_size=has_outputs)
    elif has_outputs:
        shape = read_image_shape(source) if isinstance(source, Path) else (source.shape[0], source.shape[1])
        mask, frame_index = np.zeros(shape, bool), 0
    else:
        return []
    scale = np.tile(np.divide(shape, mask.shape)[::-1], 2)
    boxes = [np.rint(scale * region[:4]).astype(int).tolist() for region in regions(mask)[:MAX_BOX_COUNT]]
    if request.mask_path:
        write_prediction_image(request.mask_path, mask)
    if request.overlay_path:
        image = read_image(source, frame_index=frame_index) if isinstance(source, Path) else source
        write_prediction_image(request.overlay_path, draw_overlay(image, mask, boxes))
    return boxes
