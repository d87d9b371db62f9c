"""The locations of the package, the workspace template, the artifacts and the cache."""

import hashlib
import os
from functools import cache
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# The wheel carries the checkout's dvc.yaml, params.yaml and data/sources in fire/template.
TEMPLATE_DIRECTORY = next(PACKAGE_DIRECTORY.glob("template"), PACKAGE_DIRECTORY.parent)
ARTIFACTS_DIRECTORY = Path("data/artifacts")  # relative to a workspace
CACHE_VARIABLE = "FLAMELAB_CACHE"


def get_cache_directory() -> Path:
    """Return the directory for data that can be recomputed."""
    from platformdirs import user_cache_path

    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("flamelab"))


@cache
def hash_sources(*directories: str) -> str:
    """Hash the Python files under `directories` of the package, as this process first read them."""
    paths = sorted(
        path for directory in directories for path in (PACKAGE_DIRECTORY / directory).rglob("*.py")
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
