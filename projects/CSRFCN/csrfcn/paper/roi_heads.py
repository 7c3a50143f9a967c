"""R-FCN-3000's heads: one branch detects objects of any class, and another classifies them.

B: images. R: RoIs of each. Maps are (B, H, W, C), on which a linear layer is a 1x1 convolution.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY, ROIHeads
from detectron2.modeling.box_regression import Box2BoxTransform
from torch import Tensor, nn

from csrfcn.data.batch import DetectionBatch, Targets
from csrfcn.hierarchy.aggregation import AggregatingClassifier
from csrfcn.paper.soft_nms import apply_soft_nms
from fewbox_common.data.batch import Features
from fewbox_common.metrics.tables import BoxTable
from fewbox_common.ops.boxes import Proposals, clip_boxes, gather_rows
from fewbox_common.ops.pooling import pool_mean, pool_position_sensitive


class DetectionBranch(nn.Module):
    """Returns (B, R, 2) logits of background and object, and (B, R, 4) deltas."""

    def __init__(self, channels: int, width: int, grid: int) -> None:
        super().__init__()
        self.grid = grid
        self.hidden = nn.Linear(channels, width)
        self.maps = nn.Linear(width, (2 + 4) * grid**2)
        nn.init.normal_(self.maps.weight, std=0.01)
        nn.init.zeros_(self.maps.bias)

    def forward(self, cells: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.maps(self.hidden(cells).relu()).unflatten(3, (-1, self.grid, self.grid))
        with torch.autocast(maps.device.type, enabled=False):
            pooled = pool_position_sensitive(maps.float(), boxes)
        return pooled[..., :2], pooled[..., 2:]


class ClassificationBranch(nn.Module):
    """Pools first and classifies after. Both are linear, so this equals pooling class maps."""

    def __init__(self, cfg: CfgNode, channels: int, width: int, grid: int) -> None:
        super().__init__()
        self.grid = grid
        self.hidden = nn.Linear(channels, width)
        self.classifier = AggregatingClassifier(cfg, width)

    def pool_boxes(self, cells: Tensor, boxes: Tensor) -> Tensor:
        return pool_mean(self.hidden(cells).relu(), boxes, self.grid)


@ROI_HEADS_REGISTRY.register()
class DecoupledROIHeads(ROIHeads):
    """Tagged images reach only the classification branch, which has no background class."""

    def __init__(self, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> None:
        super().__init__(**ROIHeads.from_config(cfg))
        self.options, self.tagged_topk = cfg.MODEL.DECOUPLED_HEADS, cfg.MODEL.RPN.TAGGED_TOPK
        (self.in_feature,) = cfg.MODEL.ROI_HEADS.IN_FEATURES
        self.stride = input_shape[self.in_feature].stride
        sizes = (input_shape[self.in_feature].channels, self.options.WIDTH, self.options.GRID)
        self.detection = DetectionBranch(*sizes)
        self.classification = ClassificationBranch(cfg, *sizes)
        self.coder = Box2BoxTransform(cfg.MODEL.ROI_BOX_HEAD.BBOX_REG_WEIGHTS)
        self.beta = cfg.MODEL.ROI_BOX_HEAD.SMOOTH_L1_BETA
        self.min_score = cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST
        self.limit = cfg.TEST.DETECTIONS_PER_IMAGE

    def forward(
        self, features: Features, batch: DetectionBatch, proposals: Proposals
    ) -> tuple[Tensor, Tensor]:
        cells, rois = features[self.in_feature].permute(0, 2, 3, 1), proposals.boxes
        logits, deltas = self.detection(cells, rois / self.stride)
        boxes = self.coder.apply_deltas(deltas.flatten(0, 1), rois.flatten(0, 1)).view_as(rois)
        pooled = self.classification.pool_boxes(cells, rois / self.stride)
        scores = self.classification.classifier(pooled) * logits.softmax(2)[..., 1:]
        return clip_boxes(boxes, batch.images.sizes[:, None]), scores

    def select_detections(self, boxes: np.ndarray, scores: np.ndarray) -> BoxTable:
        sigma = self.options.SOFT_NMS_SIGMA
        return apply_soft_nms(boxes, scores, sigma, self.min_score, self.limit)

    def compute_losses(
        self, features: Features, batch: DetectionBatch, proposals: Proposals
    ) -> dict[str, Tensor]:
        targets, cells = batch.targets, features[self.in_feature].permute(0, 2, 3, 1)
        assert targets
        count = len(targets.boxes)
        boxed = Proposals(*(x[:count] for x in proposals))
        losses = self._compute_boxed_losses(cells[:count], boxed, targets)
        if len(targets.tags):  # every proposal is a positive of each of its image's tags
            tagged = Proposals(*(x[count:, : self.tagged_topk] for x in proposals))
            pooled = self.classification.pool_boxes(cells[count:], tagged.boxes / self.stride)
            labels = targets.tags[..., None].where(tagged.is_valid[:, None], -1).flatten(1)
            samples = pooled.repeat(1, targets.tags.shape[1], 1)
            loss = self.classification.classifier.compute_loss(samples, labels)
            losses["loss_cls_i"] = self.options.TAGGED_LOSS_WEIGHT * loss
        return losses

    def _compute_boxed_losses(
        self, cells: Tensor, proposals: Proposals, targets: Targets
    ) -> dict[str, Tensor]:
        if self.proposal_append_gt:
            ground_truth = Proposals(targets.boxes, torch.where(targets.weights > 0, 0, -math.inf))
            pairs = zip(proposals, ground_truth, strict=True)
            proposals = Proposals(*(torch.cat(pair, 1) for pair in pairs))
        count, fraction = self.batch_size_per_image, self.positive_fraction
        matcher, positive_count = self.proposal_matcher, int(count * fraction)
        is_sampled, matches = targets.sample_candidates(proposals, matcher, count, fraction)
        priorities = is_sampled.int() + (matches >= 0)  # positives first, then negatives
        order = priorities.argsort(1, descending=True)[:, :count]
        is_sampled, matches = is_sampled.gather(1, order), matches.gather(1, order)
        rois, total = gather_rows(proposals.boxes, order), is_sampled.sum().clamp(min=1)
        logits, deltas = self.detection(cells, rois / self.stride)
        regression = targets.compute_box_loss(self.coder, rois, deltas, matches, self.beta)
        entropies = F.cross_entropy(logits.mT, (matches >= 0).long(), reduction="none")
        labels = gather_rows(targets.classes, matches).where(matches >= 0, -1)[:, :positive_count]
        pooled = self.classification.pool_boxes(cells, rois[:, :positive_count] / self.stride)
        class_loss = self.classification.classifier.compute_loss(pooled, labels)
        return {
            "loss_reg_b": regression / total,
            "loss_obj_b": (entropies * is_sampled).sum() / total,
            "loss_cls_b": self.options.BOXED_LOSS_WEIGHT * class_loss,
        }
