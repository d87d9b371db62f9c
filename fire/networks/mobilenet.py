"""MobileNetV3 embeddings, computed with OpenCV in a few milliseconds and without PyTorch."""

import threading
import zlib
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from safetensors.numpy import load_file

from fire.io.atomic import write_bytes
from fire.networks.hub import fetch_hub_file
from fire.networks.imagenet import INPUT_SIZE, normalize_input, resize_to_input
from fire.utils.errors import InputError
from fire.utils.paths import get_cache_directory

SOURCE, REVISION = "timm/mobilenetv3_small_100.lamb_in1k", "76b303ec28c466e9df37f4745dfb7aef20ab87ae"
SHA256 = "46d2c063b18125884c48937afa4c49e18128869e52e8db96df48bf0a4d7ff697"
GRAPH_SOURCE = Path(__file__).with_name("mobilenet_graph.py")
COLUMNS = (*(f"mobilenet_{index}" for index in range(1024)), "candle")
CANDLE_CLASSES = [470, 607]  # ImageNet's candle and jack-o'-lantern

_thread_state = threading.local()  # a network holds its input between calls


def compute_features(image: np.ndarray) -> np.ndarray:
    """Return the L2-normalized embedding and the candle probability of the RGB uint8 `image` (`COLUMNS`)."""
    embedding, logits = run_network(image)
    exponentials = np.exp(logits - logits.max())
    candle_probability = exponentials[CANDLE_CLASSES].sum() / exponentials.sum()
    return np.append(embedding / np.linalg.norm(embedding), candle_probability)


def run_network(image: np.ndarray) -> list[np.ndarray]:
    """Return the last hidden layer (1024,) and the ImageNet logits (1000,) of the RGB uint8 `image`."""
    network = load_network()
    # Area interpolation is slow, and bilinear interpolation does not alias on a small image.
    is_large = max(image.shape) > 2 * INPUT_SIZE
    resized = resize_to_input(image) if is_large else cv2.resize(image, (INPUT_SIZE, INPUT_SIZE))
    network.setInput(normalize_input(resized)[None])
    return [values.ravel() for values in network.forward(["embedding", "logits"])]


def load_network() -> cv2.dnn.Net:
    """Return this thread's network, downloading the weights once or raising `WeightsUnavailableError`."""
    if not hasattr(_thread_state, "network"):
        _thread_state.network = cv2.dnn.readNetFromONNX(np.frombuffer(_load_graph(), np.uint8))
    return _thread_state.network


def cache_graph(graph: bytes) -> None:
    """Store the ONNX `graph`, followed by its checksum; ignore an unwritable cache."""
    with suppress(InputError):
        write_bytes(_get_graph_path(), graph + _compute_checksum(graph))


def _load_graph() -> bytes:
    """Return the cached ONNX graph if it is intact, since importing onnx takes longer than a prediction."""
    with suppress(OSError):
        content = _get_graph_path().read_bytes()
        if (graph := content[:-4]) and content[-4:] == _compute_checksum(graph):
            return graph
    weights = load_file(fetch_hub_file(SOURCE, REVISION, SHA256))
    from fire.networks.mobilenet_graph import build_onnx_model

    graph = build_onnx_model(weights, INPUT_SIZE)
    cache_graph(graph)
    return graph


def _get_graph_path() -> Path:
    source_checksum = _compute_checksum(GRAPH_SOURCE.read_bytes()).hex()
    return get_cache_directory() / "networks" / f"mobilenet-{REVISION}-{INPUT_SIZE}-{source_checksum}.onnx"


def _compute_checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
