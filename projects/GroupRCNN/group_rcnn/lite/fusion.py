"""Weighted box fusion. A candidate is a row of five: its box, then its predicted IoU."""

import torch
from torch import Tensor

from fewbox_common.geometry import compute_iou, compute_sizes

FUSION_POWER = 6  # a candidate's weight is its predicted IoU to this power
EVEN_SIDE = 80  # backbone pixels: at this size, the stages with and without pixels weigh the same


def fuse_candidates(candidates: Tensor) -> Tensor:
    """Return the (..., 5) weighted mean of (..., n, 5) candidates."""
    weights = (FUSION_POWER * candidates[..., 4:].clamp(min=1e-6).log()).softmax(-2)
    return (candidates * weights).sum(-2)


def score_by_agreement(fused: Tensor, candidates: Tensor) -> Tensor:
    """Return the predicted IoU of `fused`, lowered where its `candidates` disagree with it."""
    return fused[..., 4] * compute_iou(fused[..., None, :4], candidates[..., :4]).mean(-1).sqrt()


def blend_by_size(coarse: Tensor, refined: Tensor, scales: Tensor) -> Tensor:
    """Pixels locate a small object's edges best, and the backbone a large object's extent."""
    log_size = (compute_sizes(coarse[..., :4]) * scales / EVEN_SIDE).log().mean(-1, keepdim=True)
    advantage = coarse[..., 4:].logit(1e-4) - refined[..., 4:].logit(1e-4)
    return torch.lerp(refined, coarse, (1.5 * log_size + 2 * advantage).sigmoid())
