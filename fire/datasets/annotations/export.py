"""The files of an export, and the records that a format's reader produces from them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from xml.etree.ElementTree import ParseError

import chardet

from fire.datasets.annotations.geometry import Instance
from fire.datasets.manifest import SPLIT_NAMES, normalize_filename
from fire.io.files import list_files
from fire.io.media_types import IMAGE_SUFFIXES, get_suffix
from fire.utils.errors import InputError

ANNOTATION_SUFFIXES = frozenset({".txt", ".json", ".xml", ".yaml", ".yml", ".names", ".labels", ".csv"})
SPLIT_DIRECTORY = re.compile(rf"(?:obj_)?({'|'.join(SPLIT_NAMES)})(?:_data|[-_]?images|\d{{4}})?")


@dataclass
class ImageRecord:
    """The annotation of one image. Paths are relative to the export's directory.

    Parameters
    ----------
    file, annotation : str
        The image, and the file that annotates it ("" if none does).
    instances : list of Instance
    tags : list of str
        Classes of the whole image.
    mask : str
        A mask file.
    split : str
        The split that a list or the name of the annotation file declares.
    error : str
        Why the record is unusable.
    """

    file: str
    annotation: str = ""
    instances: list[Instance] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    mask: str = ""
    split: str = ""
    error: str = ""


@dataclass
class Annotations:
    """The `records` of one format, and the `classes` that it declares, with their indices."""

    format_name: str
    records: list[ImageRecord]
    classes: dict[str, int] = field(default_factory=dict)

    @property
    def has_masks(self) -> bool:
        """Whether any record has a mask file, a polygon or an RLE."""
        return any(record.mask or any(item.segments for item in record.instances) for record in self.records)


class Export:
    """An index of the images and candidate annotation files under `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.images: list[str] = []
        self.files_by_suffix: dict[str, list[str]] = defaultdict(list)
        for file in list_files(directory, IMAGE_SUFFIXES | ANNOTATION_SUFFIXES, quiet=True):
            suffix = get_suffix(file)
            (self.files_by_suffix[suffix] if suffix in ANNOTATION_SUFFIXES else self.images).append(file)

    def get_files(self, *suffixes: str) -> list[str]:
        """Return the annotation files with one of `suffixes`."""
        return [file for suffix in suffixes for file in self.files_by_suffix.get(suffix, ())]

    def read_text(self, file: str) -> str:
        """Read `file`, in UTF-8 or else in its detected encoding."""
        with open(f"{self.directory}/{file}", "rb") as stream:  # noqa: PTH123 (a Path per label is slow)
            content = stream.read()
        try:
            return content.decode("utf-8-sig")
        except UnicodeDecodeError:
            return content.decode(chardet.detect(content)["encoding"] or "utf-8")

    def read_lines(self, file: str) -> list[str]:
        """Return the stripped lines of `file`; raise `InputError` if it is unreadable."""
        with translate_errors(self.directory / file):
            return [line.strip() for line in self.read_text(file).rstrip().splitlines()]

    @cached_property
    def _images_by_stem(self) -> dict[str, dict[str, list[str]]]:
        index: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for image in self.images:
            index[get_stem(image)].setdefault(get_parent(image), []).append(image)
        return index

    @cached_property
    def image_directories(self) -> set[str]:
        """The directories that contain images."""
        return set(map(get_parent, self.images))

    def find_image(self, annotation: str, name: str = "", split: str = "") -> str | None:
        """Return the image that the file `annotation` of `split` calls `name`, or that has its stem.

        `name` may be a Windows path or stale, so the most similar directory decides between equal names.
        """
        name = name.replace("\\", "/")
        candidates, parent = (
            self._images_by_stem.get(get_stem(name or annotation), {}),
            get_parent(annotation),
        )
        expected = posixpath.normpath(posixpath.join(parent, name or annotation.rpartition("/")[2]))
        directory = get_parent(expected)
        if directory not in candidates:
            directory = "/images/".join(f"/{directory}/".rsplit("/labels/", 1)).strip("/")
        if directory not in candidates:
            # An image of the same name in another split or video does not replace a missing one.
            if directory and directory in self.image_directories:
                return None
            own_split, parts = get_split(parent), {*parent.split("/"), *name.split("/")}
            scores = {
                other: (len(parts.intersection(other.split("/"))), get_split(other) == split)
                for other in candidates
                if not own_split or get_split(other) in ("", own_split)
            }
            best = [other for other, score in scores.items() if score == max(scores.values())]
            if len(best) != 1:
                return None
            directory = best[0]
        return max(candidates[directory], key=lambda image: get_suffix(image) == get_suffix(name))

    def create_record(self, annotation: str, name: str = "", split: str = "") -> ImageRecord:
        """Return an empty record for the result of `find_image`, with an error if there is none."""
        if image := self.find_image(annotation, name, split):
            return ImageRecord(image, annotation, split=split)
        name = name.replace("\\", "/").rpartition("/")[2] or f"{Path(annotation).stem}.*"
        problem = "is missing"
        if len(candidates := self._images_by_stem.get(get_stem(name), ())) > 1:
            problem += f", or is ambiguous ({', '.join(candidates)} have that name)"
        error = f"{annotation}: its image {name} {problem}"
        return ImageRecord(posixpath.join(get_parent(annotation), name), annotation, split=split, error=error)

    def list_negatives(self, records: list[ImageRecord]) -> list[ImageRecord]:
        """Return a record for each image without an annotation file, beside annotated ones or in images/."""
        files = {record.file for record in records}
        directories = set(map(get_parent, files))
        return [
            ImageRecord(image)
            for image in self.images
            if image not in files
            and (get_parent(image) in directories or "images" in image.casefold().split("/"))
        ]


def get_parent(file: str) -> str:
    """Return the directory of the relative POSIX path `file`."""
    return file.rpartition("/")[0]


def get_stem(file: str) -> str:
    """Return the name of `file` without its directory and suffix, normalized for comparison."""
    name = file.rpartition("/")[2]
    return normalize_filename(name.rpartition(".")[0] or name)


@cache
def get_split(directory: str) -> str:
    """Return the split that a component of `directory` names, as in valid/ or train2017/, or ""."""
    matches = filter(None, map(SPLIT_DIRECTORY.fullmatch, directory.casefold().split("/")))
    return next((SPLIT_NAMES[match[1]] for match in matches), "")


@contextmanager
def translate_errors(source: Path | str, record: ImageRecord | None = None) -> Iterator[None]:
    """Store the error of a malformed annotation in `record`, or raise it as `InputError`, naming `source`."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, OSError, ParseError) as error:
        reason = f"malformed annotation ({error})"
        if isinstance(error, InputError | OSError):
            reason = getattr(error, "strerror", None) or str(error)
        elif isinstance(error, KeyError):
            reason = f"the field {error} is missing"
        if record is None:
            raise InputError(f"{source}: {reason}") from error
        record.error = record.error or f"{source}: {reason}"
