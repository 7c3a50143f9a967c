"""Focal loss for a dense head. On a CPU, it exploits that nearly every target is zero."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import sigmoid_focal_loss

CHUNK_SIZE = 2**16  # logits at a time, so that the intermediate results stay in the CPU's cache


class _NegativeFocalLoss(torch.autograd.Function):
    """The sum of sigmoid(x) ** gamma * softplus(x). It saves its gradient, and nothing else."""

    @staticmethod
    def forward(context: Any, logits: Tensor, gamma: float) -> Tensor:
        gradient, total = torch.empty_like(logits), logits.new_zeros((), dtype=torch.float32)
        chunks = logits.split(CHUNK_SIZE), gradient.split(CHUNK_SIZE)
        for part, part_gradient in zip(*chunks, strict=True):
            part = part.float()
            probability, entropy = part.sigmoid(), F.softplus(part)
            modulator = probability**gamma
            total += (modulator * entropy).sum()
            slope = probability.addcmul(1 - probability, entropy, value=gamma)
            part_gradient.copy_(modulator * slope)
        context.save_for_backward(gradient)
        return total

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor, None]:
        return context.saved_tensors[0] * output_gradient, None


def compute_focal_loss(logits: Tensor, labels: Tensor, alpha: float, gamma: float) -> Tensor:
    """Sum the loss of (A, K) logits. A label is a class, K for background or -1 to ignore."""
    classes = logits.shape[1]
    if not logits.is_cpu:
        targets = (labels[:, None] == torch.arange(classes, device=labels.device)).float()
        losses = sigmoid_focal_loss(logits.float(), targets, alpha, gamma)
        return (losses.sum(1) * (labels >= 0)).sum()
    others = (labels != classes).nonzero()[:, 0]
    rows, own = logits.index_select(0, others).float(), labels[others, None]
    is_target = own == torch.arange(classes, device=own.device)

    def sum_as_negatives(values: Tensor) -> Tensor:
        return _NegativeFocalLoss.apply(values.flatten(), gamma)

    negatives = sum_as_negatives(logits) - sum_as_negatives(rows[is_target | (own < 0)])
    return (1 - alpha) * negatives + alpha * sum_as_negatives(-rows[is_target])
