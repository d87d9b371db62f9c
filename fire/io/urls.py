"""Parse stream URLs, and redact their secrets for display."""

import hmac
import os
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import quote

from fire.utils.paths import get_cache_directory

# `Path` collapses the double slash, so one slash is enough after a known scheme.
_SCHEME = re.compile(r"\s*([a-z][\w+.-]+(?=://)|(?:https?|rt[sm]ps?)(?=:/)):/+", re.IGNORECASE)
_HOST = re.compile(r"(\[[\w:.%]+\]|[\w.-]+)(:\d{0,5})?(?=[/?#]|$)")
_ADDRESS = re.compile(r"(\[.*\]|\d+(\.\d+){3}|[\w.-]+:\d+)([:/?]|$)")
_URL_SYNTAX = re.compile(r"\W*[\w+-]+[:;]+/|.*://|\S*:\S*@|\W*[\w+-]*//.*[@=]|.*[?&;]\w+=")
_MISTYPED_SCHEME = re.compile(r"\W*([a-zA-Z][\w+-]+)?(?:[:;]+ ?[/\\]+|//+)")
_CREDENTIAL_KEY = "(?:user|usr|login|pass|pw|token|key|auth|secret)[a-z]*"
_CREDENTIAL = re.compile(rf"(?<![^/?&;_])[a-z]*{_CREDENTIAL_KEY}=[^&;]*", re.IGNORECASE)
_CREDENTIAL_SEGMENT = re.compile(rf"(?:^|[_.-]){_CREDENTIAL_KEY}[_-]", re.IGNORECASE)

# The allow-lists. Any other part of a path or query may be a secret.
_TERM = (
    "(?i:api|av|axis|bin|cam|cameras?|cgi|ch|channels?|clips?|feed|flv|h|high|hls|index|isapi|jpg|live|"
    "low|m3u8|main|master|media|mjpe?g|mp4|onvif|play|playlist|preview|profile|realmonitor|sdp|stream|"
    "streaming|sub|ts|unicast|v|videos?|amp)"
)
_TERMS = rf"(?:{_TERM}|\d{{1,4}}(?!\d)|[_.-]){{0,12}}"
_WORDS = r"[a-z]{1,12}(?:[_-][a-z]{1,12}){0,2}(?:[_-]\d{1,3})?"
_FILE_NAME = (
    r"(?:(?:[A-Z]?[a-z]{1,12}\d{0,4}|[A-Z]{1,4}|\d{1,8})[_.-]){1,5}"
    r"(?i:avi|cgi|jpe?g|mkv|mov|mp4|png|ts|webm|wmv)"
)
_SELECTOR = re.compile(
    rf"(?<=[/?&;_])(?:(?i:camera|cam|src)={_WORDS}(?=$|[&;#])"
    rf"|(?i:camera|cam|channel|chn?|id|monitor|profile|src|stream|subtype)={_TERMS}(?=$|[&;#?]|_\w+=))"
)


def get_display_name(source: str | Path | int) -> str:
    """Return the display name of a file, camera index or URL.

    A URL keeps its scheme, its host, and the path segments and camera selectors that are on an allow-list.
    Credentials are dropped. If anything else is omitted, a tag keeps different cameras distinct.

    >>> get_display_name("rtsp://admin:p@ss@camera.example/cam?token=abc&channel=2"), get_display_name(0)
    ('rtsp://camera.example/cam?channel=2', 'camera 0')
    """
    if isinstance(source, int):
        return f"camera {source}"
    if not _SCHEME.match(str(source)):
        return str(source)
    scheme, _, host, resource = _split_url(str(source))
    selectors = "&".join(_SELECTOR.findall(resource))
    remainder = _CREDENTIAL.sub("", _SELECTOR.sub("", resource)).partition("#")[0]
    path = _get_public_path(scheme, re.split(r"[?&;]", remainder)[0])
    name = f"{scheme}://{host or '***'}{path}{'?' if selectors else ''}{selectors}"
    if not remainder.removeprefix(path).strip("/?&;_"):
        return name
    # Unlike a digest, an HMAC under a random local key cannot be used to test guesses.
    return f"{name}#{hmac.digest(_load_tag_key(), remainder.encode(errors='replace'), 'sha256').hex()[:8]}"


def is_live(source: object) -> bool:
    """Return whether `source` is a camera index or a URL, rather than a file."""
    return isinstance(source, int) or (isinstance(source, str) and bool(_SCHEME.match(source)))


def normalize_url(url: str) -> str:
    """Return `url` with a lower-case scheme and percent-encoded delimiters in its userinfo.

    >>> normalize_url("RTSP://admin:p/s#s@camera.example/1")
    'rtsp://admin:p%2Fs%23s@camera.example/1'
    """
    scheme, userinfo, host, resource = _split_url(url)
    userinfo = re.sub(r"[/?#]|@(?!$)", lambda match: quote(match[0], safe=""), userinfo)
    return f"{scheme}://{userinfo}{host}{resource}"


def is_url_like(text: str) -> bool:
    """Return whether `text` names no file and resembles a URL, even one without a valid scheme."""
    return bool(_URL_SYNTAX.match(text)) and not os.path.lexists(text)


def redact_url(text: str) -> str:
    """Return `get_display_name` of a URL whose scheme may be mistyped or missing.

    >>> redact_url("rtsp//admin:secret@camera.example/1"), redact_url("admin:secret@camera.example/1")
    ('rtsp://camera.example/1', 'camera.example/1')
    """
    match = _MISTYPED_SCHEME.match(text)
    scheme, address = (match[1], text[match.end() :]) if match else (None, text)
    return get_display_name(f"{scheme or 'unknown'}://{address}").removeprefix("unknown://")


def redact_arguments(message: str, arguments: Iterable[str]) -> str:
    """Redact each URL among the command-line `arguments` wherever `message` quotes it."""
    values = [re.sub(r"^--[\w-]+=", "", argument) for argument in arguments]
    for url in sorted(filter(is_url_like, values), key=len, reverse=True):
        for variant in (repr(url)[1:-1], url, str(Path(url))):
            message = message.replace(variant, redact_url(url))
    return message


def _split_url(url: str) -> tuple[str, str, str, str]:
    """Return the scheme, the userinfo with its "@", the host with its port, and the resource."""
    # `urlsplit` ends the authority at the first "/", "?" or "#", even inside a password, and splitting at
    # the last "@" would return part of a password in the query as the host.
    _, scheme, address = _SCHEME.split(url.strip(), maxsplit=1)
    for start in (0, *(match.end() for match in re.finditer("@", address))):
        if not (host := _HOST.match(address, start)):
            continue
        resource = address[host.end() :]
        prefix, separator, _ = resource.partition("@")
        is_qualified = bool(re.search(r"[.\[]|^localhost$", host[1])) or ":" not in address.rpartition("@")[0]
        if "=" in prefix:
            is_host = is_qualified or bool(_CREDENTIAL.search(prefix) or re.match(r"/.*\?.*=", prefix))
        else:
            is_host = is_qualified and start == 0 and not _ADDRESS.match(address.rpartition("@")[2])
        if is_host or not separator:
            return scheme.lower(), address[:start], host[0], resource
    return scheme.lower(), address, "", ""


def _get_public_path(scheme: str, path: str) -> str:
    """Return `path` with everything from the first segment that is not on an allow-list masked."""
    segments = path.split("/")
    for index, segment in enumerate(segments):
        is_last = index == len(segments) - 1
        if scheme.startswith("rtmp"):  # only the application name, which precedes the stream key
            is_public = index < 2 and not (is_last and segment) and re.fullmatch(_TERMS, segment)
        else:
            is_public = re.fullmatch(f"{_TERMS}|{_WORDS}|{_FILE_NAME}" if is_last else _TERMS, segment)
        if not is_public or _CREDENTIAL_SEGMENT.search(segment):
            return "/".join([*segments[:index], "***"])
    return path


@cache
def _load_tag_key() -> bytes:
    """Load or create the HMAC key, which is per process if the cache directory is read-only."""
    path, key = get_cache_directory() / "url-tag.key", secrets.token_bytes()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600, exist_ok=False)
        path.write_bytes(key)
    with suppress(OSError):
        return path.read_bytes() or key
    return key
