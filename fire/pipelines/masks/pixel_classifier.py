"""The method `full`: a trained kernel ELM that classifies candidate pixels."""

from dataclasses import dataclass

import cv2
import numpy as np

from fire.models.expansion import KernelExpansion
from fire.pipelines.masks.features import PixelFeatures, compute_pixel_features
from fire.vision.blobs import fill_holes, keep_seeded_components
from fire.vision.resize import NormalizedImage

BLOCK_SIZE = 2048  # pixels, so that the kernel matrix fits in the CPU cache
BACKGROUND_MARGIN = -1.5
UNCERTAINTY_MARGIN = 0.1
SEED_MARGIN = 0.8  # the minimum of a region's peak margin
HOLE_MARGIN = -0.8  # the minimum for a pixel enclosed by flame


@dataclass(frozen=True)
class PixelClassifier:
    """A kernel expansion of `(features - offset) @ projection`, whose score is half the log-odds of flame."""

    offset: np.ndarray
    projection: np.ndarray
    expansion: KernelExpansion

    def segment(self, view: NormalizedImage, threshold: float) -> np.ndarray:
        """Return the boolean (height, width) flame mask of `view`, at the probability `threshold`."""
        margins = self.compute_margins(compute_pixel_features(view), float(np.arctanh(2 * threshold - 1)))
        mask = keep_seeded_components(margins > 0, cv2.blur(margins, (3, 3)) > SEED_MARGIN)
        return fill_holes(mask) & (margins > HOLE_MARGIN)

    def compute_margins(self, features: PixelFeatures, min_score: float) -> np.ndarray:
        """Return each pixel's score minus `min_score`, from a stride-2 grid refined near boundaries."""
        candidates = features.candidates
        height, width = candidates.shape
        project = features.make_projector(self.offset, self.projection)

        def score_pixels(margins: np.ndarray, mask: np.ndarray) -> None:
            indices = np.flatnonzero(mask)
            for start in range(0, len(indices), BLOCK_SIZE):
                block = indices[start : start + BLOCK_SIZE]
                margins.put(block, self.expansion.compute_scores(project(block))[:, 0] - min_score)

        grid = np.zeros_like(candidates)
        grid[::2, ::2] = True
        margins: np.ndarray = np.full(candidates.shape, BACKGROUND_MARGIN, np.float32)
        score_pixels(margins, candidates & grid)
        coarse, kernel = np.ascontiguousarray(margins[::2, ::2]), np.ones((3, 3), np.uint8)
        is_uncertain = cv2.dilate(coarse, kernel) > -UNCERTAINTY_MARGIN
        is_uncertain &= cv2.erode(coarse, kernel) < UNCERTAINTY_MARGIN
        margins, edge = (
            cv2.resize(plane, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)[:height, :width].copy()
            for plane in (coarse, is_uncertain.view(np.uint8))
        )
        margins[~candidates] = BACKGROUND_MARGIN
        score_pixels(margins, candidates & edge.view(bool) & ~grid)
        return margins
