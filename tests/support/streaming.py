"""Generated video, certificates and HTTP servers for the stream tests. Every server listens on loopback."""

import re
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import numpy as np

from fire.datasets.synthetic.clips import render_frames
from fire.datasets.synthetic.rendering import create_flame, create_lamp

FRAME_RATE = 10
PASSWORD = "hunter2Zq"


@cache
def render_one_second(is_fire):
    return list(
        render_frames(create_flame if is_fire else create_lamp, np.random.default_rng(3), 1, FRAME_RATE)
    )


def add_video_stream(container):
    options = {"g": str(FRAME_RATE), "tune": "zerolatency", "preset": "ultrafast", "sc_threshold": "0"}
    stream = container.add_stream("libx264", FRAME_RATE, options)
    stream.cctx.height, stream.cctx.width = render_one_second(False)[0].shape[:2]
    return stream


def encode_video(path, scene_codes, **muxer_options):
    """Write one second for each character of `scene_codes`: F is a fire, and L a lamp."""
    with av.open(path, "w", container_options=muxer_options) as container:
        stream = add_video_stream(container)
        for scene_code in scene_codes:
            for pixels in render_one_second(scene_code == "F"):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return path


def create_certificate(directory, name, *options):
    """Return the paths of a new certificate and its key. It is self-signed unless `options` name a CA."""
    certificate, key = directory / f"{name}.pem", directory / f"{name}.key"
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    subprocess.run(
        [*command.split(), "-subj", f"/CN={name}", "-out", certificate, "-keyout", key, *options],
        check=True,
        capture_output=True,
    )
    return certificate, key


def create_certificate_chain(directory, subject="IP:127.0.0.1"):
    """Return the path of a new CA's certificate, and the certificate and key of a server that it signed."""
    extensions = ["-addext", f"subjectAltName={subject}", "-addext", "basicConstraints=CA:FALSE"]
    ca_file, ca_key = create_certificate(directory, "ca", "-addext", "keyUsage=keyCertSign")
    return ca_file, create_certificate(directory, "server", "-CA", ca_file, "-CAkey", ca_key, *extensions)


class FileHandler(BaseHTTPRequestHandler):
    """Serve files with byte ranges. Under /live/, send chunks with no total length."""

    def do_GET(self):
        if self.path.startswith("/redirect?"):
            self.send_response(302)
            self.send_header("Location", self.path.partition("?")[2])
            return self.end_headers()
        path = self.server.directory / Path(re.split("[?&;]", self.path)[0]).name
        if not path.is_file():
            return self.send_error(404)
        content = path.read_bytes()
        is_sized = not self.path.startswith("/live/")
        byte_range = is_sized and re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        self.send_response(206 if byte_range else 200)
        if byte_range:
            start, end = int(byte_range[1]), int(byte_range[2] or len(content) - 1)
            self.send_header("Content-Range", f"bytes {start}-{end}/{len(content)}")
            content = content[start : end + 1]
        if is_sized:
            self.send_header("Content-Length", str(len(content)))
        else:
            self.send_header("Transfer-Encoding", "chunked")
            content = b"%x\r\n%b\r\n0\r\n\r\n" % (len(content), content)
        if content.startswith(b"#EXTM3U"):
            self.send_header("Content-Type", "application/vnd.apple.mpegurl")
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(content)
        return None

    def log_message(self, *_):
        pass


@contextmanager
def serve_directory(directory, certificate=None):
    """Yield the origin of an HTTP server, or of an HTTPS server if given a certificate and its key."""
    with ThreadingHTTPServer(("127.0.0.1", 0), FileHandler) as server:
        server.directory = directory
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
