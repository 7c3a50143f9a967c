"""Lite proposals: points that predict their centerness in an object, and its box.

B: images. N: objects of each. P: points, four to a cell of the map, so that objects smaller than a
cell get their own.
"""

import math

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import PROPOSAL_GENERATOR_REGISTRY
from torch import Tensor, nn

from csrfcn.data.batch import DetectionBatch, Targets
from fewbox_common.data.batch import Features
from fewbox_common.geometry import compute_centers, compute_iou, compute_sizes, contains_points
from fewbox_common.modeling.edges import ResidualBlock
from fewbox_common.ops.boxes import Proposals, compute_giou_loss, gather_rows, select_proposals

SPLIT = 2  # points along each side of a cell
DEVIATION = 0.2  # of centerness, as a fraction of the object's size
MIN_CENTERNESS = 0.05  # for a point to belong to an object
TYPICAL_MASS = 16  # the summed centerness of an object that is weighted like background
PRIOR_LOGIT = -3.0
# Outside a clicked image's boxes, a point counts less as background the nearer its objectness is to
# UNCLICKED_OBJECTNESS, since people do not click every small or hidden object.
UNCLICKED_OBJECTNESS, MIN_BACKGROUND_WEIGHT = 0.4, 0.1


def split_cells(cells: Tensor) -> Tensor:
    """Rearrange (B, H, W, SPLIT * SPLIT * C) as (B, SPLIT * H, SPLIT * W, C)."""
    return cells.unflatten(3, (SPLIT, SPLIT, -1)).transpose(2, 3).flatten(3, 4).flatten(1, 2)


def compute_centerness(points: Tensor, boxes: Tensor, spacing: float) -> Tensor:
    """Return (B, N, P) Gaussians at (H, W, 2) points, each 1 at the point nearest its center."""
    deviations = (DEVIATION * compute_sizes(boxes)).clamp(min=spacing / 2)
    centers, factors = compute_centers(boxes), []
    for axis, line in enumerate((points[0, :, 0], points[:, 0, 1])):
        distances = ((line - centers[..., axis, None]) / deviations[..., axis, None]).square()
        factors.append((-0.5 * (distances - distances.amin(2, keepdim=True)).clamp(max=40)).exp())
    return (factors[1][..., None] * factors[0][:, :, None]).flatten(2)


@PROPOSAL_GENERATOR_REGISTRY.register()
class CentreProposals(nn.Module):
    """Class-agnostic. Objectness is centerness times the root of the IoU of the point's box."""

    def __init__(self, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> None:
        super().__init__()
        self.rpn, self.options = cfg.MODEL.RPN, cfg.MODEL.CENTRE_PROPOSALS
        (self.in_feature,) = self.rpn.IN_FEATURES
        self.stride, width = input_shape[self.in_feature].stride, self.options.WIDTH
        self.body = nn.Sequential(
            nn.Linear(input_shape[self.in_feature].channels, width),
            *(ResidualBlock(width, dilation) for dilation in self.options.DILATIONS),
            nn.LayerNorm(width),
            nn.ReLU(),
        )
        self.to_points = nn.Linear(width, SPLIT**2 * 5)  # objectness, and the distance to each edge
        nn.init.normal_(self.to_points.weight, std=0.01)
        nn.init.zeros_(self.to_points.bias)

    def forward(
        self, features: Features, batch: DetectionBatch
    ) -> tuple[Proposals, dict[str, Tensor]]:
        rpn, sizes, targets = self.rpn, batch.images.sizes, batch.targets
        cells = features[self.in_feature].permute(0, 2, 3, 1)
        ys, xs = (torch.arange(SPLIT * n, device=sizes.device) + 0.5 for n in cells.shape[1:3])
        points = self.stride / SPLIT * torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1)
        is_inside = (points < sizes[:, None, None]).all(-1)  # False for padding
        cell_mask = is_inside[:, ::SPLIT, ::SPLIT, None]
        for layer in self.body:
            cells = layer(cells, cell_mask) if isinstance(layer, ResidualBlock) else layer(cells)
        outputs = split_cells(self.to_points(cells)).float().flatten(1, 2)
        origins = points.flatten(0, 1)
        distances = 2 * self.stride * outputs[..., 1:].clamp(-6, 6).exp()
        boxes = torch.cat([origins - distances[..., :2], origins + distances[..., 2:]], 2)
        logits, is_valid, losses = outputs[..., 0] + PRIOR_LOGIT, is_inside.flatten(1), {}
        if targets:
            boxed = (x[: len(targets.boxes)] for x in (logits, boxes, is_valid))
            losses["loss_rpn"] = self._compute_loss(targets, points, *boxed)
            counts = rpn.PRE_NMS_TOPK_TRAIN, rpn.POST_NMS_TOPK_TRAIN
        else:
            is_valid = is_valid & (logits.sigmoid() >= self.options.MIN_OBJECTNESS)
            counts = rpn.PRE_NMS_TOPK_TEST, rpn.POST_NMS_TOPK_TEST
        candidates = Proposals(boxes, logits.where(is_valid, -math.inf))
        return select_proposals(candidates, sizes, counts, rpn.NMS_THRESH, not targets), losses

    def _compute_loss(
        self, targets: Targets, points: Tensor, logits: Tensor, boxes: Tensor, is_valid: Tensor
    ) -> Tensor:
        centerness = compute_centerness(points, targets.boxes, self.stride / SPLIT)
        centerness, owners = (centerness * (targets.weights > 0)[..., None]).max(1)
        is_near = (centerness > MIN_CENTERNESS) & is_valid
        centerness, box_weights = centerness * is_near, targets.weights.gather(1, owners)
        masses = torch.zeros_like(targets.weights).scatter_add(1, owners, centerness)
        masses = masses.gather(1, owners).clamp(min=MIN_CENTERNESS)
        expected = gather_rows(targets.boxes, owners)
        regression = (compute_giou_loss(boxes, expected) * box_weights * centerness / masses).sum()
        labels = centerness * compute_iou(boxes.detach(), expected).sqrt()
        # A click's box may be wrong, but its object is there. A detector's may not be. A small
        # object has few points, so each counts for more.
        presence = box_weights.where(~targets.is_complete[:, None], 1)
        weights = presence * (TYPICAL_MASS / masses).sqrt().clamp(0.25, 3)
        background_weights = is_valid * _weigh_background(points, logits.detach(), targets)
        weights = weights.where(is_near, background_weights)
        entropies = F.binary_cross_entropy_with_logits(logits, labels, reduction="none")
        focal = (weights * entropies * (logits.sigmoid() - labels).square()).sum()
        mass, object_count = (weights * centerness).sum(), targets.weights.sum()
        return 2 * focal / mass.clamp(min=TYPICAL_MASS) + 2 * regression / object_count.clamp(min=1)


def _weigh_background(points: Tensor, logits: Tensor, targets: Targets) -> Tensor:
    """Return (B, P): outside crowds, 1 if the image is complete and all its boxes are annotated."""
    is_inside = contains_points(targets.boxes[:, :, None], points.flatten(0, 1))  # (B, N, P)
    is_object = targets.weights > 0
    # The true center of an uncertain box may be anywhere in it.
    uncertainty = ((1 - targets.weights) * is_object)[..., None]
    is_certain = (is_inside & is_object[..., None]).any(1) | (uncertainty == 0).all(1)
    if_unclicked = (1 - logits.sigmoid() / UNCLICKED_OBJECTNESS).clamp(min=MIN_BACKGROUND_WEIGHT)
    weights = (1 - (is_inside * uncertainty).amax(1)).where(is_certain, if_unclicked)
    in_crowd = (is_inside & targets.is_crowd[..., None]).any(1)
    return weights * targets.is_complete[:, None] * ~in_crowd
