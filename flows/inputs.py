"""Keep what a stage reads equal to what DVC records as its inputs."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from stat import S_ISDIR
from typing import TYPE_CHECKING, Any

from fire.io.atomic import write_bytes
from fire.io.files import hash_file
from fire.io.yaml_files import read_yaml
from fire.pipelines.registry import PIPELINE_CLASSES
from fire.utils.errors import InputError, format_list
from flows.params import PARAMS_FILE, read_params

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

    from fire.datasets.dataset import Dataset

logger = logging.getLogger(__name__)

FINGERPRINTS_DIRECTORY = Path("data/fingerprints")
FINGERPRINT_STAGES_FILE = FINGERPRINTS_DIRECTORY / "dvc.yaml"


def read_stage_definitions() -> dict[str, Any]:
    """Return the stages of dvc.yaml and the generated fingerprint stages, by name."""
    files = [Path("dvc.yaml"), *filter(Path.exists, [FINGERPRINT_STAGES_FILE])]
    return {name: stage for file in files for name, stage in read_yaml(file).get("stages", {}).items()}


class InputGuard(AbstractContextManager):
    """Fail a stage whose declared params or deps change while it runs.

    DVC hashes the inputs after the command ends, and would lock the outputs against inputs that did not
    produce them.

    Parameters
    ----------
    definition : mapping
        The stage's entry in dvc.yaml.
    pipeline : str
        The stage's pipeline, or "" for a stage of all pipelines.
    method : str
        The value of `${item}` in a `foreach` stage.
    """

    def __init__(self, definition: Mapping[str, Any], pipeline: str, method: str = "") -> None:
        definition = definition.get("do", definition)
        keys = [key for key in definition.get("params", []) if isinstance(key, str)]
        self._pipelines = [pipeline] if pipeline else list(PIPELINE_CLASSES)
        self.params = read_params(keys, self._pipelines)
        variables = self.params | {"item": method}
        self._deps = [
            os.path.normpath(re.sub(r"\$\{(.*?)}", lambda match: str(variables[match[1]]), dep))
            for dep in definition.get("deps", [])
        ]
        self._file_states = _stat_files(self._deps)

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        if error_type:
            return
        changed = sorted(path for path, _ in self._file_states.items() ^ _stat_files(self._deps).items())
        params = read_params(self.params, self._pipelines)
        changed += [f"{key} in {PARAMS_FILE}" for key in params if params[key] != self.params[key]]
        if changed:
            raise InputError(f"{changed[0]} changed while the stage ran; run `dvc repro` again.")


def _stat_files(paths: Iterable[str]) -> dict[str, tuple[int, int, int]]:
    """Return the inode, size and modification time of the visible files at or under `paths`."""
    files = list(paths)
    for path in files.copy():
        for parent, directories, names in os.walk(path):
            directories[:] = [name for name in directories if name != "__pycache__"]
            files += [f"{parent}/{name}" for name in names if not name.startswith(".")]
    states = {}
    for file in files:
        with suppress(OSError):
            status = os.stat(file)  # noqa: PTH116 (a Path for each of 100,000 files is slow)
            if not S_ISDIR(status.st_mode):
                states[file] = (status.st_ino, status.st_size, status.st_mtime_ns)
    return states


def drop_ignored_files(dataset: Dataset) -> Dataset:
    """Remove the files that a .dvcignore matches: DVC neither hashes nor pushes them."""
    is_ignored = dataset.manifest.filter(["file", "mask"]).map(
        lambda name: _is_ignored(dataset.directory, name)
    )
    if ignored_files := dataset.manifest["file"][is_ignored.any(axis=1)].tolist():
        if len(ignored_files) == len(dataset.manifest):
            raise InputError(f".dvcignore matches every file in {dataset.directory}; remove that pattern.")
        logger.warning(
            "Skipped %d files that .dvcignore matches:%s", len(ignored_files), format_list(ignored_files, 5)
        )
    return dataset.select(~is_ignored.any(axis=1))


def _is_ignored(directory: Path, name: str) -> bool:
    path = os.path.abspath(f"{directory}/{name}")  # noqa: PTH100 (DVC does not resolve links)
    for parent, patterns in _read_ignore_patterns(path.rpartition("/")[0]):
        if (is_ignored := patterns.check_file(path.removeprefix(f"{parent}/")).include) is not None:
            return is_ignored
    return False


@cache
def _read_ignore_patterns(directory: str) -> list[tuple[Path, GitIgnoreSpec]]:
    """Return the .dvcignore patterns that apply in `directory`, innermost first."""
    from pathspec import GitIgnoreSpec

    return [
        (parent, GitIgnoreSpec.from_lines(file.read_text(encoding="utf-8").splitlines()))
        for parent in (Path(directory), *Path(directory).parents)
        if parent.is_relative_to(Path.cwd()) and (file := parent / ".dvcignore").is_file()
    ]


def update_fingerprint(
    pipeline: str, directory: Path, dataset: Dataset | None, base_path: Path | None = None
) -> None:
    """Make the features stage depend on the files of `dataset` that DVC cannot see through `directory`.

    DVC follows neither symbolic links to directories nor manifest paths. For such a dataset, a generated
    stage rewrites a fingerprint of the files on every `dvc repro`; the features stage depends on it.
    The same applies to the model `base_path`, since DVC has no optional deps.
    `dataset=None` removes the stage.
    """
    name, fingerprint_path = f"{pipeline}-fingerprint", FINGERPRINTS_DIRECTORY / pipeline / ".sha256"
    stages = read_yaml(FINGERPRINT_STAGES_FILE)["stages"] if FINGERPRINT_STAGES_FILE.exists() else {}
    previous_stage = stages.pop(name, None)
    if dataset and (base_path or _has_hidden_files(directory, dataset)):
        write_fingerprint(pipeline, dataset, base_path)
        base_keys = [f"{pipeline}.tune.base"] if base_path else []
        stages[name] = {
            "cmd": f"python -m flows {name}",
            "wdir": "../..",
            "always_changed": True,
            "params": ["data.root", f"data.{pipeline}", f"{pipeline}.methods", *base_keys],
            "outs": [{fingerprint_path.as_posix(): {"cache": False}}],
        }
    else:
        fingerprint_path.unlink(missing_ok=True)
    if stages.get(name) != previous_stage:
        write_bytes(FINGERPRINT_STAGES_FILE, json.dumps({"stages": stages}, indent=2).encode())


def write_fingerprint(pipeline: str, dataset: Dataset, base_path: Path | None = None) -> None:
    """Hash the manifest of `dataset`, and the size and timestamps of its files and of `base_path`."""
    states = _stat_files(map(str, filter(None, [*_list_paths(dataset), base_path])))
    digest = hashlib.sha256(f"{dataset.manifest.to_csv()}{states}".encode(errors="backslashreplace"))
    write_bytes(FINGERPRINTS_DIRECTORY / pipeline / ".sha256", digest.hexdigest().encode())


def write_checksum(pipeline: str, method: str, dataset: Dataset) -> None:
    """Hash the manifest of `dataset` and the content of its files, for the features stage to depend on."""
    digest = hashlib.sha256(dataset.manifest.to_csv().encode(errors="backslashreplace"))
    for path in _list_paths(dataset):
        with suppress(InputError):  # the features stage reports an unreadable file
            digest.update(hash_file(path).encode())
    write_bytes(get_checksum_path(pipeline, method), digest.hexdigest().encode())


def get_checksum_path(pipeline: str, method: str) -> Path:
    """Return the output of `write_checksum`."""
    return FINGERPRINTS_DIRECTORY / pipeline / f".{method}.sha256"


def _list_paths(dataset: Dataset) -> list[Path]:
    return [
        path for column in dataset.manifest.filter(["file", "mask"]) for path in dataset.get_paths(column)
    ]


def _list_annotation_files(directory: Path, dataset: Dataset) -> set[str]:
    """Return the files whose content is in the manifest of `dataset`, relative to `directory`."""
    names = {path.name for path in directory.glob("manifest.*", case_sensitive=False)}
    if "annotation" in dataset.manifest:
        from fire.datasets.annotations.export import ANNOTATION_SUFFIXES

        names.update(filter(None, dataset.manifest["annotation"]))
        names.update(path.name for path in directory.iterdir() if path.suffix in ANNOTATION_SUFFIXES)
    return names


def _has_hidden_files(directory: Path, dataset: Dataset) -> bool:
    """Return whether hashing `directory` can miss a change to `dataset`."""
    names = dataset.manifest.filter(["file", "mask"]).stack()
    return bool(
        not directory.is_dir()
        or names.str.startswith(("/", "../")).any()
        or any(_is_ignored(directory, name) for name in _list_annotation_files(directory, dataset))
        or any(
            (name == ".dvc" or Path(parent, name).is_symlink())
            for parent, names, _ in os.walk(directory)
            for name in names
        )
    )
