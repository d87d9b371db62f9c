"""Cache features by file content, config, source code and library versions."""

import functools
import hashlib
import logging
import sqlite3
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
from diskcache import Cache, Disk, Timeout
from diskcache.core import MODE_BINARY, MODE_RAW

from fire.features.extractor import ExtractionResult, FeatureExtractor, extract_sources
from fire.io.files import hash_file
from fire.utils.paths import CACHE_VARIABLE, get_cache_directory, hash_sources

logger = logging.getLogger(__name__)

# All code that computes cached values.
SOURCE_DIRECTORIES = ("io", "vision", "networks", "features", "inference", "datasets", "pipelines")
LIBRARIES = (
    *("numba", "numpy", "opencv-python-headless", "scikit-image", "scipy"),
    *("av", "imagecodecs", "pi-heif", "pillow", "pillow-heif", "tifffile"),
    *("onnx", "torch", "transformers"),
)
CACHE_ERRORS = (OSError, sqlite3.Error, Timeout)

_hash_module = functools.cache(hash_file)  # as this process first read it


class _BytesDisk(Disk):
    """Read only byte strings. diskcache's default would unpickle any row that is marked as a pickle."""

    def fetch(self, mode: int, filename: str, value: Any, read: bool) -> Any:
        return super().fetch(mode, filename, value, read) if mode in (MODE_RAW, MODE_BINARY) else None


# diskcache writes a file line by line, which is slow for binary values, so most stay in the database.
CACHE_OPTIONS = {"disk": _BytesDisk, "size_limit": 4 * 2**30, "disk_min_file_size": 2**22}


def make_cache_key(module: str, *config_values: object) -> str:
    """Return a digest of everything but the input file that determines the features of `module`."""
    path = getattr(sys.modules.get(module), "__file__", None)  # a registered pipeline may be external
    parts = [module, path and _hash_module(Path(path)), *config_values, hash_sources(*SOURCE_DIRECTORIES)]
    parts += map(_get_version, LIBRARIES)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def extract_cached(
    extractor: FeatureExtractor,
    key_prefix: str,
    paths: Sequence[Any],
    hashes: Sequence[str],
    description: str,
    digest: Callable[[Any], str] = hash_file,
) -> list[ExtractionResult]:
    """Run `extract_sources` on the `paths` that are not cached, and return a result for every path.

    `key_prefix` is the result of `make_cache_key`, and `hashes` holds `digest` of each path. A cache that
    cannot be read or written is bypassed.
    """
    column_count = len(extractor.feature_names) + extractor.is_windowed
    results: dict[int, ExtractionResult] = {}
    cache_error: Exception | None = None
    with ExitStack() as stack:
        try:
            cache = stack.enter_context(Cache(get_cache_directory() / "features", **CACHE_OPTIONS))
            for index, content_hash in enumerate(hashes):
                if data := cache.get(key_prefix + content_hash):
                    with suppress(TypeError, ValueError):  # a damaged row is a cache miss
                        results[index] = np.frombuffer(data, np.float32).reshape(-1, column_count)
        except CACHE_ERRORS as error:
            cache_error = error
        missing = [index for index in range(len(paths)) if index not in results]
        computed = extract_sources(extractor, [paths[index] for index in missing], description)
        for index, result in zip(missing, computed, strict=True):
            results[index] = result
            # A file that was replaced while it was being read must not be stored under its old hash.
            if not cache_error and isinstance(result, np.ndarray) and digest(paths[index]) == hashes[index]:
                try:
                    cache.set(key_prefix + hashes[index], result.tobytes())
                except CACHE_ERRORS as error:
                    cache_error = error
    logger.info("%s: %d computed, %d from the cache", description, len(missing), len(paths) - len(missing))
    if cache_error:
        advice = f"Set {CACHE_VARIABLE} to an empty, writable directory"
        logger.warning("Features were not cached (%s). %s.", cache_error, advice)
    return [results[index] for index in range(len(paths))]


def _get_version(distribution: str) -> str | None:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return None
