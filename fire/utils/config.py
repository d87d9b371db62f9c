"""The base class of the sections of params.yaml, and validation that names the invalid key."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from fire.utils.errors import InputError, format_suggestion


class BaseConfig(BaseModel):
    """An immutable configuration section that rejects unknown keys."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )


def validate_config[ConfigT: BaseConfig](config_class: type[ConfigT], values: Any, key: str = "") -> ConfigT:
    """Convert `values` to `config_class`, or raise `InputError`. `key` prefixes the keys in its message."""
    try:
        return config_class.model_validate(values)
    except ValidationError as error:
        messages = [_format_error(config_class, details, key) for details in error.errors()]
        raise InputError("\n".join(dict.fromkeys(messages))) from None


def merge_overrides(overrides: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of the nested `values` with `overrides` applied, whose keys may be dotted.

    >>> merge_overrides({"tune.budget": 5}, {"tune": {"budget": 200, "folds": 10}})
    {'tune': {'budget': 5, 'folds': 10}}
    """
    merged = dict(values)
    for dotted_key, value in overrides.items():
        key, _, subkey = dotted_key.partition(".")
        value = {subkey: value} if subkey else value
        if isinstance(value, Mapping):
            value = merge_overrides(value, merged[key] if isinstance(merged.get(key), Mapping) else {})
        merged[key] = value
    return merged


def _format_error(config_class: type[BaseConfig], details: Any, key: str) -> str:
    location = ".".join(str(part) for part in (key, *details["loc"]) if part != "")
    if details["type"] != "extra_forbidden":
        return f"{location}: {details['msg'].removeprefix('Value error, ')} (got {details['input']!r})."
    *parents, unknown_key = details["loc"]
    for parent in parents:
        if isinstance(parent, str):  # not a list index
            config_class = next(_find_config_classes(config_class.model_fields[parent].annotation))
    return f"{location}: unknown key. {format_suggestion(str(unknown_key), config_class.model_fields)}"


def _find_config_classes(annotation: Any) -> Iterator[type[BaseConfig]]:
    if hasattr(annotation, "model_fields"):
        yield annotation
    for argument in get_args(annotation):
        yield from _find_config_classes(argument)
