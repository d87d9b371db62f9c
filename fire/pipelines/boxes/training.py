"""Train a detector, from ImageNet weights or from another detector. It needs the deep extra."""

import hashlib
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file

from fire.features.extractor import map_batches
from fire.features.table import FeatureTable
from fire.io.serialization import read_model_file
from fire.networks import mobilenet
from fire.networks.box_augmentation import AnnotatedImage, AugmentedDataset
from fire.networks.box_export import export_graph, read_graph_weights
from fire.networks.box_training import train_network
from fire.networks.fast_rcnn import FastRcnnNetwork, RegionDataset
from fire.networks.hub import fetch_hub_file
from fire.networks.yolo import YoloNetwork
from fire.pipelines.base import Metadata, TrainingResult
from fire.pipelines.boxes.annotations import parse_annotations
from fire.pipelines.boxes.config import TuneConfig
from fire.pipelines.boxes.model import ObjectDetector
from fire.pipelines.boxes.proposals import propose_regions
from fire.utils.errors import InputError
from fire.utils.paths import get_cache_directory, hash_sources
from fire.utils.progress import track_progress

NETWORK_CLASSES: dict[str, Any] = {"yolo": YoloNetwork, "fast_rcnn": FastRcnnNetwork}
DEFAULT_ARCHITECTURE = {"backbone": "mobilenetv3_small_100", "channels": 64}
CLASS_HEADS = ("class_heads.", "image_head.")  # the parameters with a row per class


def fit_detector(features: FeatureTable, config: TuneConfig, seed: int, metadata: Metadata) -> TrainingResult:
    """Train `metadata["method"]` on all rows of `features`; the table `loss` has each step's loss."""
    classes, size = metadata["classes"], metadata["features"]["image_size"]
    base = _read_base_model(Path(config.base)) if config.base else None
    architecture = base.about["architecture"] if base else DEFAULT_ARCHITECTURE
    metadata = metadata | {"architecture": architecture}
    torch.manual_seed(seed)
    network = NETWORK_CLASSES[features.method](class_count=len(classes), **architecture)
    if base:
        _load_base_weights(network, base, metadata)
        for key in ("training_sketch", "training_image_sketches"):  # for the overlap check of `evaluate`
            metadata[key] = list(dict.fromkeys([*metadata[key], *base.about.get(key, [])]))
    else:
        weights = load_file(fetch_hub_file(mobilenet.SOURCE, mobilenet.REVISION, mobilenet.SHA256))
        network.backbone.load_state_dict({name: weights[name] for name in network.backbone.state_dict()})

    annotations = parse_annotations(features.index, classes)
    for row, crowds in zip(
        annotations, parse_annotations(features.index, classes, "crowd_boxes"), strict=True
    ):
        row.is_annotated[crowds.classes] = False  # a crowd's objects have no boxes of their own
    images = [
        AnnotatedImage(jpeg, *row) for jpeg, row in zip(features.index["jpeg"], annotations, strict=True)
    ]
    step_count = max(config.min_steps, math.ceil(config.epochs * len(images) / config.batch_size))
    samples = AugmentedDataset(images, size, step_count * config.batch_size, seed)
    if network.uses_proposals:
        proposals = list(map_batches(_propose_regions, images, "Proposing regions", 16))
        samples = RegionDataset(images, size, len(samples), seed, proposals)
    # The metadata has the params, the seed, and digests of the images and their annotations.
    identity = json.dumps([metadata, hash_sources("networks", "pipelines/boxes")], sort_keys=True).encode()
    digest = hashlib.sha256(identity + (base.graph if base else b"")).hexdigest()
    checkpoint_path = get_cache_directory() / "checkpoints" / f"{digest[:32]}.pt"
    with track_progress(f"Training {features.method}", step_count) as advance:
        losses = train_network(
            network,
            samples,
            checkpoint_path,
            batch_size=config.batch_size,
            learning_rate=config.learning_rate,
            on_progress=advance,
        )
    model = ObjectDetector(metadata, export_graph(network, size))
    checkpoint_path.unlink(missing_ok=True)
    return TrainingResult(model, {"loss": pd.DataFrame({"step": np.arange(step_count) + 1, "loss": losses})})


def _propose_regions(images: Sequence[AnnotatedImage]) -> list[np.ndarray]:
    return [propose_regions(image.decode_pixels()) for image in images]


def _read_base_model(path: Path) -> ObjectDetector:
    header, arrays = read_model_file(path)
    if (pipeline := header["about"]["pipeline"]) != "boxes":
        raise InputError(f"`tune.base` must be a boxes model, but {path} is a {pipeline} model.")
    return ObjectDetector.from_state(header, arrays)


def _load_base_weights(network: Any, base: ObjectDetector, metadata: Metadata) -> None:
    """Copy the weights of `base`: the heads of matching classes, and for another method the backbone."""
    base_indices = {name.casefold(): index for index, name in enumerate(base.classes)}
    state = network.state_dict()  # shares memory with `network`
    for name, weights in read_graph_weights(base.graph).items():
        if name not in state or not (
            base.about["method"] == metadata["method"] or name.startswith("backbone.")
        ):
            continue
        if not name.startswith(CLASS_HEADS):
            state[name].copy_(weights)
            continue
        for index, class_name in enumerate(map(str.casefold, metadata["classes"])):
            if class_name in base_indices:
                state[name][index] = weights[base_indices[class_name]]
