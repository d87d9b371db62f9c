"""The exception for errors that users can fix, and helpers for its messages."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class InputError(ValueError):
    """A file, directory or parameter is invalid. Commands print the message without a traceback."""


def format_suggestion(user_input: str, valid_names: Iterable[str]) -> str:
    """Return a sentence with the name in `valid_names` closest to `user_input`, or else with all of them.

    >>> format_suggestion("budgte", ["budget", "folds"])
    "Did you mean 'budget'?"
    """
    names = {name.casefold(): name for name in valid_names}
    if matches := get_close_matches(user_input.casefold(), names, n=1):
        return f"Did you mean {names[matches[0]]!r}?"
    return f"Expected one of: {', '.join(names.values())}."


def format_list(items: Sequence[object], max_count: int = 200) -> str:
    """Format the first `max_count` of `items` as indented lines, to append to a message."""
    lines = [*items[:max_count], f"and {len(items) - max_count} more"] if len(items) > max_count else items
    return "".join(f"\n  {line}" for line in lines)
