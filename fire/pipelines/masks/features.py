"""The pixel features of the method `full`: color, texture, neighborhood, region and whole-image statistics.

Context features vary slowly, so they are computed once per cell of 4x4 pixels. All features are isotropic,
since a panorama has no fixed orientation, and means exclude its black border.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain

import cv2
import numpy as np

from fire.utils.runtime import raise_mmap_threshold
from fire.vision.color import compute_heat_map, compute_peak_heat
from fire.vision.resize import NormalizedImage, normalize_image

CELL_SIZE = 4
MIN_PEAK_HEAT = 15
COLOR_CODE_COUNT = 16**3
POOLED_PLANES = ("red", "green", "blue", "lab_a", "lab_b", "heat", "core", "white")

Planes = dict[str, np.ndarray]
NamedPlanes = Iterator[tuple[str, np.ndarray]]


@dataclass(frozen=True)
class PixelFeatures:
    """The feature planes of one image.

    Parameters
    ----------
    local : dict of ndarray of shape (height, width)
        The per-pixel planes.
    context : dict of ndarray of shape (ceil(height / CELL_SIZE), ceil(width / CELL_SIZE))
        The per-cell planes.
    candidates : ndarray of bool, shape (height, width)
        The pixels to classify; all others are background.
    """

    local: Planes
    context: Planes
    candidates: np.ndarray

    def get_rows(self, indices: np.ndarray) -> np.ndarray:
        """Return the float32 features at the flat pixel `indices`, of shape (len(indices), feature_count)."""
        cells = self._get_cell_indices(indices)
        columns = [plane.take(indices) for plane in self.local.values()]
        return np.array(columns + [plane.take(cells) for plane in self.context.values()], np.float32).T

    def make_projector(self, offset: np.ndarray, projection: np.ndarray) -> Callable[..., np.ndarray]:
        """Return a function that computes `(get_rows(indices) - offset) @ projection`, once per cell."""
        local_count = len(self.local)
        context = np.array(list(self.context.values()), np.float32).reshape(len(self.context), -1)
        cell_projections = context.T @ projection[local_count:] - offset @ projection

        def project_pixels(indices: np.ndarray) -> np.ndarray:
            local = np.array([plane.take(indices) for plane in self.local.values()], np.float32)
            cells = self._get_cell_indices(indices)
            return local.T @ projection[:local_count] + cell_projections.take(cells, axis=0)

        return project_pixels

    def _get_cell_indices(self, indices: np.ndarray) -> np.ndarray:
        width = self.candidates.shape[1]
        y, x = np.divmod(indices, width)
        return y // CELL_SIZE * -(-width // CELL_SIZE) + x // CELL_SIZE


@cache
def get_feature_names() -> list[str]:
    """Return the column names of `PixelFeatures.get_rows`."""
    features = compute_pixel_features(normalize_image(np.zeros((4, 4, 3), np.uint8), 16))
    return [*features.local, *features.context]


def compute_pixel_features(view: NormalizedImage) -> PixelFeatures:
    """Compute the feature planes and the candidate mask of `view`."""
    raise_mmap_threshold()
    lab = cv2.cvtColor(view.image, cv2.COLOR_RGB2LAB)
    heat_map = compute_heat_map(view.image, lab)
    peak_heat = max(compute_peak_heat(heat_map), MIN_PEAK_HEAT)
    local = _compute_local_planes(view.image, lab, (heat_map / peak_heat).clip(-0.5, 1))
    cells = _compute_cell_planes(local, view.scene_mask)
    context = dict(chain(_compute_neighborhood_planes(cells), _compute_region_planes(cells)))
    context |= dict(_compute_global_planes(cells), peak_heat=np.full_like(cells["red"], peak_heat))
    local |= _compute_color_affinity(local, cells["top_heat"])
    local |= _compute_background_contrast(local, cells)
    for size in (5, 13):
        for name, plane in _compute_color_covariance(local, cells, size):
            (local if "standing" in name else context)[name] = plane
    min_heat = max(0.12, 12 / peak_heat)
    red, is_reddish, top_heat = local["red"], local["lab_a"] > 132, cells["top_heat"]
    near_heat, far_heat = (_upsample_cells(_dilate_plane(top_heat, size), red.shape) for size in (5, 17))
    candidates = (near_heat > min_heat) & (red > 55)
    candidates |= (far_heat > 2 * min_heat) & ((red > 220) | is_reddish & (red > 50))
    return PixelFeatures(local, context, candidates)


def _compute_local_planes(image: np.ndarray, lab: np.ndarray, heat: np.ndarray) -> Planes:
    red, green, blue = cv2.split(image)
    positive_heat = np.maximum(heat, 0)
    local = {"red": red, "green": green, "blue": blue, "heat": heat}
    local |= {f"{name}_soft": cv2.blur(plane, (5, 5)) for name, plane in local.items()}
    for name in ("red", "green", "blue"):
        gradient = cv2.morphologyEx(local[name], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        local[f"{name}_edge"] = np.sqrt(gradient, dtype=np.float32)
    return local | {
        "lab_a": cv2.extractChannel(lab, 1),
        "lab_b": cv2.extractChannel(lab, 2),
        "hue": cv2.divide(cv2.subtract(green, blue), cv2.add(cv2.absdiff(red, blue), 15), scale=160),
        "heat_nearby": _dilate_plane(local["heat_soft"], 7),
        "heat_wide": cv2.blur(heat, (13, 13)),
        "core": positive_heat * positive_heat * positive_heat,
        "white": np.maximum(np.minimum(red, green), 200) - 200,
        "clipped": np.maximum(red, 230) - 230,
    }


def _compute_cell_planes(local: Planes, scene_mask: np.ndarray) -> Planes:
    red, green, blue = local["red"], local["green"], local["blue"]
    planes = {name: local[name] for name in POOLED_PLANES}
    planes |= {name: np.square(local[name]) for name in ("red_edge", "green_edge", "blue_edge")}
    planes |= {
        "scene": scene_mask.astype(np.float32),
        "top_heat": _dilate_plane(local["heat"], 3),
        "grain": cv2.absdiff(green, cv2.blur(green, (3, 3))),
        "yellow": np.minimum(cv2.subtract(np.minimum(red, green), blue), np.maximum(red, 128) - 128),
    }
    cells = {name: _pool_cells(plane) for name, plane in planes.items()}
    cells |= {"warmth": np.maximum(cells["heat"], 0), "shade": 255 - cells["red"]}
    return cells | {"straightness": _compute_coherence(green)}


def _compute_coherence(plane: np.ndarray) -> np.ndarray:
    """Compute the structure tensor's coherence per cell, which is near 1 on straight edges."""
    dx, dy = cv2.Sobel(plane, cv2.CV_32F, 1, 0), cv2.Sobel(plane, cv2.CV_32F, 0, 1)
    xx, yy, xy = (_blur_plane(_pool_cells(a * b), 3) for a, b in ((dx, dx), (dy, dy), (dx, dy)))
    return np.hypot(xx - yy, 2 * xy) / (xx + yy + 100)


def _compute_color_covariance(local: Planes, cells: Planes, size: int) -> NamedPlanes:
    """Yield local channel covariances; unlike paint, a flame changes hue with brightness."""
    weights = cells["warmth"] + 0.01
    total = _blur_plane(weights, size)
    planes = {name: cells[name] for name in ("red", "green", "blue")} | {"heat": 100 * cells["warmth"]}
    means = {name: _blur_plane(plane * weights, size) / total for name, plane in planes.items()}

    def compute_covariance(x: str, y: str) -> np.ndarray:
        return _blur_plane(planes[x] * planes[y] * weights, size) / total - means[x] * means[y]

    stds = {name: _sqrt_abs(compute_covariance(name, name) + 25) for name in planes}
    for name in ("red", "blue", "heat"):
        yield f"{name}_to_green_spread_{size}", np.log(stds[name] / stds["green"])
        yield f"{name}_with_green_{size}", compute_covariance(name, "green") / (stds[name] * stds["green"])
    yield f"red_with_heat_{size}", compute_covariance("red", "heat") / (stds["red"] * stds["heat"])
    for name in ("red", "green"):
        mean, std = (_upsample_cells(plane[name], local[name].shape) for plane in (means, stds))
        z_score = np.subtract(local[name], mean, out=mean)
        z_score /= std
        yield f"{name}_standing_{size}", z_score.clip(-3, 3, out=z_score)
    yield f"straightness_around_{size}", _blur_plane(cells["straightness"] * weights, size) / total


def _compute_background_contrast(local: Planes, cells: Planes) -> NamedPlanes:
    """Yield the square-root-compressed difference of each pixel from its low-heat neighborhood."""
    weights = cells["scene"] * (1 - 3 * cells["warmth"]).clip(0.01, 1)
    total = _blur_plane(weights, 21) + 1e-3
    for name in ("red", "lab_a", "lab_b"):
        background = _blur_plane(cells[name] * weights, 21) / total
        difference = local[name] - _upsample_cells(background, local[name].shape)
        divisor = np.abs(difference)
        divisor += 1
        difference /= np.sqrt(divisor, out=divisor)
        yield f"{name}_over_background", difference


def _compute_neighborhood_planes(cells: Planes) -> NamedPlanes:
    for size in (3, 7, 19):
        coverage = _blur_plane(cells["scene"], size) + 0.02
        for name in ("warmth", "core", "white", "red_edge", "green_edge"):
            yield f"{name}_around_{size}", _sqrt_abs(_blur_plane(cells[name], size) / coverage)
        yield f"most_heat_around_{size}", _dilate_plane(cells["heat"], size)
    core = cells["core"]  # the weights of the following local means
    for size in (3, 11):
        total = _blur_plane(core, size) + 0.008
        for name in ("shade", "green", "blue", "red_edge", "green_edge", "blue_edge", "grain"):
            yield f"core_{name}_around_{size}", _sqrt_abs(_blur_plane(cells[name] * core, size) / total)
    for name in ("yellow", "red", "shade", "white"):
        yield f"most_{name}_around_5", _dilate_plane(cells[name], 5)
    yield "straightness", cells["straightness"]
    distances = cv2.distanceTransform((cells["top_heat"] < 0.6).view(np.uint8), cv2.DIST_L2, 3)
    yield "distance_to_core", np.log1p(np.minimum(distances, 60))


def _compute_region_planes(cells: Planes) -> NamedPlanes:
    """Yield statistics of each cell's connected component at two heat thresholds."""
    core, yellow = cells["core"], (cells["yellow"] * cells["warmth"]).ravel()
    for name, threshold in (("warm", 0.1), ("hot", 0.35)):
        label_count, label_image = cv2.connectedComponents((cells["top_heat"] > threshold).view(np.uint8))
        labels, green = label_image.ravel().astype(np.intp), cells["green"]
        terms = (core, core * cells["shade"], core * cells["green_edge"], core * green, core * green**2)
        total, *sums = (np.bincount(labels, plane.ravel()) for plane in terms)
        shade, edge, green_mean, green_square = np.array(sums) / (total + 0.02)
        area, peaks = np.bincount(labels), np.zeros(label_count, np.float32)
        np.maximum.at(peaks, labels, cells["top_heat"].ravel())
        statistics = {
            "peak": peaks,
            "area": np.log1p(area),
            "shade": _sqrt_abs(shade),
            "edge": _sqrt_abs(edge),
            "variety": _sqrt_abs(green_square - green_mean**2),
            "yellow": _sqrt_abs(np.bincount(labels, yellow) / (area + 1)),
        }
        for statistic, values in statistics.items():
            values[0] = 0  # the background label
            plane = values.astype(np.float32).take(labels).reshape(core.shape)
            yield f"{name}_region_{statistic}", _dilate_plane(plane, 3)


def _compute_global_planes(cells: Planes) -> NamedPlanes:
    """Yield whole-image means weighted by the core map."""
    core = cells["core"]
    for name in ("shade", "green", "blue", "red_edge", "green_edge", "grain", "straightness"):
        yield f"core_{name}", np.full_like(core, _sqrt_abs((cells[name] * core).sum() / (core.sum() + 0.01)))


def _compute_color_affinity(local: Planes, top_heat: np.ndarray) -> NamedPlanes:
    """Yield the fraction of the pixels of each color that lie near a flame core."""
    a, b = ((local[name].clip(112, 239) - 112) >> 3 for name in ("lab_a", "lab_b"))
    codes = (local["red"] >> 4).astype(np.intp) << 8 | a << 4 | b
    grid_codes = codes[::2, ::2].ravel()
    counts = np.bincount(grid_codes, minlength=COLOR_CODE_COUNT) + 3
    cores = np.minimum(5 * _blur_plane((top_heat > 0.7).astype(np.float32), 3), 1)
    for size in (3, 9):
        weights = _upsample_cells(_dilate_plane(cores, size), codes.shape)[::2, ::2].ravel()
        affinity = (np.bincount(grid_codes, weights, len(counts)) / counts).astype(np.float32).take(codes)
        yield f"affinity_{size}", affinity
        yield f"affinity_{size}_soft", cv2.blur(affinity, (7, 7))


def _pool_cells(plane: np.ndarray) -> np.ndarray:
    height, width = plane.shape
    plane = cv2.copyMakeBorder(plane, 0, -height % CELL_SIZE, 0, -width % CELL_SIZE, cv2.BORDER_REFLECT)
    for _ in range(2):  # halving has a fast path
        plane = cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return plane.astype(np.float32)


def _upsample_cells(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.ascontiguousarray(cv2.resize(cells, None, fx=CELL_SIZE, fy=CELL_SIZE)[: shape[0], : shape[1]])


def _dilate_plane(plane: np.ndarray, size: int) -> np.ndarray:
    return cv2.dilate(plane, np.ones((size, size), np.uint8))


def _blur_plane(plane: np.ndarray, size: int) -> np.ndarray:
    return cv2.blur(cv2.blur(plane, (size, size)), (size, size))


def _sqrt_abs(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.abs(values))
