"""Log-scale mapping from the unit cube to hyperparameter ranges."""

from collections.abc import Mapping
from inspect import signature
from numbers import Integral, Real
from typing import Any

import numpy as np

from fire.models.validation import check_choice
from fire.utils.errors import InputError

Ranges = Mapping[str, tuple[float, float]]


def twin_ranges(columns: float) -> dict[str, tuple[float, float]]:
    """Return the default search ranges of `TwinSVC`.

    Parameters
    ----------
    columns : float
        Number of standardized features, or the sum of the feature variances.

    Returns
    -------
    dict
        (low, high) for "c1", "c2" and "sigma".

    Examples
    --------
    >>> twin_ranges(16)["sigma"]
    (0.5, 16.0)
    """
    return {"c1": (2.0**-6, 2.0**6), "c2": (2.0**-6, 2.0**6), "sigma": (columns**0.5 / 8, columns**0.5 * 4)}


class SearchSpace:
    """Validated hyperparameter ranges of an estimator.

    A parameter is rounded if both bounds are integers and it accepts integers: its default is an integer or
    None, or its estimator lists it in a class attribute `integer_parameters`.

    Parameters
    ----------
    ranges : mapping of str to (float, float)
        Bounds (low, high) of each parameter, with 0 < low <= high.
    estimator : estimator
        Estimator that defines the parameters.
    """

    def __init__(self, ranges: Ranges, estimator: Any) -> None:
        if not isinstance(ranges, Mapping) or not ranges:
            raise InputError(f"`ranges` must map parameter names to (low, high), got {ranges!r}.")
        self.is_integer = {}
        for name, bounds in ranges.items():
            check_choice(f"{type(estimator).__name__} parameter", name, estimator.get_params())
            if not _is_valid_range(bounds):
                requirement = "(low, high) with 0 < low <= high for a search on a log scale"
                raise InputError(f"The range of `{name}` must be {requirement}, got {bounds!r}.")
            has_integer_bounds = all(isinstance(bound, Integral) for bound in bounds)
            self.is_integer[name] = has_integer_bounds and _accepts_integers(estimator, name)
        self.names = list(ranges)
        self.low, self.high = np.array(list(ranges.values()), float).T

    def decode_point(self, point: np.ndarray) -> dict[str, float]:
        """Map `point` in the unit cube, shape (n_parameters,), to parameter values by name."""
        values = np.clip(self.low * (self.high / self.low) ** point, self.low, self.high).tolist()
        pairs = zip(self.names, values, strict=True)
        return {name: round(value) if self.is_integer[name] else value for name, value in pairs}


def _is_valid_range(bounds: Any) -> bool:
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        return False
    return all(isinstance(bound, Real) for bound in bounds) and 0 < bounds[0] <= bounds[1] < np.inf


def _accepts_integers(estimator: Any, name: str) -> bool:
    prefix, _, local_name = name.rpartition("__")
    owner = estimator.get_params()[prefix] if prefix else estimator
    parameter = signature(type(owner)).parameters.get(local_name)
    default = parameter.default if parameter else estimator.get_params()[name]
    return isinstance(default, Integral | None) or local_name in getattr(owner, "integer_parameters", ())
