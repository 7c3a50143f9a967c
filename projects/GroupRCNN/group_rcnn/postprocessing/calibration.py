"""The last step of a prediction, which is fitted on the validation split.

Uncalibrated predictions are `Instances` with, for N clicks:
- `boxes` (N, 4), `points` (N, 2) and `scores` (N,), from the heads
- `zoom` (N,): the file's pixels per pixel of the heads' input
- `sam_boxes` (N, 4) and `sam_scores` (N,), if SAM was run
"""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from detectron2.structures import Instances
from torch import Tensor, nn

from fewbox_common.geometry import compute_centers, compute_iou, compute_sizes
from fewbox_common.metrics.estimate import compute_variance_of_mean
from fewbox_common.ops.boxes import compute_giou_loss

TYPICAL_SIDE = 64.0
# Weights that change no score, and each one's prior precision, counted in objects.
SCORE_PRIOR, SCORE_PRECISION = (0.0, 1.0, 0.0, 0.0, 0.0), (0.01, 0.5, 2.0, 2.0, 0.5)
BLEND_PRECISION = (0.01, 0.05, 0.05, 0.05, 0.05, 0.05)
FOLD_COUNT = 5
MIN_GAIN = 0.003  # of cross-validated mean IoU, for SAM to be used at all
MIN_STANDARD_ERRORS = 2.5  # by which the gain must exceed that


class Calibration(nn.Module):
    """Moves each edge toward SAM's as far as that helped, and maps scores to expected IoUs.

    Until it is fitted, it changes nothing.
    """

    score_weights: Tensor
    blend_weights: Tensor
    uses_sam: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("score_weights", torch.tensor(SCORE_PRIOR))
        self.register_buffer("blend_weights", torch.zeros(len(BLEND_PRECISION)))
        self.register_buffer("uses_sam", torch.tensor(False))

    def forward(self, raw: Instances) -> tuple[Tensor, Tensor]:
        """Return the boxes and their scores."""
        boxes = _blend_boxes(raw, self.blend_weights) if self._applies_sam(raw) else raw.boxes
        return boxes, (self._compute_score_features(raw) * self.score_weights).sum(-1).sigmoid()

    def fit(self, raw: Instances, targets: Tensor, images: Tensor) -> Tensor:
        """Fit to the `targets`, which lie in `images`. Return each IoU after calibration."""
        ious = compute_iou(raw.boxes, targets)
        if raw.has("sam_boxes"):
            blended = ious.clone()
            for fold in (images % FOLD_COUNT).unique():
                in_fold = images % FOLD_COUNT == fold
                weights = _fit_blend_weights(raw[~in_fold], targets[~in_fold])
                boxes = _blend_boxes(raw[in_fold], weights)
                blended[in_fold] = compute_iou(boxes, targets[in_fold])
            self.uses_sam.fill_(_is_significant_gain(blended - ious, images))
            self.blend_weights.copy_(_fit_blend_weights(raw, targets))
            ious = blended if self.uses_sam else ious
        features = self._compute_score_features(raw)

        def compute_loss(weights: Tensor) -> Tensor:
            return F.binary_cross_entropy_with_logits(features @ weights, ious, reduction="sum")

        self.score_weights.copy_(_minimize_loss(compute_loss, SCORE_PRIOR, SCORE_PRECISION))
        return ious

    def _applies_sam(self, raw: Instances) -> bool:
        return bool(self.uses_sam) and raw.has("sam_boxes")

    def _compute_score_features(self, raw: Instances) -> Tensor:
        """Return (N, 5): 1, the heads' score, the size, the click's offset, and SAM's support."""
        offsets = ((raw.points - compute_centers(raw.boxes)).abs() / _get_sizes(raw)).sum(1)
        support = torch.zeros_like(offsets)
        if self._applies_sam(raw):
            support = 4 * (compute_iou(raw.boxes, raw.sam_boxes) - 0.8) + _scale_sam_scores(raw)
        features = [raw.scores.logit(1e-4), _compute_log_size(raw), offsets, support]
        return torch.stack([torch.ones_like(offsets), *features], 1)


def _is_significant_gain(gains: Tensor, images: Tensor) -> bool:
    distinct, indices = images.unique(return_inverse=True)
    if len(distinct) < FOLD_COUNT:
        return False
    error = compute_variance_of_mean(gains.numpy(), indices.numpy(), np.ones(len(gains))) ** 0.5
    return bool(gains.mean() - MIN_STANDARD_ERRORS * error > MIN_GAIN)


def _get_sizes(raw: Instances) -> Tensor:
    return compute_sizes(raw.boxes).clamp(min=1)


def _compute_log_size(raw: Instances) -> Tensor:
    return (_get_sizes(raw) / raw.zoom[:, None] / TYPICAL_SIDE).log().mean(1)


def _scale_sam_scores(raw: Instances) -> Tensor:
    return 10 * (raw.sam_scores - 0.85)


def _blend_boxes(raw: Instances, weights: Tensor) -> Tensor:
    moves = raw.sam_boxes - raw.boxes
    outward = 10 * moves * moves.new_tensor([-1, -1, 1, 1]) / _get_sizes(raw).repeat(1, 2)
    per_box = [_scale_sam_scores(raw), raw.scores.logit(1e-4) - 1.5, _compute_log_size(raw)]
    columns = [torch.ones_like(moves), *(feature[:, None] for feature in per_box)]
    features = torch.broadcast_tensors(*columns, outward.tanh(), outward.abs().log1p())
    return raw.boxes + moves * (torch.stack(features, -1) * weights).sum(-1).sigmoid()


def _fit_blend_weights(raw: Instances, targets: Tensor) -> Tensor:
    def compute_loss(weights: Tensor) -> Tensor:
        return compute_giou_loss(_blend_boxes(raw, weights), targets).sum()

    return _minimize_loss(compute_loss, (0.0,) * len(BLEND_PRECISION), BLEND_PRECISION)


def _minimize_loss(
    compute_loss: Callable[[Tensor], Tensor], prior: tuple[float, ...], precision: tuple[float, ...]
) -> Tensor:
    weights = torch.tensor(prior, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=60, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        penalty = torch.tensor(precision) * (weights - torch.tensor(prior)).square() / 2
        total = compute_loss(weights) + penalty.sum()
        total.backward()
        return total

    optimizer.step(evaluate)
    return weights.detach()
