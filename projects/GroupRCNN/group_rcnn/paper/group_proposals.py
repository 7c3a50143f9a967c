"""Instance-level proposal grouping (section 3.2), on a RetinaNet head.

B: images. Q: clicks in each. N: queries in all. A: anchors of one image. K: classes. Anchors count
in backbone pixels, and their indices run through the whole batch.
"""

import warnings

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import PROPOSAL_GENERATOR_REGISTRY, build_anchor_generator
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.matcher import Matcher
from detectron2.modeling.meta_arch.retinanet import RetinaNetHead
from detectron2.structures import Boxes
from torch import Tensor, nn

from fewbox_common.data.batch import Features
from fewbox_common.geometry import compute_iou, contains_points
from fewbox_common.ops.autograd import disable_gradients
from fewbox_common.ops.boxes import clip_boxes, gather_rows, match_boxes
from group_rcnn.data.batch import ClickBatch, ProposalGroups
from group_rcnn.paper.cells import Cells
from group_rcnn.paper.focal_loss import compute_focal_loss
from group_rcnn.paper.groups import mark_kept_boxes, select_best_in_groups

UNGROUPED_CANDIDATES = 10_000  # the best-scored anchors that go into NMS, without grouping
MAX_MATCHED_PAIRS = 50_000_000  # of anchors and clicks at a time, which bounds the memory

warnings.filterwarnings("ignore", "torch.meshgrid")  # about detectron2's anchors, which are right


@PROPOSAL_GENERATOR_REGISTRY.register()
class GroupProposals(nn.Module):
    """The head runs on whole maps only for its classification loss. All else reads a few cells."""

    def __init__(self, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> None:
        super().__init__()
        retina, shapes = cfg.MODEL.RETINANET, list(input_shape.values())
        self.strides = [shape.stride for shape in shapes]
        self.class_count = cfg.MODEL.ROI_HEADS.NUM_CLASSES
        self.nearest_count = cfg.MODEL.GROUP_PROPOSALS.NEAREST_CELLS
        self.group_size = cfg.MODEL.GROUP_PROPOSALS.GROUP_SIZE
        self.threshold = cfg.MODEL.RPN.NMS_THRESH
        self.ungrouped_count = cfg.MODEL.RPN.POST_NMS_TOPK_TEST
        self.alpha, self.gamma = retina.FOCAL_LOSS_ALPHA, retina.FOCAL_LOSS_GAMMA
        self.anchor_generator = build_anchor_generator(cfg, shapes)
        self.per_cell = self.anchor_generator.num_anchors[0]
        self.head = RetinaNetHead(
            input_shape=shapes,
            num_classes=self.class_count,
            num_anchors=self.per_cell,
            conv_dims=[shapes[0].channels] * retina.NUM_CONVS,
            prior_prob=retina.PRIOR_PROB,
        ).to(memory_format=torch.channels_last)
        self.coder = Box2BoxTransform(retina.BBOX_REG_WEIGHTS)
        self.matcher = Matcher(retina.IOU_THRESHOLDS, retina.IOU_LABELS, True)

    def forward(
        self, features: Features, batch: ClickBatch
    ) -> tuple[ProposalGroups, dict[str, Tensor]]:
        levels = list(features.values())
        cells = Cells(levels, self.strides)
        anchors = Boxes.cat(self.anchor_generator(levels)).tensor
        logits = None
        if self.training or not self.nearest_count:
            maps = [self.head.cls_score(self.head.cls_subnet(level)) for level in levels]
            logits = Cells(maps, self.strides).table.view(-1, self.class_count)  # (B * A, K)
        with disable_gradients(anchors.device):
            if logits is None or self.nearest_count:
                groups = self._propose_groups(batch, cells, anchors, logits)
            else:
                groups = self._propose_ungrouped(batch, cells, anchors, logits)
        if logits is None or not self.training:
            return groups, {}
        return groups, self._compute_losses(batch, cells, anchors, logits)

    def _run_branch(self, branch: list[nn.Module], cells: Cells, indices: Tensor) -> Tensor:
        """Return a branch's output for the anchors at `indices`."""
        needed, order = (indices // self.per_cell).unique(return_inverse=True)
        values = cells.run_sparsely(branch, needed).unflatten(1, (self.per_cell, -1))
        return values[order, indices % self.per_cell].float()

    def _predict_deltas(self, cells: Cells, indices: Tensor) -> Tensor:
        return self._run_branch([*self.head.bbox_subnet, self.head.bbox_pred], cells, indices)

    def _decode_boxes(
        self, batch: ClickBatch, cells: Cells, anchors: Tensor, indices: Tensor
    ) -> Tensor:
        """Return the boxes, in pixels, of the anchors at `indices`."""
        flat, images = indices.flatten(), indices // len(anchors)
        deltas = self._predict_deltas(cells, flat)
        boxes = self.coder.apply_deltas(deltas, anchors[flat % len(anchors)])
        boxes = boxes.view(*indices.shape, 4) / batch.scales[images].tile(2)
        return clip_boxes(boxes, batch.sizes[images])

    def _propose_groups(
        self, batch: ClickBatch, cells: Cells, anchors: Tensor, dense_logits: Tensor | None
    ) -> ProposalGroups:
        images, clicks = batch.is_query.nonzero().T
        points, classes = batch.points[images, clicks], batch.classes[images, clicks]
        nearest = cells.find_nearest(points * batch.scales[images], images, self.nearest_count)
        members = torch.arange(self.per_cell, device=nearest.device)
        indices = (nearest[..., None] * self.per_cell + members).flatten(1)  # (N, candidates)
        groups = anchors.new_zeros(*batch.is_query.shape, min(self.group_size, indices.shape[1]), 4)
        if not len(images):
            return ProposalGroups(groups, batch.query_indices)
        if dense_logits is None:
            logits = self._run_branch([*self.head.cls_subnet, self.head.cls_score], cells, indices)
        else:
            logits = dense_logits[indices]
        scores = logits.take_along_dim(classes[:, None, None], 2)[..., 0].float().sigmoid()
        boxes = self._decode_boxes(batch, cells, anchors, indices)
        labels = images * self.class_count + classes
        best, _ = select_best_in_groups(boxes, scores, labels, self.threshold, self.group_size)
        groups[images, clicks] = best
        return ProposalGroups(groups, batch.query_indices)

    def _propose_ungrouped(
        self, batch: ClickBatch, cells: Cells, anchors: Tensor, dense_logits: Tensor
    ) -> ProposalGroups:
        """The ablation: of the image's best proposals, a click takes the best that contain it."""
        images = torch.arange(len(batch.sizes), device=anchors.device)[:, None]
        scores, classes = dense_logits.view(len(images), len(anchors), -1).float().max(2)
        scores, local = scores.topk(min(UNGROUPED_CANDIDATES, len(anchors)))
        indices = images * len(anchors) + local
        labels = images * self.class_count + classes.gather(1, local)
        boxes = self._decode_boxes(batch, cells, anchors, indices)
        is_kept = mark_kept_boxes(boxes, scores, labels, self.threshold)
        best = is_kept.argsort(dim=1, descending=True, stable=True)[:, : self.ungrouped_count]
        boxes, click_indices = gather_rows(boxes, best), batch.query_indices
        logits = dense_logits[indices.gather(1, best)]
        by_click = gather_rows(logits.mT, batch.classes.gather(1, click_indices))
        points = gather_rows(batch.points, click_indices)
        contains = contains_points(boxes[:, None], points[:, :, None])
        fit = by_click.float().sigmoid() + contains + 2 * is_kept.gather(1, best)[:, None]
        chosen = fit.topk(min(self.group_size, best.shape[1])).indices
        return ProposalGroups(boxes[images[..., None], chosen], click_indices, boxes)

    def _compute_losses(
        self, batch: ClickBatch, cells: Cells, anchors: Tensor, logits: Tensor
    ) -> dict[str, Tensor]:
        """RetinaNet's two losses, under its ordinary assignment."""
        boxes = batch.boxes * batch.scales.tile(2)[:, None] * batch.is_query[..., None]
        # An object with a click but no box is not background.
        is_unboxed = batch.is_valid.clone()
        is_unboxed[:, : boxes.shape[1]] &= ~batch.is_query
        points = (batch.points * batch.scales[:, None]).where(is_unboxed[..., None], torch.nan)
        step, parts = max(1, MAX_MATCHED_PAIRS // (len(anchors) * points.shape[1])), []
        for own_boxes, own_points in zip(boxes.split(step), points.split(step), strict=True):
            matches, kinds = match_boxes(compute_iou(own_boxes[:, :, None], anchors), self.matcher)
            is_unknown = contains_points(anchors, own_points[:, :, None]).any(1)
            parts.append((matches, kinds.where((kinds != 0) | ~is_unknown, -1)))
        matches, kinds = map(torch.cat, zip(*parts, strict=True))
        labels = batch.classes.gather(1, matches).where(kinds == 1, self.class_count)
        labels = labels.where(kinds >= 0, -1)
        images, positives = (kinds == 1).nonzero().T
        matched_boxes = boxes[images, matches[images, positives]]
        targets = self.coder.get_deltas(anchors[positives], matched_boxes)
        errors = self._predict_deltas(cells, images * len(anchors) + positives) - targets
        class_loss = compute_focal_loss(logits, labels.flatten(), self.alpha, self.gamma)
        count = max(1, len(positives))
        return {"loss_dense_cls": class_loss / count, "loss_dense_box": errors.abs().sum() / count}
