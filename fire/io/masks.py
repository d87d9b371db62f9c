"""Read ground-truth masks: binary, class indices with a void value, or class colors.

A mask value is a gray level, a palette index, or a color, which is stored as the negated integer 0xRRGGBB.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, starmap
from pathlib import Path

import cv2
import numpy as np

from fire.io.images import composite_on_background, load_upright, open_image
from fire.utils.errors import InputError

CLASS_INDICES = range(1, 32)
VOID_INDICES = {255, 65535}  # "ignore", where other pixels hold class indices
VOC_VOID_COLOR = -0xE0E0C0
NOISE_LEVEL = 32  # per channel, of lossy compression
MAX_CLASS_COUNT = 33
MIN_INTERIOR_FRACTION = 0.3  # of the pixels of one value; a soft edge has no interior
MIN_BACKGROUND_BORDER_FRACTION = 0.75
OPTION_HINT = "(train: --set features.flame_value=VALUE; evaluate: --flame-value VALUE)"


@dataclass(frozen=True)
class MaskFile:
    """A decoded mask file. `values` is HxW; `intensities` is HxW and 0 on the background."""

    values: np.ndarray
    intensities: np.ndarray
    is_lossy: bool

    @cached_property
    def distinct_values(self) -> set[int]:
        """The set of values in the mask."""
        if self.values.dtype == np.uint8:
            return set(np.flatnonzero(np.bincount(self.values.ravel())).tolist())
        return set(np.unique(self.values).tolist())

    @property
    def is_exact(self) -> bool:
        """Whether the values are labels, without compression noise or soft edges."""
        return not self.is_lossy and len(self.distinct_values) <= MAX_CLASS_COUNT

    @cached_property
    def classes(self) -> frozenset[int]:
        """The values that label regions. They include 0 only if the background appears to be nonzero."""
        classes = self._find_nonzero_classes()
        if len(classes) != 1:
            return classes
        levels, threshold = self.intensities, self.intensities.max() / 2
        border = np.concatenate([levels[0], levels[-1], levels[:, 0], levels[:, -1]]) > threshold
        # The flame of a close-up can cover most of the image, but rarely all four corners.
        has_nonzero_corners = (levels[[0, 0, -1, -1], [0, -1, 0, -1]] > threshold).all()
        is_inverted = has_nonzero_corners and border.mean() >= MIN_BACKGROUND_BORDER_FRACTION
        return classes | {0} if is_inverted else classes

    def _find_nonzero_classes(self) -> frozenset[int]:
        """Return the values that label regions, without 0, compression noise and soft edges."""
        values = self.distinct_values - {0}
        is_indexed = all(value in CLASS_INDICES for value in values - VOID_INDICES - {VOC_VOID_COLOR})
        if self.is_exact and (is_indexed or len(values) == 1):
            return frozenset(values)
        plane, window = self.values.astype(np.float32), np.ones((5, 5), np.uint8)
        interior = self.values[cv2.erode(plane, window) == cv2.dilate(plane, window)]
        candidates, counts = np.unique(interior, return_counts=True)
        classes = [0]
        for index in np.argsort(-counts)[:MAX_CLASS_COUNT]:
            value = int(candidates[index])
            is_new = all(_compute_distance(value, known) > NOISE_LEVEL for known in classes)
            if is_new and counts[index] >= MIN_INTERIOR_FRACTION * np.count_nonzero(self.values == value):
                classes.append(value)
        return frozenset(classes[1:]) | (values & {VOC_VOID_COLOR} if self.is_exact else set())

    def select_flame(self, flame_value: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the boolean HxW flame and void masks, given the result of `resolve_flame_value`."""
        targets = _parse_flame_value(flame_value)
        is_indexed = bool(targets) and targets[0] in CLASS_INDICES
        void_values = {VOC_VOID_COLOR, *(VOID_INDICES if is_indexed else ())}.difference(targets)
        void = np.isin(self.values, list(void_values & self.distinct_values if self.is_exact else ()))
        if targets and self.is_exact:
            flame = np.isin(self.values, targets)
        elif targets and not is_indexed:
            flame = _compute_distance(self.values, targets[0]) <= 2 * NOISE_LEVEL
        else:
            intensities = np.where(void, 0, self.intensities) if void.any() else self.intensities
            peak = intensities.max()
            if intensities.dtype.kind != "f" and peak <= (2 if self.is_lossy else CLASS_INDICES[-1]):
                flame = intensities > 0
            else:  # compression noise and soft edges lie below half of the peak
                flame = intensities > max(peak / 2, NOISE_LEVEL if self.is_lossy else 0)
        return flame, void


def read_mask(path: Path) -> np.ndarray:
    """Read the boolean HxW flame mask of a file with one foreground class. Void pixels are False."""
    return read_ground_truth(path)[0]


def read_ground_truth(path: Path, flame_value: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Read a mask file as two boolean HxW arrays: flame, and void (to be ignored).

    `flame_value` is the result of `resolve_flame_value` for the dataset. If None, the file alone decides.
    """
    mask = decode_mask(path)
    if flame_value is None:
        flame_value = resolve_flame_value([mask.classes - {0}], None, path)
    return mask.select_flame(flame_value)


def decode_mask(path: Path) -> MaskFile:
    """Decode a mask file without interpreting its values."""
    with open_image(path) as image:
        is_lossy = image.format in ("JPEG", "MPO", "WEBP", "AVIF")
        load_upright(image, path)
        if len(image.getbands()) == 1 and image.mode != "P":
            levels = np.asarray(image)
            if levels.dtype == bool:
                levels = levels.astype(np.uint8) * 255
            values = levels
            if levels.dtype.kind == "f":  # probabilities, unless all are integers
                values = np.nan_to_num(levels * (1 if (levels % 1 == 0).all() else 255)).astype(np.int32)
            if values.dtype.kind == "i":
                values = np.where(values < 0, 255, values)  # -1 and -100 also mean "ignore"
            return MaskFile(values, levels, is_lossy)
        colors = np.asarray(composite_on_background(image, "black"))
        red, green, blue = cv2.split(colors)
        values = levels = cv2.max(cv2.max(red, green), blue)
        if (is_colored := (red != green) | (green != blue)).any():
            values = np.where(is_colored, -(colors @ np.array([1 << 16, 1 << 8, 1], np.int32)), levels)
        if image.mode in ("P", "LA", "RGBA") and not levels.any():  # black on black, or on transparency
            last_band = np.asarray(image.getchannel(len(image.getbands()) - 1))
            values = levels = last_band - last_band.min()
        elif image.mode == "P":
            indices = np.asarray(image)
            if levels.min() > 0 and not (values == 255).any():  # neither a black nor a white background
                values = levels = indices
            elif _has_class_indices(indices, levels, values):
                values = np.where(values == VOC_VOID_COLOR, values, indices.astype(np.int32))
        return MaskFile(values, levels, is_lossy)


def resolve_flame_value(file_classes: Sequence[frozenset[int]], requested: str | None, source: Path) -> str:
    """Decide which value is flame in all masks of a dataset.

    Parameters
    ----------
    file_classes : sequence of frozenset
        `MaskFile.classes` of each mask. One mask may hold only some of the dataset's values.
    requested : str or None
        The parameter `masks.features.flame_value`.
    source : Path
        The dataset or file, for the error message.

    Returns
    -------
    str
        A value such as "1", "1-3" or "#ff0000", or "" for binary masks, whose foreground is flame.

    Raises
    ------
    InputError
        If several values could be flame, if the background could be, or if `requested` is in no mask.
    """
    inverted_count, nonempty_count = sum(0 in item for item in file_classes), sum(map(bool, file_classes))
    file_classes = [classes - {0, VOC_VOID_COLOR} for classes in file_classes]
    values = set().union(*file_classes)
    targets = _parse_flame_value(requested or "")
    if requested == "0" and len(values) == 1 and not inverted_count:  # as stored in a model of other data
        raise InputError(
            f"{source}: masks.features.flame_value is 0, but 0 is the background of these masks. Set it to "
            f"{_format_values(values)} {OPTION_HINT}."
        )
    if requested and (0 in targets or any(_is_same_class(a, b) for a in targets for b in values)):
        return requested
    indices = values.intersection(CLASS_INDICES)
    if any(classes & indices and classes & VOID_INDICES for classes in file_classes):
        indexed_count = sum(bool(classes & indices) for classes in file_classes)
        # Where most masks hold only 0 and 255, that value may as well be flame.
        is_void_certain = 2 * indexed_count >= sum(map(bool, file_classes))
        if not requested and len(values - VOID_INDICES) == 1 and is_void_certain:
            return str(min(indices))
    elif not requested or values <= VOID_INDICES:
        # Binary masks from several sources may use 1, 255 and a color for the same class.
        gray_levels = {value for value in values - indices if 0 < value <= 255}
        colors = {value for value in values if value < 0}
        pairs = (pair for kind in (indices, gray_levels, colors) for pair in combinations(kind, 2))
        if all(len(classes) < 2 for classes in file_classes) and all(starmap(_is_same_class, pairs)):
            if 2 * inverted_count <= nonempty_count:
                return ""
            raise InputError(
                f"{source}: {inverted_count} of {nonempty_count} masks have a nonzero background. Set "
                "masks.features.flame_value to 0 if the flame is black, or else to the flame's value, "
                f"{_format_values(values)} {OPTION_HINT}."
            )
    problem = f"none is {requested}" if requested else "more than one could be flame"
    raise InputError(
        f"{source}: the nonzero mask values are {_format_values(values)}, and {problem}. Set "
        "masks.features.flame_value to the flame's value, a range such as 1-3, or a quoted color "
        f"{OPTION_HINT}."
    )


def _format_values(values: set[int]) -> str:
    return ", ".join(f"'#{-value:06x}'" if value < 0 else str(value) for value in sorted(values, key=abs))


def _has_class_indices(indices: np.ndarray, levels: np.ndarray, values: np.ndarray) -> bool:
    """Return whether a palette holds labels, with black at index 0, rather than quantized colors."""
    index_count = np.count_nonzero(np.bincount(indices.ravel()))
    if levels[indices == 0].any() or indices[levels == 0].any() or index_count > MAX_CLASS_COUNT:
        return False
    if ((indices > CLASS_INDICES[-1]) & (indices < 255)).any():
        return False
    # Quantized soft edges are shades of one color.
    colors = _split_channels(np.unique(values[(indices > 0) & (indices < 255)]))
    shades = colors / colors.max(axis=-1, keepdims=True)
    return len(shades) < 2 or np.ptp(shades, axis=0).max() > 0.25


def _parse_flame_value(text: str) -> range:
    if text.startswith("#"):
        red, green, blue = bytes.fromhex(text[1:])
        value = red if red == green == blue else -int(text[1:], 16)
        return range(value, value + 1)
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1) if text else range(0)


def _split_channels(values: np.ndarray | int) -> np.ndarray:
    packed = np.asarray(values, np.int32)[..., None]
    return np.where(packed < 0, (-packed >> np.array([16, 8, 0], np.int32)) & 255, packed)


def _compute_distance(values: np.ndarray | int, target: int) -> np.ndarray:
    return np.abs(_split_channels(values) - _split_channels(target)).max(axis=-1)


def _is_same_class(first: int, second: int) -> bool:
    if first in CLASS_INDICES or second in CLASS_INDICES:
        return first == second
    return bool(_compute_distance(first, second) <= NOISE_LEVEL)
