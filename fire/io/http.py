"""Download files over HTTP, and verify their SHA-256."""

import hashlib
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter, Retry
from requests.exceptions import SSLError
from urllib3.exceptions import InvalidHeader

from fire.utils.errors import InputError
from fire.utils.version import __version__

MAX_CONNECTIONS = 8
TIMEOUT_SECONDS = (5, 30)  # to connect, and between two chunks of a response
MAX_BYTES = 500 * 10**6
MAX_ATTEMPTS = 5
RETRY_SECONDS = 0.3  # doubled after each failed attempt
RATE_LIMIT_RETRY_FACTOR = 10  # applied to the delay after an HTTP 429 without Retry-After
MAX_RETRY_AFTER_SECONDS = 300
TRANSIENT_STATUSES = (429, 500, 502, 503, 504)


@dataclass
class _HostState:
    """The retry state of one host, shared by all threads."""

    connection_failure_count: int = 0  # since its last response
    backoff_count: int = 0  # since its last successful response
    resume_time: float = 0  # on the monotonic clock; no request is sent before it
    rate_limit_error: str = ""  # once set, no more requests are sent


class HttpDownloader(requests.Session):
    """A session whose threads back off together, and stop retrying an unreachable host."""

    def __init__(self) -> None:
        super().__init__()
        self.headers["User-Agent"] = f"flamelab/{__version__}"
        for scheme in ("http://", "https://"):
            self.mount(scheme, HTTPAdapter(pool_maxsize=MAX_CONNECTIONS))
        self.has_response = False
        self.connection_error = ""  # the most recent failure to reach a host
        self.stop_event = threading.Event()
        self._hosts: dict[str, _HostState] = {}
        self._lock = threading.Lock()

    @property
    def is_offline(self) -> bool:
        """Whether a connection failed and no host responded."""
        return bool(self.connection_error) and not self.has_response

    def fetch_file(self, url: str, sha256: str, path: Path) -> None:
        """Save `url` to `path`, or raise an `InputError` that omits the URL and leaves `path` undefined."""
        host = urlsplit(url).netloc
        state = self._hosts.setdefault(host, _HostState())
        reason = f"no response from {host}"
        for attempt in range(MAX_ATTEMPTS):
            self._wait_for_host(state, RETRY_SECONDS * 2 ** (attempt - 1) if attempt else 0)
            if state.connection_failure_count >= MAX_CONNECTIONS:
                break
            start_time = time.monotonic()
            try:
                if self._save_response(url, path, state) != sha256:
                    raise InputError("the SHA-256 checksum differs from the source list")
                return
            except requests.HTTPError as error:
                response = cast(requests.Response, error.response)
                reason = f"HTTP {response.status_code} {response.reason}"
                if response.status_code not in TRANSIENT_STATUSES:
                    break
                if response.status_code == 429 or "Retry-After" in response.headers:
                    self._back_off(state, response, start_time)
            except (requests.ConnectionError, requests.Timeout) as error:
                state.connection_failure_count += 1
                cause = "untrusted certificate" if isinstance(error, SSLError) else "no response"
                reason = self.connection_error = f"{cause} from {host}"
            except requests.RequestException as error:
                reason = f"the transfer failed ({type(error).__name__})"
        raise InputError(reason)

    def _wait_for_host(self, state: _HostState, min_delay: float) -> None:
        self.stop_event.wait(min_delay)
        # Another thread may postpone `resume_time` during the wait.
        while not (state.rate_limit_error or self.stop_event.is_set()):
            if (delay := state.resume_time - time.monotonic()) <= 0:
                return
            self.stop_event.wait(delay)
        raise InputError(state.rate_limit_error or "interrupted")

    def _back_off(self, state: _HostState, response: requests.Response, start_time: float) -> None:
        """Pause every thread's requests to the host, for Retry-After or else for an exponential delay."""
        with self._lock:
            if start_time >= state.resume_time:  # requests that were in flight together count once
                state.backoff_count += 1
            delay = RETRY_SECONDS * RATE_LIMIT_RETRY_FACTOR * 2 ** (state.backoff_count - 1)
            with suppress(KeyError, InvalidHeader):
                delay = Retry().parse_retry_after(response.headers["Retry-After"])
            state.resume_time = max(state.resume_time, time.monotonic() + delay)
            if state.backoff_count >= MAX_ATTEMPTS or delay > MAX_RETRY_AFTER_SECONDS:
                state.rate_limit_error = f"HTTP {response.status_code}: rate limited; retry in {delay:.0f} s"

    def _save_response(self, url: str, path: Path, state: _HostState) -> str:
        with self.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
            self.has_response, state.connection_failure_count = True, 0
            response.raise_for_status()
            state.backoff_count = 0
            digest = hashlib.sha256()
            for chunk in response.iter_content(1 << 16):
                if self.stop_event.is_set():
                    raise InputError("interrupted")
                if file.tell() > MAX_BYTES:
                    raise InputError(f"over the limit of {MAX_BYTES // 10**6} MB")
                digest.update(chunk)
                file.write(chunk)
        return digest.hexdigest()
