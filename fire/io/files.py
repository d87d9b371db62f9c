"""List the images and videos in a directory, and record every file that is skipped."""

import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fire.io.media_types import IMAGE_SUFFIXES, VIDEO_SUFFIXES, MediaType, detect_media_type, get_suffix
from fire.utils.errors import InputError

logger = logging.getLogger(__name__)

GENERATED_MARKER = "GENERATED.txt"  # marks a directory of demo data
MAX_SKIPPED_EXAMPLES = 3


@dataclass
class DirectoryListing:
    """The entries under a directory, as relative POSIX paths. The directory itself is ""."""

    directory: Path
    files: dict[str, MediaType] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    """Why each entry that might be or contain a requested file is unreadable."""
    skipped: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The other entries, by reason."""

    def report_skipped(self) -> None:
        """Log the number of skipped entries per reason, with examples."""
        for reason, names in self.skipped.items():
            examples = ", ".join(sorted(names)[:MAX_SKIPPED_EXAMPLES])
            examples += ", ..." if len(names) > MAX_SKIPPED_EXAMPLES else ""
            noun = "file" if len(names) == 1 else "files"
            logger.warning("Skipped %d %s in %s (%s): %s", len(names), noun, self.directory, reason, examples)


def list_directory(
    directory: Path, media_types: Collection[MediaType], *, trusted_suffixes: Collection[str] = ()
) -> DirectoryListing:
    """List the files of `media_types` under `directory` by content, following symbolic links.

    A file with one of `trusted_suffixes` is listed without being opened.
    """
    listing = DirectoryListing(directory)
    for name, entry in _walk_directory(listing, "", [directory.resolve()]):
        suffix = get_suffix(entry.name)
        media_type: MediaType | None = None
        try:
            if not entry.is_file():
                entry.stat()  # raises for a broken link
                if suffix in IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES:
                    raise OSError("not a regular file")
            elif suffix in trusted_suffixes:
                media_type = "video" if suffix in VIDEO_SUFFIXES else "image"
            else:
                media_type = detect_media_type(entry.path)
        except OSError as error:
            listing.errors[name] = error.strerror or str(error)
            continue
        if media_type and media_type in media_types:
            listing.files[name] = media_type
        else:
            reason = f"the model takes no {media_type}s" if media_type else "not an image or video"
            listing.skipped[reason].append(name)
    return listing


def list_files(
    directory: Path, suffixes: Collection[str] = IMAGE_SUFFIXES, *, quiet: bool = False
) -> list[str]:
    """Return the sorted relative POSIX paths of a dataset's images or videos.

    Files with a suffix in `suffixes` are listed unopened, and other files if their content is of the same
    media type. Unless `quiet`, skipped files are logged.
    """
    media_types: set[MediaType] = {"video" if suffix in VIDEO_SUFFIXES else "image" for suffix in suffixes}
    listing = list_directory(directory, media_types, trusted_suffixes=suffixes)
    names = list(listing.files)
    for name, reason in listing.errors.items():
        path = directory / name
        if not name or path.is_dir() or (path.exists() and not path.is_file()):
            raise InputError(f"{path}: {reason}")
        # A decoder reports an unreadable file, subject to --skip-unreadable.
        (names if get_suffix(name) in suffixes else listing.skipped[reason]).append(name)
    if not quiet and list(listing.skipped.values()) != [[GENERATED_MARKER]]:
        listing.report_skipped()
    return sorted(names)


def _walk_directory(
    listing: DirectoryListing, prefix: str, ancestors: list[Path]
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield the visible entries under `prefix` that are not directories. `ancestors` are resolved paths."""
    try:
        entries = list(os.scandir(listing.directory / prefix))
    except OSError as error:
        listing.errors[prefix.removesuffix("/")] = error.strerror or str(error)
        return
    for entry in entries:
        name = prefix + entry.name
        is_directory = Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir"):
            listing.skipped["hidden"].append(name + "/" * is_directory)
        elif not is_directory:
            yield name, entry
        elif any(ancestor.is_relative_to(Path(entry).resolve()) for ancestor in ancestors):
            listing.skipped["link to a parent directory"].append(name)
        else:
            yield from _walk_directory(listing, f"{name}/", [*ancestors, Path(entry).resolve()])


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 of `path`; raise `InputError` if it is unreadable."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
