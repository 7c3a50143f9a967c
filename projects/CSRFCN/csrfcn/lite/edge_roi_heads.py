"""The lite ROI heads: one branch regresses a proposal's edges, and another classifies it.

B: images. R: boxes of each. G: samples along a side of an RoI. C: channels. H, W: a map's size.
"""

from functools import partial

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY
from torch import Tensor, nn

from csrfcn.data.batch import DetectionBatch, Targets
from csrfcn.hierarchy.aggregation import AggregatingClassifier
from csrfcn.lite.centre_proposals import SPLIT, split_cells
from csrfcn.lite.tag_rules import TAG_RULES
from fewbox_common.data.batch import Features
from fewbox_common.errors import UserError
from fewbox_common.geometry import compute_areas, compute_iou
from fewbox_common.metrics.tables import BoxTable
from fewbox_common.modeling.edges import (
    TYPICAL_ROI_SIDE,
    EdgeRegressor,
    Refinement,
    RoIs,
    jitter_boxes,
)
from fewbox_common.ops.autograd import disable_gradients
from fewbox_common.ops.boxes import Proposals, clip_boxes, gather_rows
from fewbox_common.ops.pooling import pool_mean
from fewbox_common.ops.sampling import sample_grids
from fewbox_common.tiling.merging import suppress_overlaps

CONTEXT = 1.7  # an RoI's size, over its box's
JITTER = 0.1  # of a box's size, in training
MIN_EDGE_IOU, MIN_CLASS_IOU = 0.35, 0.5  # for a box to train on an object's edges, and its class
CLASS_SAMPLES = 16  # of a boxed image, and of each tag
POOL_GRID = 7
FUSION_IOU = 0.6
BOX_CHUNK_SIZE = 64  # bounds the memory


class EdgeBranch(EdgeRegressor):
    def __init__(self, channels: int, width: int, grid: int, stride: int) -> None:
        super().__init__(grid, width, CONTEXT)
        self.to_coarse = nn.Linear(channels, width)
        self.to_fine = nn.Linear(channels, SPLIT**2 * width, bias=False)
        self.from_similarity, self.from_layout = nn.Linear(width, width), nn.Linear(7, width)
        nn.init.zeros_(self.to_fine.weight)
        self.spacing = stride / SPLIT

    def upsample_features(self, features: Tensor) -> Tensor:
        """Return maps SPLIT times as fine as (B, H, W, C), which locate edges within a cell."""
        return split_cells(self.to_coarse(features).tile(SPLIT**2) + self.to_fine(features))

    def forward(
        self,
        maps: Tensor,
        sizes: Tensor,
        boxes: Tensor,
        is_flipped: Tensor,
        targets: Tensor | None = None,
    ) -> Refinement:
        """Refine (B * R, 4) boxes in the upsampled `maps` of images of (B, 2) `sizes`."""
        rois = RoIs.from_boxes(boxes, self.context, is_flipped)
        positions = rois.map_to_image(self.offsets)
        by_image = (positions / self.spacing).unflatten(0, (len(maps), -1))
        cells = sample_grids(maps, by_image, sizes / self.spacing).flatten(0, 1)
        sizes = sizes[:, None].expand(-1, by_image.shape[1], -1).flatten(0, 1)
        third = len(self.offsets) // 3
        center = cells[:, third:-third, third:-third].mean((1, 2), keepdim=True)
        offsets, is_inside = self.encode_layout(positions, sizes)
        log_sizes = (rois.sizes.abs() / TYPICAL_ROI_SIDE).log()[:, None, None].expand_as(offsets)
        layout = torch.cat([offsets, offsets.abs(), is_inside, log_sizes], -1)
        cells = cells + self.from_similarity(cells * center) + self.from_layout(layout)
        return self.regress_edges(cells, rois, partial(clip_boxes, sizes=sizes), targets)


@ROI_HEADS_REGISTRY.register()
class EdgeROIHeads(nn.Module):
    """Both branches train on objects alone: only the proposal generator sees background."""

    def __init__(self, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> None:
        super().__init__()
        self.options, self.heads = cfg.MODEL.EDGE_ROI_HEADS, cfg.MODEL.ROI_HEADS
        if self.options.TAG_RULE not in TAG_RULES:
            raise UserError(f"MODEL.EDGE_ROI_HEADS.TAG_RULE is one of {', '.join(TAG_RULES)}.")
        (self.in_feature,) = self.heads.IN_FEATURES
        channels, self.stride = (shape := input_shape[self.in_feature]).channels, shape.stride
        self.edges = EdgeBranch(channels, self.options.WIDTH, self.options.GRID, self.stride)
        self.hidden = nn.Linear(channels, channels)
        self.classifier = AggregatingClassifier(cfg, 2 * channels)
        self.limit, self.tagged_topk = cfg.TEST.DETECTIONS_PER_IMAGE, cfg.MODEL.RPN.TAGGED_TOPK

    def forward(
        self, features: Features, batch: DetectionBatch, proposals: Proposals
    ) -> tuple[Tensor, Tensor]:
        cells, boxes = features[self.in_feature].permute(0, 2, 3, 1), proposals.boxes
        maps, sizes = self.edges.upsample_features(cells), batch.images.sizes
        chunks = [boxes] if torch.compiler.is_exporting() else boxes.split(BOX_CHUNK_SIZE, 1)
        refined = torch.cat([self._refine_boxes(maps, sizes, chunk) for chunk in chunks], 1)
        objectness = proposals.logits.sigmoid().sqrt() * refined[..., 4]
        boxes = _fuse_boxes(refined[..., :4], objectness)
        return boxes, self.classifier(self._pool_boxes(cells, boxes)) * objectness[..., None]

    def select_detections(self, boxes: np.ndarray, scores: np.ndarray) -> BoxTable:
        rows, classes = np.nonzero(scores > self.heads.SCORE_THRESH_TEST)
        table = BoxTable(np.zeros_like(rows), classes, boxes[rows], scores[rows, classes])
        kept = suppress_overlaps(table, self.heads.NMS_THRESH_TEST)
        return kept[np.arange(min(len(kept), self.limit))]

    def compute_losses(
        self, features: Features, batch: DetectionBatch, proposals: Proposals
    ) -> dict[str, Tensor]:
        targets, cells = batch.targets, features[self.in_feature].permute(0, 2, 3, 1)
        assert targets
        count = len(targets.boxes)
        boxed, has_objects = Proposals(*(x[:count] for x in proposals)), targets.weights.any(1)
        sizes = batch.images.sizes[:count]
        regression = self._compute_edge_loss(cells[:count], sizes, boxed, targets)
        boxes, owners = _draw_boxes(boxed, targets, MIN_CLASS_IOU, CLASS_SAMPLES)
        labels = targets.classes.gather(1, owners).where(has_objects[:, None], -1)
        # Every image counts the same, or the few tagged ones would attract all uncertain cases.
        loss = self.classifier.compute_loss(self._pool_boxes(cells[:count], boxes), labels)
        losses = {"loss_reg_b": regression, "loss_cls_b": has_objects.sum() / len(cells) * loss}
        if len(targets.tags):
            tagged = Proposals(*(x[count:, : self.tagged_topk] for x in proposals))
            loss = self._compute_tag_loss(cells[count:], tagged, targets.tags)
            losses["loss_cls_i"] = len(targets.tags) / len(cells) * loss
        return losses

    def _compute_edge_loss(
        self, cells: Tensor, sizes: Tensor, proposals: Proposals, targets: Targets
    ) -> Tensor:
        boxes, owners = _draw_boxes(proposals, targets, MIN_EDGE_IOU, self.options.TRAIN_PER_IMAGE)
        weights = targets.weights.gather(1, owners).flatten()
        expected = gather_rows(targets.boxes, owners).flatten(0, 1)
        maps, is_flipped = self.edges.upsample_features(cells), torch.rand_like(weights) < 0.5
        losses = self.edges(maps, sizes, boxes.flatten(0, 1), is_flipped, expected).losses
        return (losses * weights).sum() / (weights > 0).sum().clamp(min=1)

    def _pool_boxes(self, cells: Tensor, boxes: Tensor) -> Tensor:
        """Return (B, R, 2 * C): each box and its middle, which tells a rider from the horse."""
        both = torch.stack([boxes, boxes.lerp(boxes.roll(2, -1), 0.25)], 2).flatten(1, 2)
        pooled = pool_mean(self.hidden(cells).relu(), both / self.stride, POOL_GRID)
        return pooled.unflatten(1, (-1, 2)).flatten(2)

    def _refine_boxes(self, maps: Tensor, sizes: Tensor, boxes: Tensor) -> Tensor:
        """Return (B, R, 5) boxes with their predicted IoU: the mean of two passes, one flipped."""
        is_flipped = torch.zeros_like(boxes[..., 0], dtype=torch.bool).flatten()
        first = self.edges(maps, sizes, boxes.flatten(0, 1), is_flipped)
        second = self.edges(maps, sizes, first.boxes, ~is_flipped)
        ious = first.predicted_ious + second.predicted_ious
        sums = torch.cat([first.boxes + second.boxes, ious[:, None]], 1)
        return sums.unflatten(0, (len(maps), -1)) / 2

    def _compute_tag_loss(self, cells: Tensor, proposals: Proposals, tags: Tensor) -> Tensor:
        """Draw proposals by how well each suits each of the (B, T) `tags`, and classify them."""
        pooled, is_valid = self._pool_boxes(cells, proposals.boxes), proposals.is_valid[:, None]
        with disable_gradients(cells.device):
            areas = compute_areas(proposals.boxes)[:, None] * is_valid
            objectness = proposals.logits.sigmoid()[:, None]
            probabilities = gather_rows(self.classifier(pooled).mT, tags)
            weights = TAG_RULES[self.options.TAG_RULE](objectness, areas, probabilities)
        weights = (weights * is_valid).nan_to_num(0).flatten(0, 1)
        drawn = torch.multinomial(weights + 1e-20, CLASS_SAMPLES, replacement=True)
        samples = gather_rows(pooled, drawn.view(len(tags), -1))
        return self.classifier.compute_loss(samples, tags.repeat_interleave(CLASS_SAMPLES, 1))


def _draw_boxes(
    proposals: Proposals, targets: Targets, min_iou: float, count: int
) -> tuple[Tensor, Tensor]:
    """Return `count` jittered boxes of each image, and their objects, which are equally likely."""
    is_object = targets.weights > 0
    jittered = jitter_boxes(torch.cat([proposals.boxes, targets.boxes], 1), JITTER)
    ious = compute_iou(targets.boxes[:, :, None], jittered[:, None])
    ious, owners = (ious * is_object[..., None]).max(1)
    fits = ((ious >= min_iou) & torch.cat([proposals.is_valid, is_object], 1)).float()
    totals = torch.zeros_like(targets.weights).scatter_add(1, owners, fits).clamp(min=1)
    # An exact box is a last resort: it would train the edges to stay where they are.
    weights = torch.cat([fits / totals.gather(1, owners), 1e-3 * is_object / totals], 1)
    drawn = torch.multinomial(weights + 1e-20, count, replacement=True)
    owners = torch.cat([owners, is_object.new_ones(is_object.shape).cumsum(1) - 1], 1)
    return gather_rows(torch.cat([jittered, targets.boxes], 1), drawn), owners.gather(1, drawn)


def _fuse_boxes(boxes: Tensor, scores: Tensor) -> Tensor:
    """Replace each of the (B, R, 4) boxes by the weighted mean of those of the same object."""
    ious = compute_iou(boxes[:, :, None], boxes[:, None]).nan_to_num(0)
    weights = (ious >= FUSION_IOU) * ious * (scores**4 + 1e-9 * (scores > 0))[:, None]
    totals = weights.sum(2, keepdim=True).clamp(min=1e-30)
    return (weights[..., None] * boxes[:, None]).sum(2) / totals
