"""Selecting and sampling among padded batches of boxes. B: images. N, K: boxes of each."""

import math
from typing import NamedTuple

import torch
from detectron2.modeling.matcher import Matcher
from torch import Tensor
from torchvision.ops import batched_nms

from fewbox_common.geometry import compute_areas, compute_iou, compute_sizes


class Proposals(NamedTuple):
    """The best first."""

    boxes: Tensor  # (B, K, 4)
    logits: Tensor  # (B, K) objectness; -inf for padding

    @property
    def is_valid(self) -> Tensor:
        return self.logits > -math.inf


def clip_boxes(boxes: Tensor, sizes: Tensor) -> Tensor:
    """Clip (..., 4) boxes, even those of a diverged model, to (..., 2) widths and heights."""
    return boxes.nan_to_num(0, 0, 0).clamp(min=0).minimum(torch.cat([sizes, sizes], -1))


def compute_giou_loss(boxes: Tensor, targets: Tensor) -> Tensor:
    """Return 1 - generalised IoU, pair by pair. torchvision's own synchronises with the host."""
    ious = compute_iou(boxes, targets)
    unions = (compute_areas(boxes) + compute_areas(targets)) / (1 + ious)
    hulls = boxes[..., 2:].maximum(targets[..., 2:]) - boxes[..., :2].minimum(targets[..., :2])
    return 2 - ious - unions / (hulls[..., 0] * hulls[..., 1]).clamp(min=1e-7)


def gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    """Return (B, K, ...) of (B, N, ...) `values` at (B, K) `indices`."""
    return values[torch.arange(len(values), device=values.device)[:, None], indices]


def select_proposals(
    candidates: Proposals, sizes: Tensor, counts: tuple[int, int], threshold: float, trim: bool
) -> Proposals:
    """Clip and apply NMS, keeping `counts` boxes before and after it.

    `trim` drops the columns that are padding in every image, at the cost of one synchronisation.
    """
    logits = candidates.logits.detach().nan_to_num(0, 0, -math.inf)
    logits, indices = logits.topk(min(counts[0], logits.shape[1]))
    boxes = clip_boxes(gather_rows(candidates.boxes.detach(), indices), sizes[:, None])
    is_valid = (logits > -math.inf) & (compute_sizes(boxes) > 0).all(-1)
    # Invalid boxes all become one box outside the image, so that NMS spends no time on them.
    boxes = boxes.where(is_valid[..., None], (torch.arange(4, device=boxes.device) // 2) - 2)
    images = torch.arange(len(boxes), device=boxes.device).repeat_interleave(boxes.shape[1])
    kept = batched_nms(boxes.flatten(0, 1), logits.flatten(), images, threshold)
    is_valid = is_valid & torch.zeros_like(images).index_fill(0, kept, 1).view_as(logits).bool()
    logits, indices = logits.where(is_valid, -math.inf).topk(min(counts[1], logits.shape[1]))
    if trim:
        count = (logits > -math.inf).sum(1).max().clamp(min=1).item()
        torch._check(count >= 1)
        torch._check(count <= logits.shape[1])
        logits, indices = logits[:, :count], indices[:, :count]
    return Proposals(gather_rows(boxes, indices).clamp(min=0), logits)


def match_boxes(ious: Tensor, matcher: Matcher) -> tuple[Tensor, Tensor]:
    """Apply detectron2's `matcher` to (B, N, K) `ious` of targets, which are 0 for padding.

    Returns each candidate's target and its label: 1 for positive, 0 for negative, -1 to ignore.
    """
    best_ious, matches = ious.max(1)
    labels = torch.zeros_like(matches)
    for label, threshold in zip(matcher.labels, matcher.thresholds, strict=False):
        labels = labels.where(best_ious < threshold, label)
    if matcher.allow_low_quality_matches:
        is_best = (ious == ious.amax(2, keepdim=True)) & (ious > 0)
        labels = labels.where(~is_best.any(1), 1)
    return matches, labels


def sample_labels(
    is_positive: Tensor, is_negative: Tensor, count: int, positive_fraction: float
) -> tuple[Tensor, Tensor]:
    """Return (B, N) masks of up to `count` random candidates of each image."""

    def choose(mask: Tensor, limit: Tensor | int) -> Tensor:
        keys = torch.rand(mask.shape, device=mask.device) + mask
        indices = keys.topk(min(count, mask.shape[1])).indices
        is_chosen = torch.arange(indices.shape[1], device=mask.device).expand_as(indices) < limit
        return mask & torch.zeros_like(mask).scatter(1, indices, is_chosen)

    positives = choose(is_positive, int(count * positive_fraction))
    return positives, choose(is_negative, count - positives.sum(1, keepdim=True))
