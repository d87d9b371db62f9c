"""The training loop of the detectors: on a GPU if there is one, and resumable. It needs the deep extra."""

import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import torch
from joblib import cpu_count
from joblib.externals.loky.backend import get_context
from torch.utils.data import DataLoader

from fire.io.atomic import write_atomically
from fire.networks.box_augmentation import AugmentedDataset
from fire.utils.errors import InputError

logger = logging.getLogger(__name__)

CHECKPOINT_INTERVAL = 60  # seconds
BACKBONE_RATE_RATIO = 0.3  # a pretrained backbone learns more slowly than new heads
WEIGHT_DECAY = 0.05
WARMUP_FRACTION = 0.04
AVERAGING_FRACTION = 0.1  # the weights are averaged over about this fraction of the steps so far


def train_network(
    network: Any,
    samples: AugmentedDataset,
    checkpoint_path: Path,
    *,
    batch_size: int,
    learning_rate: float,
    worker_count: int | None = None,
    on_progress: Callable[[int], None] = lambda step_count: None,
) -> list[float]:
    """Train `network`, which has `backbone` and `compute_loss(batch)`, in one pass over `samples`.

    `worker_count` processes compute the samples; with 0, this process does. The default is every core
    with a GPU, and 0 without. It does not change the samples.
    Training resumes from `checkpoint_path` if it exists. `network` ends on the CPU, in evaluation mode, with
    the moving average of its weights. Returns the loss of each step.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if worker_count is None:
        worker_count = cpu_count() if device.type == "cuda" else 0
    network.to(device, memory_format=torch.channels_last).train()
    step_count = len(samples) // batch_size
    optimizer = _create_optimizer(network, learning_rate)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer,
        lambda step: (
            min(1, (step + 1) / (WARMUP_FRACTION * step_count))
            * (0.51 + 0.49 * math.cos(math.pi * step / step_count))
        ),
    )
    average = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    losses: list[float] = []
    parts = {"network": network, "optimizer": optimizer, "schedule": schedule}
    if checkpoint_path.exists():
        checkpoint = torch.load(checkpoint_path, device, weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(checkpoint[name])
        average, losses = checkpoint["average"], checkpoint["losses"]
        logger.info("Resuming from step %d of %d (%s)", len(losses), step_count, checkpoint_path)
        on_progress(len(losses))
    weights = {name: tensor for name, tensor in network.state_dict().items() if tensor.is_floating_point()}
    loader = DataLoader(
        samples,
        batch_size,
        sampler=range(len(losses) * batch_size, step_count * batch_size),
        num_workers=worker_count,
        worker_init_fn=_disable_opencv_threads,
        # Unlike the default context, loky does not run the calling script again in each worker.
        multiprocessing_context=get_context("loky") if worker_count else None,
        pin_memory=device.type == "cuda",
    )
    save_time = time.monotonic()
    for batch in loader:
        torch.manual_seed(samples.seed + len(losses))  # a resumed run gets the same dropout masks
        batch = {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}
        batch["image"] = batch["image"].permute(0, 3, 1, 2).float()
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            loss = network.compute_loss(batch)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 10)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise InputError(
                f"Training diverged at step {len(losses)}. Lower `learning_rate` ({learning_rate})."
            )
        torch._foreach_lerp_(
            [average[name] for name in weights],
            list(weights.values()),
            1 / (1 + AVERAGING_FRACTION * len(losses)),
        )
        on_progress(1)
        if len(losses) == step_count or time.monotonic() - save_time > CHECKPOINT_INTERVAL:
            state = {name: part.state_dict() for name, part in parts.items()}
            _save_checkpoint(state | {"average": average, "losses": losses}, checkpoint_path)
            save_time = time.monotonic()
    network.load_state_dict(average)
    network.cpu().eval()
    return losses


def _save_checkpoint(state: dict[str, Any], path: Path) -> None:
    try:
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            torch.save(state, file)
    except InputError as error:
        logger.warning("%s Training continues without this checkpoint.", error)


def _disable_opencv_threads(worker_index: int) -> None:
    cv2.setNumThreads(0)


def _create_optimizer(network: Any, learning_rate: float) -> torch.optim.Optimizer:
    groups: dict[tuple[bool, bool], list[torch.Tensor]] = {}
    for name, parameter in network.named_parameters():
        groups.setdefault(("backbone." in name, parameter.ndim > 1), []).append(parameter)
    options = [
        {
            "params": parameters,
            "lr": learning_rate * (BACKBONE_RATE_RATIO if is_backbone else 1),
            "weight_decay": WEIGHT_DECAY * is_kernel,
        }
        for (is_backbone, is_kernel), parameters in groups.items()
    ]
    return torch.optim.AdamW(options, fused=True)
