"""Fast R-CNN: RoI pooling over region proposals, with its loss and samples. It needs the deep extra.

Girshick, "Fast R-CNN", ICCV 2015, https://arxiv.org/abs/1504.08083. Here the backbone is that of
`fire.networks.yolo`, and all classes share one box regressor.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import roi_pool

from fire.networks.box_augmentation import AugmentedDataset, apply_camera_effects, resize_image
from fire.networks.yolo import IMAGENET_MEAN, IMAGENET_STD, STRIDES, build_convolution, compute_iou

POOLED_SIZE, HIDDEN_SIZE = 5, 256
REGION_COUNT, MAX_FOREGROUND_COUNT = 64, 16  # per sample
MIN_FOREGROUND_IOU = 0.5
OFFSET_SCALES = (0.1, 0.1, 0.2, 0.2)  # of the center and the log size, for targets of about unit variance


class FastRcnnNetwork(nn.Module):
    """The detector; the parameters are those of `YoloNetwork`."""

    uses_proposals = True

    def __init__(self, backbone: str, class_count: int, channels: int = 64) -> None:
        super().__init__()
        self.backbone = timm.create_model(backbone, features_only=True, out_indices=(2, 3, 4))
        self.neck = build_convolution(sum(self.backbone.feature_info.channels()), channels)
        self.hidden = nn.Sequential(
            nn.Flatten(),
            nn.Linear(channels * POOLED_SIZE**2, HIDDEN_SIZE),
            nn.ReLU(),
            nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE),
            nn.ReLU(),
        )
        self.class_heads = nn.Linear(HIDDEN_SIZE, class_count)  # the background's logit is 0
        self.box_head = nn.Linear(HIDDEN_SIZE, 4)
        self.register_buffer("mean", 255 * torch.tensor(IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(IMAGENET_STD).view(3, 1, 1), persistent=False)
        self.register_buffer("offset_scales", torch.tensor(OFFSET_SCALES), persistent=False)

    def forward(self, images: Tensor, proposals: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the outputs of `YoloNetwork` for `proposals` of shape (batch, count, 4), in pixels."""
        logits, offsets = self._score_regions(images, proposals)
        probabilities = logits.softmax(2)[..., 1:].clamp(1e-6, 1 - 1e-6)
        log_odds = (probabilities / (1 - probabilities)).log()
        centers, sizes = _split_boxes(proposals)
        offsets = offsets * self.offset_scales
        centers, sizes = centers + offsets[..., :2] * sizes, sizes * offsets[..., 2:].clamp(max=4).exp()
        return log_odds.amax(1), log_odds, torch.cat([centers - sizes / 2, centers + sizes / 2], 2)

    def compute_loss(self, batch: dict[str, Tensor]) -> Tensor:
        """Compute the loss of a batch from `RegionDataset`."""
        logits, offsets = self._score_regions(batch["image"], batch["proposals"])
        is_foreground = batch["classes"] >= 0
        # A region without a box is background, or an object of a class that the image does not annotate.
        is_valid = functional.one_hot(batch["classes"] + 1, logits.shape[2]).bool()
        is_valid[..., 1:] |= ~is_foreground[..., None] & ~batch["is_annotated"][:, None]
        class_loss = logits.logsumexp(2) - logits.masked_fill(~is_valid, -torch.inf).logsumexp(2)
        (centers, sizes), (true_centers, true_sizes) = map(_split_boxes, (batch["proposals"], batch["boxes"]))
        targets = torch.cat([(true_centers - centers) / sizes, (true_sizes / sizes).log()], 2)
        box_loss = functional.smooth_l1_loss(offsets, targets / self.offset_scales, reduction="none").sum(2)
        return (class_loss + box_loss * is_foreground).mean()

    def _score_regions(self, images: Tensor, proposals: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, with the background first, and the box offsets of each proposal."""
        stages = self.backbone((images - self.mean) / self.std)
        stages = [functional.interpolate(stage, scale_factor=2**level) for level, stage in enumerate(stages)]
        features = self.neck(torch.cat(stages, 1)).float()
        image_indices = torch.ones_like(proposals[..., :1]).cumsum(0) - 1
        regions = torch.cat([image_indices, proposals], 2).flatten(0, 1)
        hidden = self.hidden(roi_pool(features, regions, POOLED_SIZE, 1 / STRIDES[0]))
        hidden = hidden.reshape(len(images), -1, HIDDEN_SIZE)
        return functional.pad(self.class_heads(hidden).float(), (1, 0)), self.box_head(hidden).float()


def _split_boxes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, (boxes[..., 2:] - boxes[..., :2]).clamp(min=1)


@dataclass(frozen=True)
class RegionDataset(AugmentedDataset):
    """Whole images, each with `REGION_COUNT` regions from its `proposals` (fractions) and true boxes."""

    proposals: Sequence[np.ndarray]

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        rng = np.random.default_rng([self.seed, index])
        image = self.images[image_index := int(rng.integers(len(self.images)))]
        regions = np.concatenate([self.proposals[image_index], image.boxes])
        boxes, classes = regions.copy(), np.full(len(regions), -1)
        if len(image.boxes):
            iou = compute_iou(torch.tensor(regions)[:, None], torch.tensor(image.boxes)).numpy()
            boxes = image.boxes[iou.argmax(1)]
            classes = np.where(iou.max(1) >= MIN_FOREGROUND_IOU, image.classes[iou.argmax(1)], -1)
        foreground = rng.permutation(np.flatnonzero(classes >= 0))[:MAX_FOREGROUND_COUNT]
        background = rng.permutation(np.flatnonzero(classes < 0))
        selected = np.resize(np.concatenate([foreground, background]), REGION_COUNT)
        pixels, corners = (
            resize_image(image.decode_pixels(), self.size, self.size),
            np.array([regions, boxes]),
        )
        if rng.random() < 0.5:
            pixels, corners = (
                pixels[:, ::-1].copy(),
                corners[..., [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0],
            )
        regions, boxes = (self.size * corners[:, selected]).astype(np.float32)
        return {
            "image": apply_camera_effects(pixels, rng),
            "proposals": regions,
            "boxes": boxes,
            "classes": classes[selected],
            "is_annotated": image.is_annotated,
        }
