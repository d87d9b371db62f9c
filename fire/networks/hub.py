"""Load verified weight files from the Hugging Face cache, or download them."""

import getpass
import logging
import os
import tempfile
from functools import cache, partial
from pathlib import Path

from fire.io.files import hash_file
from fire.utils.errors import InputError
from fire.utils.paths import get_cache_directory

logger = logging.getLogger(__name__)

HUB_TIMEOUT = 30  # seconds


class WeightsUnavailableError(InputError):
    """A network's weights are not cached and could not be downloaded."""


@cache
def fetch_hub_file(source: str, revision: str, sha256: str, name: str = "model.safetensors") -> Path:
    """Return the path of file `name` in the repository `source`, downloading it if it is absent or corrupt.

    `revision` is a commit and `sha256` the file's digest, since other weights would change the scores of
    stored models. Raises `WeightsUnavailableError` if no intact copy can be obtained.
    """
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub as hub
    from huggingface_hub.constants import HF_HUB_CACHE

    user_id = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    directories = [  # the last two serve a read-only home directory
        Path(HF_HUB_CACHE),
        get_cache_directory() / "hub",
        Path(tempfile.gettempdir(), f"flamelab-hub-{user_id}"),
    ]
    corrupt_path = None
    for directory in directories:
        cached_path = hub.try_to_load_from_cache(source, name, directory, revision)
        if isinstance(cached_path, str) and os.access(cached_path, os.R_OK):
            if hash_file(Path(cached_path)) == sha256:
                return Path(cached_path)
            corrupt_path = cached_path
    try:
        # Without this request, a machine with no connection would wait for all of the download's retries.
        hub.get_hf_file_metadata(hub.hf_hub_url(source, name, revision=revision), timeout=HUB_TIMEOUT)
        logger.info("Downloading %s of %s from the Hugging Face hub, once.", name, source)
        directory = next(filter(_is_writable, directories), directories[0])
        download = partial(hub.hf_hub_download, revision=revision, etag_timeout=HUB_TIMEOUT)
        path = download(source, name, cache_dir=directory, force_download=corrupt_path is not None)
        if hash_file(Path(path)) != sha256:
            raise ValueError(f"the SHA-256 of {path} is not {sha256}")
    except Exception as error:  # the hub's client raises many unrelated types
        prefix = f"{corrupt_path} is corrupt (wrong SHA-256). " if corrupt_path else ""
        reason = error if type(error) is ValueError else type(error).__name__
        raise WeightsUnavailableError(
            f"{prefix}Could not download {source} from the Hugging Face hub ({reason}). Check the "
            f"connection, or run `hf download {source} {name} --revision {revision}` on another machine, "
            "copy its ~/.cache/huggingface directory here and point HF_HOME at the copy."
        ) from error
    return Path(path)


def _is_writable(directory: Path) -> bool:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(directory, os.W_OK)
