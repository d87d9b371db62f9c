"""Download the public datasets, and update earlier downloads to match the source lists.

Reduced copies are staged in a hidden directory, where the next run finds them. A new dataset's directory
appears by one rename, so an incomplete dataset is never visible.
"""

import hashlib
import json
import logging
import shutil
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from fire.datasets.sources import REDUCTIONS, SourceFile, read_sources, reduce_original, write_resized_mask
from fire.io.atomic import write_bytes
from fire.io.http import MAX_CONNECTIONS, HttpDownloader
from fire.io.images import read_image_shape
from fire.io.masks import read_mask
from fire.io.tables import read_table
from fire.io.urls import get_display_name
from fire.utils.errors import InputError, format_list, format_suggestion
from fire.utils.paths import TEMPLATE_DIRECTORY
from fire.utils.progress import track_progress

logger = logging.getLogger(__name__)

SOURCES = TEMPLATE_DIRECTORY / "data/sources"
STAGING_DIRECTORY = ".unfinished"
# In a dataset's directory:
MANIFEST_FILE = "manifest.csv"
SOURCE_INDEX_FILE = "sources.csv"  # the rows of the source list that it contains
CHECKSUM_FILE = ".checksums.json"  # the SHA-256 of each file as written, to detect the user's edits


@dataclass(frozen=True)
class DownloadResult:
    """The result for one dataset. `is_ready` means that `directory` was published, despite any `failures`."""

    pipeline: str
    directory: Path
    file_count: int
    fetched_count: int
    failures: list[str]
    is_ready: bool


def download_datasets(
    pipelines: Sequence[str],
    output_directory: Path,
    *,
    sources: Path = SOURCES,
    allow_missing: bool = False,
    overwrite: bool = False,
) -> list[DownloadResult]:
    """Download or update the datasets of `pipelines`, or of every source list, in `output_directory`.

    Parameters
    ----------
    sources : Path
        The directory of source lists and manifests.
    allow_missing : bool
        Publish a dataset even if some of its files could not be fetched.
    overwrite : bool
        Replace files that the user added or edited, if the source lists require it.
    """
    available = [name for name in REDUCTIONS if (sources / f"{name}.csv").exists()]
    if not available:
        raise InputError(f"{sources} contains no source list, such as flames.csv.")
    if unknown := [name for name in pipelines if name not in available]:
        raise InputError(f"No source list for {unknown[0]!r}. {format_suggestion(unknown[0], available)}")
    try:
        names = dict.fromkeys(pipelines or available)
        datasets = [_PublicDataset(name, sources, output_directory, overwrite) for name in names]
        with HttpDownloader() as downloader:
            results = [dataset.download(downloader, allow_missing) for dataset in datasets]
    except OSError as error:
        raise InputError(f"Cannot write {error.filename or output_directory}: {error.strerror}.") from error
    if downloader.is_offline and not all(result.is_ready for result in results):
        raise InputError(
            f"Cannot download: {downloader.connection_error}. Are you offline? "
            "Check the network or HTTPS_PROXY, and run the command again."
        )
    return results


class _PublicDataset:
    """One dataset's source list, and the state of its directory. Construction fails on any known conflict."""

    def __init__(self, pipeline: str, sources: Path, output_directory: Path, overwrite: bool) -> None:
        self.pipeline, self.reduction, self.overwrite = pipeline, REDUCTIONS[pipeline], overwrite
        self.directory = output_directory / pipeline
        self.staging_directory = output_directory / STAGING_DIRECTORY / pipeline
        self.sources = read_sources(sources / f"{pipeline}.csv")
        manifest = sources / "manifests" / f"{pipeline}.csv"
        self.manifest = (
            read_table(manifest, text=True, expected_columns=["file"]) if manifest.exists() else None
        )
        self.is_update = (self.directory / SOURCE_INDEX_FILE).exists()
        if output_directory.exists() and not output_directory.is_dir():
            raise InputError(f"{output_directory} is not a directory.")
        if not self.is_update and (self.directory.is_file() or any(self.directory.glob("*"))):
            raise InputError(f"{self.directory} is not a downloaded dataset. Move it, or change --out.")
        indexed = read_sources(self.directory / SOURCE_INDEX_FILE) if self.is_update else []
        self.indexed_files = {source.file for source in indexed}
        self.current_keys = {source.key for source in indexed if (self.directory / source.file).is_file()}
        try:
            self.checksums: dict[str, str] = json.loads((self.directory / CHECKSUM_FILE).read_bytes())
            self.has_checksums = True
        except FileNotFoundError, ValueError:  # earlier versions wrote none
            self.checksums = {file: _hash_file(self.directory / file) for file in self.indexed_files}
            self.has_checksums = False
        self._check_conflicts(self.indexed_files & {source.file for source in self.sources})

    def download(self, downloader: HttpDownloader, allow_missing: bool) -> DownloadResult:
        pending = [source for source in self._list_outdated() if not self._get_staged_path(source).exists()]
        errors = self._fetch_sources(pending, downloader)
        file_count, fetched_count = len(self.sources), len(pending) - len(errors)
        is_ready = not errors or (allow_missing and len(errors) < file_count)
        if is_ready:
            self._publish([source for source in self.sources if source not in errors])
        failures = [errors[source] for source in pending if source in errors]
        return DownloadResult(self.pipeline, self.directory, file_count, fetched_count, failures, is_ready)

    def _get_staged_path(self, source: SourceFile) -> Path:
        return self.staging_directory / source.key

    def _list_outdated(self) -> list[SourceFile]:
        return [source for source in self.sources if source.key not in self.current_keys]

    def _select_manifest_rows(self, files: Collection[str]) -> pd.DataFrame | None:
        if self.manifest is None:
            return None
        return self.manifest[self.manifest.filter(["file", "mask"]).isin(files).all(axis=1)]

    def _is_user_file(self, file: str, replacement_digest: str = "") -> bool:
        """Return whether `file` exists and matches neither its checksum nor `replacement_digest`."""
        return _hash_file(self.directory / file) not in ("", self.checksums.get(file), replacement_digest)

    def _check_conflicts(self, files: Collection[str]) -> None:
        """Raise `InputError` if an update with a manifest of `files` would replace a user's file."""
        digests = {source.file: _hash_file(self._get_staged_path(source)) for source in self._list_outdated()}
        manifest_digest = _hash_content(_encode_table(self._select_manifest_rows(files)))
        if self.has_checksums and manifest_digest not in ("", self.checksums.get(MANIFEST_FILE)):
            digests[MANIFEST_FILE] = manifest_digest
        conflicts = [self.directory / file for file in digests if self._is_user_file(file, digests[file])]
        if conflicts and not self.overwrite:
            raise InputError(
                f"The source list of {self.pipeline} changed, and updating would replace {len(conflicts)} "
                f"added or edited file(s). Move them, or pass --overwrite:{format_list(conflicts, 10)}"
            )

    def _fetch_sources(self, sources: list[SourceFile], downloader: HttpDownloader) -> dict[SourceFile, str]:
        """Stage the reduced copies of `sources`, and return an error message for each failure."""
        errors: dict[SourceFile, str] = {}

        def fetch_source(source: SourceFile) -> None:
            original_path = Path(temporary_directory, source.key)
            try:
                downloader.fetch_file(source.url, source.sha256, original_path)
                self.staging_directory.mkdir(parents=True, exist_ok=True)
                reduce_original(source, self.reduction, original_path, self._get_staged_path(source))
            except InputError as error:
                errors[source] = f"{source.file}: {error} ({get_display_name(source.url)})"
            finally:
                original_path.unlink(missing_ok=True)

        with (
            TemporaryDirectory(prefix="flamelab-") as temporary_directory,
            ThreadPoolExecutor(MAX_CONNECTIONS) as executor,
            track_progress(f"Downloading {self.pipeline}", len(sources)) as advance,
        ):
            try:
                for future in as_completed([executor.submit(fetch_source, source) for source in sources]):
                    future.result()
                    advance(1)
            except BaseException:
                downloader.stop_event.set()
                executor.shutdown(cancel_futures=True)
                raise
        return errors

    def _publish(self, sources: list[SourceFile]) -> None:
        """Make the dataset's directory contain `sources`. An existing directory is updated in place."""
        files = {source.file for source in sources}
        self._check_conflicts(files)
        target = self.directory if self.is_update else self.staging_directory / "dataset"
        if not self.is_update:
            shutil.rmtree(target, ignore_errors=True)  # from an interrupted run
        new_sources = {source.file: source for source in sources if source.key not in self.current_keys}
        for file, source in new_sources.items():
            write_bytes(target / file, self._get_staged_path(source).read_bytes())
        checksums = {file: self.checksums.get(file, "") for file in files}
        written_files = set(new_sources)
        if (rows := self._select_manifest_rows(files)) is not None:
            written_files |= _match_mask_sizes(target, rows, new_sources)
            checksums[MANIFEST_FILE] = self._update_manifest(target / MANIFEST_FILE, _encode_table(rows))
        checksums |= {file: _hash_file(target / file) for file in written_files}
        for file in sorted((self.indexed_files | self.checksums.keys() & {MANIFEST_FILE}) - checksums.keys()):
            self._remove_file(file)
        # A query may contain an access token, and the dataset's directory may be shared.
        index = pd.DataFrame(asdict(source) | {"url": source.url.partition("?")[0]} for source in sources)
        _write_if_changed(target / SOURCE_INDEX_FILE, _encode_table(index))
        _write_if_changed(target / CHECKSUM_FILE, json.dumps(checksums, indent=0, sort_keys=True).encode())
        if not self.is_update:
            with suppress(FileNotFoundError):
                self.directory.rmdir()
            target.rename(self.directory)
        shutil.rmtree(self.staging_directory, ignore_errors=True)
        with suppress(OSError):  # other datasets may still be staged
            self.staging_directory.parent.rmdir()

    def _update_manifest(self, path: Path, content: bytes) -> str:
        """Write `content` and return its digest. The user's edits are kept while the content is unchanged."""
        digest, current_digest = _hash_content(content), _hash_file(path)
        if current_digest not in ("", digest):
            if digest == self.checksums.get(MANIFEST_FILE) and not self.overwrite:
                logger.warning("Kept your edits to %s; --overwrite restores the original.", path)
                return digest
            if not self.has_checksums:
                backup_path = shutil.copy(path, path.with_suffix(f".{current_digest[:8]}.bak"))
                logger.warning("Updated %s; the previous version is %s.", path, backup_path)
        _write_if_changed(path, content)
        return digest

    def _remove_file(self, file: str) -> None:
        path = self.directory / file
        if self._is_user_file(file):
            logger.warning("Kept %s, which is no longer in the source list, because you edited it.", path)
            return
        path.unlink(missing_ok=True)
        with suppress(OSError):  # an empty directory would be a class without images
            for parent in Path(file).parents[:-1]:
                (self.directory / parent).rmdir()


def _match_mask_sizes(directory: Path, rows: pd.DataFrame, new_files: Collection[str]) -> set[str]:
    """Resize and return the masks of `new_files` whose size differs from their image's through rounding."""
    resized_files = set()
    for file, mask in zip(rows["file"], rows.get("mask", ()), strict=False):
        if file in new_files or mask in new_files:
            height, width = read_image_shape(directory / file)
            if read_image_shape(directory / mask) != (height, width):
                write_resized_mask(directory / mask, read_mask(directory / mask), (width, height))
                resized_files.add(mask)
    return resized_files


def _encode_table(table: pd.DataFrame | None) -> bytes:
    return b"" if table is None else table.to_csv(index=False, lineterminator="\n").encode()


def _hash_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest() if content else ""


def _hash_file(path: Path) -> str:
    """Return the SHA-256 of `path`, or "" if it is missing or empty."""
    return _hash_content(path.read_bytes()) if path.is_file() else ""


def _write_if_changed(path: Path, content: bytes) -> None:
    if _hash_file(path) != _hash_content(content):
        write_bytes(path, content)
