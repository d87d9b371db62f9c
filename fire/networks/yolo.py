"""A small one-stage, anchor-free detector and its loss. It needs the deep extra.

A timm backbone feeds a feature pyramid. Each cell predicts a logit per class and its distances to the four
sides of a box. A second head predicts which classes the image contains, and also learns from images that
have no boxes.
"""

import math

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDES = (8, 16, 32)
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MAX_POSITIVE_CELLS = 10  # per box
BOX_LOSS_WEIGHT = 3.0


def build_convolution(
    input_channels: int, output_channels: int, kernel_size: int = 1, groups: int = 1
) -> nn.Module:
    """Build a convolution with batch normalization and ReLU."""
    convolution = nn.Conv2d(
        input_channels, output_channels, kernel_size, padding=kernel_size // 2, groups=groups, bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(output_channels), nn.ReLU(inplace=True))


def _build_separable_block(channels: int) -> nn.Module:
    return nn.Sequential(
        build_convolution(channels, channels, 5, channels), build_convolution(channels, channels)
    )


class YoloNetwork(nn.Module):
    """The detector.

    Parameters
    ----------
    backbone : str
        A timm architecture. Its weights are random until they are loaded.
    class_count : int
    channels : int
        The width of the feature pyramid.
    """

    uses_proposals = False

    def __init__(self, backbone: str, class_count: int, channels: int = 64) -> None:
        super().__init__()
        self.backbone = timm.create_model(backbone, features_only=True, out_indices=(2, 3, 4))
        widths = self.backbone.feature_info.channels()
        self.laterals = nn.ModuleList(build_convolution(width, channels) for width in widths)
        self.top_down = nn.ModuleList(_build_separable_block(channels) for _ in STRIDES)
        self.bottom_up = nn.ModuleList(_build_separable_block(channels) for _ in STRIDES[1:])
        self.towers = nn.ModuleList(_build_separable_block(channels) for _ in STRIDES)
        self.box_heads = nn.ModuleList(nn.Conv2d(channels, 4, 1) for _ in STRIDES)
        self.class_heads = nn.ModuleList(nn.Conv2d(channels, class_count, 1) for _ in STRIDES)
        self.image_head = nn.Linear(widths[-1] + channels * len(STRIDES), class_count)
        for head in self.class_heads:
            nn.init.constant_(head.bias, -math.log(99))  # a prior of 1% keeps the first steps stable
        for head in self.box_heads:
            nn.init.constant_(
                head.bias, -1
            )  # initial boxes of 2.5 cells, so that small objects get a usable IoU
        self.register_buffer("mean", 255 * torch.tensor(IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(IMAGENET_STD).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Map RGB `images` of shape (batch, 3, height, width), from 0 to 255, to predictions.

        Returns
        -------
        image_logits : Tensor of shape (batch, class_count)
        cell_logits : Tensor of shape (batch, cell_count, class_count)
        boxes : Tensor of shape (batch, cell_count, 4)
            Left, top, right and bottom, in pixels.
        """
        stages = self.backbone((images - self.mean) / self.std)
        maps = [lateral(stage) for lateral, stage in zip(self.laterals, stages, strict=True)]
        maps[2] = self.top_down[2](maps[2] + maps[2].mean((2, 3), keepdim=True))
        for level in (1, 0):
            maps[level] = self.top_down[level](
                maps[level] + functional.interpolate(maps[level + 1], scale_factor=2)
            )
        for level in (1, 2):
            maps[level] = self.bottom_up[level - 1](maps[level] + functional.max_pool2d(maps[level - 1], 2))
        maps = [tower(level) for tower, level in zip(self.towers, maps, strict=True)]
        pooled = torch.cat([stages[-1].mean((2, 3)), *(level.amax((2, 3)) for level in maps)], 1)
        logits, distances = (
            torch.cat([head(level).flatten(2) for head, level in zip(heads, maps, strict=True)], 2)
            .transpose(1, 2)
            .float()
            for heads in (self.class_heads, self.box_heads)
        )
        centers, strides = get_cell_centers(images)
        distances = functional.softplus(distances) * 4 * strides[:, None]
        boxes = torch.cat([centers - distances[..., :2], centers + distances[..., 2:]], 2)
        return self.image_head(functional.dropout(pooled, 0.2, self.training)).float(), logits, boxes

    def compute_loss(self, batch: dict[str, Tensor]) -> Tensor:
        """Compute the loss of a batch from `fire.networks.box_augmentation`."""
        image_logits, logits, boxes = self(batch["image"])
        centers, _ = get_cell_centers(batch["image"])
        targets, target_boxes = assign_cells(
            logits.detach(), boxes.detach(), centers, batch["boxes"], batch["classes"]
        )
        weights = targets.amax(2)
        rows, columns = (centers // STRIDES[0]).long().T.flip(0)
        is_supervised = batch["is_annotated"][:, rows, columns] | (targets > 0)
        class_loss = functional.binary_cross_entropy_with_logits(
            logits, targets, is_supervised.float(), reduction="sum"
        )
        box_loss = (weights * (1 - compute_iou(boxes, target_boxes, generalized=True))).sum()
        presence = batch["presence"]
        image_loss = functional.binary_cross_entropy_with_logits(
            image_logits, 0.01 + 0.98 * presence.nan_to_num(), presence.isfinite().float()
        )
        return (class_loss + BOX_LOSS_WEIGHT * box_loss) / weights.sum().clamp(min=1) + 2 * image_loss


def get_cell_centers(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (x, y) center of each cell of all levels, in pixels, and each cell's stride."""
    (height, width), device = images.shape[2:], images.device
    grids = [
        torch.stack(
            torch.meshgrid(
                *(torch.arange(stride / 2, size, stride, device=device) for size in (width, height)),
                indexing="xy",
            ),
            2,
        ).flatten(0, 1)
        for stride in STRIDES
    ]
    strides = [torch.full_like(grid[:, 0], stride) for grid, stride in zip(grids, STRIDES, strict=True)]
    return torch.cat(grids), torch.cat(strides)


def compute_iou(first: Tensor, second: Tensor, generalized: bool = False) -> Tensor:
    """Compute the IoU, or the generalized IoU, of broadcastable boxes of shape (..., 4)."""

    def compute_area(start: Tensor, end: Tensor) -> Tensor:
        size = (end - start).clamp(min=0)
        return size[..., 0] * size[..., 1]

    (start, end), (other_start, other_end) = first.chunk(2, -1), second.chunk(2, -1)
    intersection = compute_area(start.maximum(other_start), end.minimum(other_end))
    union = compute_area(start, end) + compute_area(other_start, other_end) - intersection + 1e-6
    if not generalized:
        return intersection / union
    hull = compute_area(start.minimum(other_start), end.maximum(other_end)) + 1e-6
    return intersection / union - (hull - union) / hull


def assign_cells(
    logits: Tensor, boxes: Tensor, centers: Tensor, true_boxes: Tensor, classes: Tensor
) -> tuple[Tensor, Tensor]:
    """Assign each true box to the cells inside it whose score and IoU are best (task-aligned assignment).

    `true_boxes` has shape (batch, box_count, 4), and `classes` (batch, box_count) with -1 for padding.
    Returns each cell's soft class targets, scaled to the box's best IoU, and its true box.
    """
    start, end = true_boxes[:, :, None].chunk(2, -1)
    # A box smaller than a cell still gets the nearest cells.
    is_inside = ((centers - (start + end) / 2).abs() < ((end - start) / 2).clamp(min=STRIDES[0] * 0.75)).all(
        -1
    )
    iou = compute_iou(boxes[:, None], true_boxes[:, :, None]) * (is_inside & (classes >= 0)[..., None])
    classes = classes.clamp(min=0)
    scores = logits.sigmoid().transpose(1, 2).gather(1, classes[..., None].expand_as(iou))
    alignment = scores.sqrt() * iou**4
    alignment *= alignment >= alignment.topk(MAX_POSITIVE_CELLS).values[..., -1:]
    best_iou = (iou * (alignment > 0)).amax(2, keepdim=True)
    quality, box_indices = (alignment / (alignment.amax(2, keepdim=True) + 1e-12) * best_iou).max(1)
    targets = functional.one_hot(classes.gather(1, box_indices), logits.shape[2]) * quality[..., None]
    return targets, true_boxes.gather(1, box_indices[..., None].expand(-1, -1, 4))
