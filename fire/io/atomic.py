"""Write files atomically."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from fire.utils.errors import InputError


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffix, and move it to `path` if the block succeeds."""
    temporary_path = path.with_name(f".{uuid4().hex}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(f"Cannot write {path}: {reason}.") from error


def write_bytes(path: Path, content: bytes) -> None:
    """Write `content` to `path` atomically, creating its directory."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def remove_temporary_files(directory: Path) -> None:
    """Remove the temporary files that a killed `write_atomically` left under `directory`."""
    for temporary_path in directory.rglob(f".{'[0-9a-f]' * 32}*"):
        temporary_path.unlink(missing_ok=True)
