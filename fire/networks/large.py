"""Embeddings from DINOv2 and VGG-16. They need the deep extra, which is imported on first use."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fire.networks.hub import fetch_hub_file
from fire.networks.imagenet import normalize_input
from fire.utils.errors import InputError
from fire.vision.color import compute_flame_heat, compute_local_contrast

DINO = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
VGG = "timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
DINO_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
DINO_CONFIG_SHA256 = "1809f83e3bdb1609a501a610ad4a742f4fd8ae44d72ca4aa0df52d1f2ac8628d"
VGG_SHA256 = "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8"
PATCH_GRID = (16, 16)  # of DINOv2's input
DINO_POOLINGS = ("scene", "patches", "hot_patches")
DINO_COLUMNS = tuple(f"{pooling}_{index}" for pooling in DINO_POOLINGS for index in range(384))
VGG_COLUMNS = tuple(f"vgg_{index}" for index in range(512))
VGG_BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))  # convolution layer indices


def check_deep_extra() -> None:
    """Raise `InputError` if torch or transformers is not installed."""
    if not all(map(find_spec, ("torch", "transformers"))):
        raise InputError('deep and vgg16 need the deep extra. In a flamelab clone: pip install ".[deep]"')


def fetch_dino_files() -> Path:
    """Return the directory with DINOv2's weights and config, or raise `WeightsUnavailableError`."""
    fetch_hub_file(*DINO, DINO_CONFIG_SHA256, "config.json")
    return fetch_hub_file(*DINO, DINO_SHA256).parent


def compute_dino_embeddings(images: Sequence[np.ndarray]) -> np.ndarray:
    """Embed RGB uint8 `images` of shape (224, 224, 3) with DINOv2.

    Returns
    -------
    ndarray of shape (len(images), len(DINO_COLUMNS))
        The class token, the mean patch token, and a patch mean weighted by local flame color contrast, which
        preserves small flames and lamps.
    """
    tokens = _compute_dino_tokens(images)
    patches, weights = tokens[:, 1:], np.array(list(map(_compute_patch_weights, images)))
    return np.hstack([tokens[:, 0], patches.mean(axis=1), np.einsum("np,npc->nc", weights, patches)])


def compute_vgg_embeddings(images: Sequence[np.ndarray]) -> np.ndarray:
    """Return VGG-16's average-pooled last feature maps of `images`, of shape (len(images), 512)."""
    from torch.nn.functional import conv2d, max_pool2d

    weights = _load_vgg()
    with _open_inference_batch(images) as activations:
        for block in VGG_BLOCKS:
            for layer_index in block:
                kernel, bias = (weights[f"features.{layer_index}.{part}"] for part in ("weight", "bias"))
                activations = conv2d(activations, kernel, bias, padding=1).relu_()
            activations = max_pool2d(activations, 2)
        return activations.mean(dim=(2, 3)).numpy()


def _compute_patch_weights(image: np.ndarray) -> np.ndarray:
    contrast = compute_local_contrast(compute_flame_heat(*cv2.split(image / np.float32(255))), (41, 41))
    weights = cv2.resize(contrast**2, PATCH_GRID, interpolation=cv2.INTER_AREA).ravel() ** 2 + 1e-8
    return weights / weights.sum()


def _compute_dino_tokens(images: Sequence[np.ndarray]) -> np.ndarray:
    network = _load_dino()
    with _open_inference_batch(images) as pixels:
        return network(pixels).last_hidden_state.numpy()


@contextmanager
def _open_inference_batch(images: Sequence[np.ndarray]) -> Iterator[Any]:
    import torch

    batch = np.stack([normalize_input(image) for image in images])
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)  # batches run in parallel, and results must not depend on the core count
    try:
        with torch.inference_mode():
            yield torch.from_numpy(batch).contiguous(memory_format=torch.channels_last)
    finally:
        torch.set_num_threads(thread_count)


@cache
def _load_dino() -> Any:
    directory = fetch_dino_files()
    from transformers import Dinov2Model
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    return Dinov2Model.from_pretrained(directory, use_safetensors=True).eval()


@cache
def _load_vgg() -> dict[str, Any]:
    from safetensors import safe_open

    with safe_open(fetch_hub_file(*VGG, VGG_SHA256), "pt") as file:
        return {name: file.get_tensor(name) for name in file.keys() if name.startswith("features.")}  # noqa: SIM118
