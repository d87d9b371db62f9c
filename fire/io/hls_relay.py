"""Fetch HLS playlists and segments for FFmpeg through a loopback proxy.

FFmpeg's HLS demuxer does not pass `ca_file` on to segment requests, so it rejects every HTTPS segment. It
also skips failed segments without an error. PyAV's `io_open` hook would lose byte ranges and AES.
"""

import re
import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler
from itertools import chain
from pathlib import PurePosixPath
from socketserver import ThreadingTCPServer
from threading import Thread
from urllib.parse import urljoin, urlsplit

import requests
from requests.auth import HTTPDigestAuth
from requests.utils import get_auth_from_url

from fire.io.certificates import diagnose_certificate, find_ca_file

PLAYLIST_URI = re.compile(r'^[^#\s].*?(?=\s*$)|(?<=URI=")[^"]+', re.MULTILINE)
CHUNK_BYTES = 2**16


class HlsRelay(ThreadingTCPServer):
    """A loopback HTTP server that forwards requests, and rewrites playlists to refer to itself.

    It serves in a thread from construction until its `with` block exits.

    Parameters
    ----------
    request_timeout : float
        Timeout of upstream requests, in seconds.
    """

    daemon_threads = True

    def __init__(self, request_timeout: float) -> None:
        super().__init__(("127.0.0.1", 0), _RelayHandler)
        self.request_timeout, self.session = request_timeout, requests.Session()
        self.token = secrets.token_hex()  # keeps other local processes from using the relay
        self.failure: str | None = None
        """The reason for the most recent request failure, without the URL."""
        Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def make_local_url(self, url: str) -> str:
        """Return the loopback URL that serves `url`. It keeps the suffix, which FFmpeg checks."""
        encoded_url = urlsafe_b64encode(url.encode()).decode()
        suffix = PurePosixPath(urlsplit(url).path).suffix
        return f"http://127.0.0.1:{self.server_address[1]}/{self.token}/{encoded_url}/media{suffix}"

    def __exit__(self, *exc_info: object) -> None:
        self.shutdown()
        self.session.close()
        self.server_close()


class _RelayHandler(BaseHTTPRequestHandler):
    server: HlsRelay
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        self.close_connection = True
        if not self.path.startswith(f"/{self.server.token}/"):
            return
        url = urlsafe_b64decode(self.path.split("/")[2]).decode()
        try:
            with self._fetch_url(url) as response:
                self._forward_response(response)
        except ConnectionError:  # FFmpeg closed its connection; requests raises a class of its own
            return
        except (OSError, ValueError) as error:  # their messages contain the URL
            failed_url = getattr(getattr(error, "request", None), "url", url)
            reason = "timed out" if isinstance(error, requests.Timeout) else diagnose_certificate(failed_url)
            self.server.failure = reason or type(error).__name__

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, since request paths contain credentials."""

    def _fetch_url(self, url: str, auth: HTTPDigestAuth | None = None) -> requests.Response:
        byte_range = self.headers.get("Range", "bytes=0-")
        response = self.server.session.get(
            url,
            headers={} if byte_range == "bytes=0-" else {"Range": byte_range},
            auth=auth,
            stream=True,
            timeout=self.server.request_timeout,
            verify=find_ca_file(),
        )
        if not auth and response.headers.get("WWW-Authenticate", "").startswith("Digest"):
            response.close()
            return self._fetch_url(url, HTTPDigestAuth(*get_auth_from_url(url)))
        return response

    def _forward_response(self, response: requests.Response) -> None:
        if not response.ok:
            self.server.failure = f"HTTP {response.status_code}"
        chunks = response.iter_content(CHUNK_BYTES)
        content = next(chunks, b"")
        if content.startswith(b"#EXTM3U"):
            playlist = (content + b"".join(chunks)).decode(errors="replace")
            content = PLAYLIST_URI.sub(
                lambda uri: self.server.make_local_url(urljoin(response.url, uri[0])), playlist
            ).encode()
        self.send_response(response.status_code)
        if "Content-Range" in response.headers:
            self.send_header("Content-Range", response.headers["Content-Range"])
        self.send_header("Transfer-Encoding", "chunked")  # FFmpeg treats a plain close as truncation
        self.send_header("Connection", "close")
        self.end_headers()
        for chunk in chain(filter(None, chain([content], chunks)), [b""]):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
