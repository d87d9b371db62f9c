"""Region proposals by Selective Search.

Uijlings, van de Sande, Gevers and Smeulders, "Selective Search for Object Recognition", IJCV 104, 2013.
"""

import heapq

import cv2
import numpy as np
from scipy.ndimage import find_objects
from skimage.segmentation import felzenszwalb

SEGMENTATION_SIZE = 160  # pixels per side
SEGMENTATIONS = ((cv2.COLOR_RGB2HSV_FULL, 100), (cv2.COLOR_RGB2LAB, 50))  # color space and scale
MIN_REGION_AREA = 16  # pixels
COLOR_BIN_COUNT, ORIENTATION_COUNT, MAGNITUDE_BIN_COUNT = 25, 8, 4
MAX_PROPOSAL_COUNT = 512


def propose_regions(image: np.ndarray) -> np.ndarray:
    """Return up to `MAX_PROPOSAL_COUNT` boxes of the RGB uint8 `image`, from the top of the hierarchy down.

    Returns
    -------
    ndarray of shape (proposal_count, 4), float32
        Left, top, right and bottom, as fractions of the image.
    """
    image = cv2.resize(image, (SEGMENTATION_SIZE, SEGMENTATION_SIZE), interpolation=cv2.INTER_AREA)
    ranked_boxes = []
    for color_space, scale in SEGMENTATIONS:
        pixels = cv2.cvtColor(image, color_space)
        segments = felzenszwalb(pixels, scale, sigma=0.8, min_size=MIN_REGION_AREA)
        ranked_boxes += list(enumerate(_merge_regions(pixels, segments)[::-1].tolist()))
    boxes = list(dict.fromkeys(tuple(box) for _, box in sorted(ranked_boxes)))
    return np.array(boxes[:MAX_PROPOSAL_COUNT], np.float32) / SEGMENTATION_SIZE


def _merge_regions(pixels: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """Merge the most similar adjacent regions until one remains, and return every region's box, in order."""
    segment_count = segments.max() + 1
    padding = ((0, segment_count - 1), (0, 0))  # a row for each merge
    histograms = np.pad(_compute_histograms(pixels, segments), padding)
    areas = np.bincount(segments.ravel(), minlength=len(histograms))
    boxes = np.pad([(x.start, y.start, x.stop, y.stop) for y, x in find_objects(segments + 1)], padding)
    neighbors: dict[int, set[int]] = {index: set() for index in range(segment_count)}
    for before, after in ((segments[1:], segments[:-1]), (segments[:, 1:], segments[:, :-1])):
        is_border = before != after
        for first, second in zip(before[is_border].tolist(), after[is_border].tolist(), strict=True):
            neighbors[first].add(second)
            neighbors[second].add(first)
    queue: list[tuple[float, int, int]] = []

    def enqueue_pairs(region: int) -> None:
        others = [other for other in neighbors[region] if other < region]
        start = np.minimum(boxes[region, :2], boxes[others, :2])
        hull_areas = (np.maximum(boxes[region, 2:], boxes[others, 2:]) - start).prod(1)
        # The size and fill similarities sum to a constant minus the hull's fraction of the image.
        costs = hull_areas / segments.size - np.minimum(histograms[region], histograms[others]).sum(1)
        for cost, other in zip(costs.tolist(), others, strict=True):
            heapq.heappush(queue, (cost, region, other))

    for region in range(segment_count):
        enqueue_pairs(region)
    merged = segment_count
    while queue:
        _, *pair = heapq.heappop(queue)
        if not all(region in neighbors for region in pair):
            continue
        areas[merged] = areas[pair].sum()
        histograms[merged] = areas[pair] @ histograms[pair] / areas[merged]
        boxes[merged] = *boxes[pair, :2].min(0), *boxes[pair, 2:].max(0)
        neighbors[merged] = (neighbors.pop(pair[0]) | neighbors.pop(pair[1])).difference(pair)
        for other in neighbors[merged]:
            neighbors[other] = neighbors[other].difference(pair) | {merged}
        enqueue_pairs(merged)
        merged += 1
    return boxes


def _compute_histograms(pixels: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """Return each segment's color histogram and gradient histogram, concatenated; each sums to 1."""
    dx, dy = (cv2.Sobel(pixels, cv2.CV_32F, *order) for order in ((1, 0), (0, 1)))
    orientations = np.floor(np.arctan2(dy, dx) / (2 * np.pi) * ORIENTATION_COUNT) % ORIENTATION_COUNT
    magnitudes = np.digitize(np.hypot(dx, dy), np.geomspace(8, 128, MAGNITUDE_BIN_COUNT - 1))
    histograms = []
    for bins, bin_count in (
        (pixels.astype(int) * COLOR_BIN_COUNT // 256, COLOR_BIN_COUNT),
        (
            orientations.astype(int) * MAGNITUDE_BIN_COUNT + magnitudes,
            ORIENTATION_COUNT * MAGNITUDE_BIN_COUNT,
        ),
    ):
        indices = (segments[..., None] * 3 + np.arange(3)) * bin_count + bins
        counts = np.bincount(indices.ravel(), minlength=(segments.max() + 1) * 3 * bin_count)
        by_segment = counts.reshape(-1, 3 * bin_count)
        histograms.append(by_segment / by_segment.sum(1, keepdims=True))
    return np.hstack(histograms)
