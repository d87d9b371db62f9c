"""Read YAML 1.2, as DVC does. PyYAML would parse `1e-3` as a string and `no` as false."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from fire.utils.errors import InputError


def read_yaml(path: Path) -> dict[str, Any]:
    """Read the mapping in `path`. An empty file gives an empty mapping."""
    try:
        with path.open("rb") as file:
            content = YAML(typ="safe").load(file)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict | None):
        raise InputError(f"{path} must contain a mapping (`key: value`), got {type(content).__name__}.")
    return content or {}


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse command-line `assignments` of the form KEY=VALUE, with YAML values.

    >>> parse_assignments(["tune.budget=50", "methods=[paper]"])
    {'tune.budget': 50, 'methods': ['paper']}
    """
    values = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        if not separator or not key.strip():
            raise InputError(f"{assignment!r} must have the form KEY=VALUE.")
        try:
            values[key.strip()] = YAML(typ="safe").load(value)
        except YAMLError as error:
            raise InputError(f"The value in {assignment!r} is not valid YAML; put it in quotes.") from error
    return values
