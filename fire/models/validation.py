"""Parameter and input checks shared by the estimators, optimizers and selectors.

scikit-learn is imported inside the functions that need it, so that the optimizers and the reduct
searches load without it.
"""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from fire.utils.errors import InputError, format_suggestion


def check_integer(name: str, value: Any, low: int = 1, high: float = np.inf) -> None:
    """Raise `InputError` unless parameter `name` is an integer in [`low`, `high`]."""
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        bounds = f"in [{low}, {high}]" if high < np.inf else f">= {low}"
        raise InputError(f"`{name}` must be an integer {bounds}, got {value!r}.")


def check_number(name: str, value: Any, high: float = np.inf, *, allow_zero: bool = False) -> None:
    """Raise `InputError` unless parameter `name` is finite and in (0, `high`], or 0 with `allow_zero`."""
    is_valid = isinstance(value, Real) and np.isfinite(float(value)) and 0 <= float(value) <= high
    if not is_valid or (value == 0 and not allow_zero):
        bounds = (">= 0" if allow_zero else "> 0") + (f" and <= {high}" if high < np.inf else "")
        raise InputError(f"`{name}` must be a finite number {bounds}, got {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Raise `InputError`, with the closest match, unless parameter `name` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {name} {value!r}. {format_suggestion(str(value), choices)}")


def check_sample_weight(sample_weight: Any, n_samples: int) -> np.ndarray:
    """Return `sample_weight` as non-negative floats of shape (n_samples,), or ones if it is None."""
    from sklearn.utils import check_array

    if sample_weight is None:
        return np.ones(n_samples)
    weights = check_array(sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (n_samples,):
        raise InputError(f"`sample_weight` must have shape ({n_samples},), got {weights.shape}.")
    if weights.min() < 0 or not weights.any():
        raise InputError(f"`sample_weight` must be >= 0 and not all zero, got a minimum of {weights.min()}.")
    return weights


def encode_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes of `y`, which must be at least two, and each sample's class index."""
    from sklearn.utils.multiclass import check_classification_targets

    check_classification_targets(y)
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"`y` must contain at least 2 classes, got only one class: {y[0]}.")
    return classes, labels
