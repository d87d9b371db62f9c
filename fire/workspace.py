"""Create or upgrade a DVC workspace outside the checkout."""

import io
import logging
import re
import shutil
import subprocess
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from fire.io.atomic import write_bytes
from fire.io.yaml_files import read_yaml
from fire.pipelines.registry import PIPELINE_CLASSES
from fire.utils.errors import InputError
from fire.utils.paths import PACKAGE_DIRECTORY, TEMPLATE_DIRECTORY

logger = logging.getLogger(__name__)

# Links to the installed packages. DVC applies .dvcignore only inside the workspace, and would otherwise
# hash __pycache__; the links also keep dvc.yaml and dvc.lock free of absolute paths.
LINK_DIRECTORY = ".flamelab"
COPIED_FILES = ("schedules.yaml", ".dvc/config")
PATTERN_FILES = (".gitattributes", ".gitignore", ".dvcignore", ".dvc/.gitignore")


def create_workspace(directory: Path) -> None:
    """Create a workspace in `directory`, or upgrade the one there.

    Param values are kept and new keys are added. A file is copied to `<name>.bak` before it is replaced.
    In a checkout of flamelab, only params.yaml is upgraded.

    Raises
    ------
    InputError
        If `directory` holds another project's stages or an older checkout; nothing is written.
    """
    if (directory / "fire/workspace.py").exists():  # a checkout has its own stages and code
        _replace_file(directory / "params.yaml", _merge_params(directory / "params.yaml"))
        return
    _check_directory(directory)
    params = _merge_params(directory / "params.yaml")
    stages = (TEMPLATE_DIRECTORY / "dvc.yaml").read_text(encoding="utf-8")
    stages = re.sub(r"(?<=[\s\[])(?=(fire|flows)[/,\]])", f"{LINK_DIRECTORY}/", stages)
    _replace_file(directory / "params.yaml", params)
    _replace_file(directory / "dvc.yaml", stages)
    if (directory / "flows/runtime.py").exists():  # a copy from 0.1.0 would shadow the installed package
        _back_up(directory / "flows")
    for name in COPIED_FILES:
        if not (directory / name).exists():
            write_bytes(directory / name, (TEMPLATE_DIRECTORY / name).read_bytes())
    for name in PATTERN_FILES:
        lines = (directory / name).read_bytes().splitlines() if (directory / name).exists() else []
        lines += [line for line in (TEMPLATE_DIRECTORY / name).read_bytes().splitlines() if line not in lines]
        write_bytes(directory / name, b"\n".join([*lines, b""]))
    for pipeline in PIPELINE_CLASSES:
        write_bytes(directory / "data/fingerprints" / pipeline / ".gitkeep", b"")
    (directory / LINK_DIRECTORY).mkdir(exist_ok=True)
    for package in ("fire", "flows"):
        (directory / LINK_DIRECTORY / package).unlink(missing_ok=True)
        (directory / LINK_DIRECTORY / package).symlink_to(PACKAGE_DIRECTORY.with_name(package))
    # Experiments run in a copy of the tracked files, which must include these deps.
    for arguments in (["init", "--quiet"], ["add", LINK_DIRECTORY, "data/fingerprints"]):
        if subprocess.run(["git", *arguments], cwd=directory, check=False).returncode:
            raise InputError(f"`git {' '.join(arguments)}` failed in {directory}.")


def _check_directory(directory: Path) -> None:
    stages, flows = directory / "dvc.yaml", directory / "flows"
    if not shutil.which("git"):
        raise InputError("DVC needs git, which is not on PATH. Install it.")
    if (directory / "fire/__init__.py").exists():
        raise InputError(f"{directory} has its own package `fire`. Update that checkout with git instead.")
    if stages.exists() and b"python -m flows" not in stages.read_bytes():
        raise InputError(f"{stages} belongs to another project. Move it, or choose another directory.")
    if (flows / "__init__.py").exists() and not (flows / "runtime.py").exists():
        raise InputError(
            f"{flows} would shadow flamelab's package `flows`. Move it, or choose another directory."
        )


def _merge_params(path: Path) -> str:
    """Return the text of `path` with the missing keys of the template added; comments are preserved."""
    template = (TEMPLATE_DIRECTORY / "params.yaml").read_text(encoding="utf-8")
    if not path.exists() or not read_yaml(path):
        return template
    yaml, merged = YAML(), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    params = yaml.load(path)
    if not _add_missing_keys(params, yaml.load(template)):
        return path.read_bytes().decode()
    yaml.dump(params, merged)
    return merged.getvalue()


def _add_missing_keys(params: Any, defaults: Any) -> int:
    """Insert the keys of `defaults` that `params` lacks, recursively, and return their count."""
    added_count = 0
    for index, (key, default) in enumerate(defaults.items()):
        if key not in params:
            comment = defaults.ca.items.get(key, [None] * 3)[2]
            line_comment = comment and comment.value.partition("\n")[0]  # empty if only a blank line follows
            params.insert(min(index, len(params)), key, default, line_comment or None)
            added_count += 1
        elif isinstance(default, Mapping) and isinstance(params[key], Mapping):
            added_count += _add_missing_keys(params[key], default)
    return added_count


def _replace_file(path: Path, text: str) -> None:
    if path.exists():
        if path.read_bytes() == text.encode():
            return
        _back_up(path)
    write_bytes(path, text.encode())


def _back_up(path: Path) -> None:
    backups = (path.with_name(f"{path.name}.bak{index or ''}") for index in count())
    backup = next(backup for backup in backups if not backup.exists())
    (path.rename if path.is_dir() else path.copy)(backup)
    logger.info("Backed up %s as %s", path, backup.name)
