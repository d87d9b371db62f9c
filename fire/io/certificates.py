"""Locate the trust store, and explain rejected TLS certificates."""

import os
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import requests.certs

SYSTEM_CA_FILES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
TLS_PORTS = {"https": 443, "rtmps": 443, "rtsps": 322}
HANDSHAKE_TIMEOUT = 5.0


def find_ca_file() -> str:
    """Return SSL_CERT_FILE, the system's CA bundle, or else certifi's.

    PyAV's FFmpeg ignores that variable, and uses the bundle path of its build machine.
    """
    candidates = (ssl.get_default_verify_paths().cafile, *SYSTEM_CA_FILES)
    system_files = (path for path in candidates if path and Path(path).is_file())
    return os.environ.get("SSL_CERT_FILE") or next(system_files, requests.certs.where())


def diagnose_certificate(url: str) -> str | None:
    """Repeat the TLS handshake with the host of `url`, and return why its certificate is rejected, if it is.

    FFmpeg reports every TLS failure as an I/O error.
    """
    ca_file = find_ca_file()
    with suppress(OSError, ValueError):
        parts = urlsplit(url)
        if parts.scheme not in TLS_PORTS or not parts.hostname:
            return None
        try:
            context = ssl.create_default_context(cafile=ca_file)
        except OSError:
            return f"SSL_CERT_FILE={ca_file} is not a readable PEM certificate file"
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # FFmpeg does not apply these checks
        address = (parts.hostname, parts.port or TLS_PORTS[parts.scheme])
        try:
            with socket.create_connection(address, HANDSHAKE_TIMEOUT) as connection:
                context.wrap_socket(connection, server_hostname=parts.hostname).close()
        except ssl.SSLCertVerificationError as error:
            return (
                f"the TLS certificate of {parts.hostname} was rejected: {error.verify_message.rstrip('.')}; "
                f"the trusted certificates are in {ca_file}, and SSL_CERT_FILE selects another file"
            )
    return None
