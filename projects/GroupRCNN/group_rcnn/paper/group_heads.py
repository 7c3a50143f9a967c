"""The paper's cascade, in which every group regresses its own object (section 3.3).

B: images. Q: groups in each. N: groups that are no padding. G: proposals in each. K: classes.
"""

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY
from detectron2.modeling.box_regression import Box2BoxTransform
from torch import Tensor, nn

from fewbox_common.data.batch import Features
from fewbox_common.geometry import compute_areas, compute_iou
from fewbox_common.ops.boxes import clip_boxes, gather_rows, sample_labels
from fewbox_common.ops.prepared import LargeLinear
from fewbox_common.ops.sampling import compute_relative_coordinates
from group_rcnn.data.batch import ClickBatch, ProposalGroups
from group_rcnn.paper.cells import Cells
from group_rcnn.paper.group_features import GroupFeatures
from group_rcnn.paper.groups import select_best_in_groups

CPU_CHUNK_SIZE, GPU_CHUNK_SIZE = 8, 256  # groups at a time in labelling, which bounds the memory
FINEST_SIDE = 56  # a box up to twice this size reads the finest level


class Stage(nn.Module):
    """Two hidden layers, then K + 1 logits and class-agnostic deltas."""

    def __init__(self, inputs: int, width: int, classes: int, weights: tuple[float, ...]) -> None:
        super().__init__()
        first, second = LargeLinear(inputs, width), LargeLinear(width, width)
        self.hidden = nn.Sequential(first, nn.ReLU(), second, nn.ReLU())
        self.logits, self.deltas = nn.Linear(width, classes + 1), nn.Linear(width, 4)
        self.coder = Box2BoxTransform(weights)
        for layer in (first, second, self.logits, self.deltas):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
        nn.init.normal_(self.logits.weight, std=0.01)
        nn.init.normal_(self.deltas.weight, std=0.001)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(features).float()
        with torch.autocast(hidden.device.type, enabled=False):  # bf16 would tie the best scores
            return self.logits(hidden), self.deltas(hidden)


@ROI_HEADS_REGISTRY.register()
class GroupCascadeHeads(nn.Module):
    def __init__(self, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> None:
        super().__init__()
        heads, stock, box_head = cfg.MODEL.GROUP_HEADS, cfg.MODEL.ROI_HEADS, cfg.MODEL.ROI_BOX_HEAD
        self.levels = {name: input_shape[name].stride for name in stock.IN_FEATURES}
        channels = input_shape[stock.IN_FEATURES[0]].channels
        self.class_count, self.side = stock.NUM_CLASSES, box_head.POOLER_RESOLUTION
        self.detach, self.by_instance = heads.DETACH, heads.INSTANCE_ASSIGNMENT
        self.sampling = heads.SAMPLE_ROIS and (stock.BATCH_SIZE_PER_IMAGE, stock.POSITIVE_FRACTION)
        self.ious, self.stage_weights = cfg.MODEL.ROI_BOX_CASCADE_HEAD.IOUS, heads.STAGE_WEIGHTS
        self.beta, self.threshold = box_head.SMOOTH_L1_BETA, stock.NMS_THRESH_TEST
        self.projection = nn.Sequential()  # the levels share it
        for _ in range(heads.PROJECTIONS):
            self.projection.extend([nn.Conv2d(channels, channels, 3, padding=1), nn.ReLU(True)])
        self.stages = nn.ModuleList(
            Stage(channels * self.side**2, box_head.FC_DIM, self.class_count, weights)
            for weights in cfg.MODEL.ROI_BOX_CASCADE_HEAD.BBOX_REG_WEIGHTS
        )
        self.group_features = GroupFeatures(cfg, channels, len(self.stages))
        self.to(memory_format=torch.channels_last)

    def forward(
        self, features: Features, batch: ClickBatch, groups: ProposalGroups
    ) -> tuple[Tensor, Tensor]:
        """Apply NMS to the refined groups, and return each group's best box and its score."""
        boxes, scores = torch.zeros_like(batch.boxes), torch.zeros_like(batch.boxes[..., 0])
        if not len(rows := batch.is_query.nonzero()):
            return boxes, scores
        cells, (images, clicks) = self._project_levels(features), rows.T
        chunks = rows.split(CPU_CHUNK_SIZE if rows.is_cpu else GPU_CHUNK_SIZE)
        parts = [self._refine_groups(batch, cells, groups.boxes, *chunk.T) for chunk in chunks]
        candidates, candidate_scores = map(torch.cat, zip(*parts, strict=True))
        labels = images * self.class_count + batch.classes[images, clicks]
        best = select_best_in_groups(candidates, candidate_scores, labels, self.threshold, 1)
        boxes[images, clicks], scores[images, clicks] = (column[:, 0] for column in best)
        return boxes, scores

    def compute_losses(
        self, features: Features, batch: ClickBatch, groups: ProposalGroups
    ) -> dict[str, Tensor]:
        names = [(f"loss_cls_stage{i}", f"loss_box_stage{i}") for i in range(len(self.stages))]
        images, columns = batch.is_query.gather(1, groups.click_indices).nonzero().T
        if not len(images):  # every process must give every parameter a gradient
            zero = 0 * torch.stack([parameter.sum() for parameter in self.parameters()]).sum()
            return {name: zero for pair in names for name in pair}
        cells, clicks = self._project_levels(features), groups.click_indices[images, columns]
        boxes, losses = clip_boxes(groups.boxes, batch.sizes[:, None, None]), dict[str, Tensor]()
        for index, stage in enumerate(self.stages):
            assert isinstance(stage, Stage)
            current = boxes[images, columns]
            logits, deltas, refined = self._run_stage(index, batch, cells, images, clicks, current)
            assigned = self.assign_targets(batch, groups._replace(boxes=boxes), self.ious[index])
            labels, targets = (column[images, columns] for column in assigned)
            is_positive = (labels >= 0) & (labels < self.class_count)
            count = (labels >= 0 if self.sampling else is_positive).sum().clamp(min=1)
            expected = stage.coder.get_deltas(current[is_positive], targets[is_positive])
            logits, labels = logits.flatten(0, 1), labels.flatten()
            sums = (
                F.cross_entropy(logits, labels, ignore_index=-1, reduction="sum"),
                F.smooth_l1_loss(deltas[is_positive], expected, beta=self.beta, reduction="sum"),
            )
            for name, total in zip(names[index], sums, strict=True):
                losses[name] = self.stage_weights[index] * total / count
            boxes = boxes.index_put((images, columns), refined)
        return losses

    def assign_targets(
        self, batch: ClickBatch, groups: ProposalGroups, threshold: float
    ) -> tuple[Tensor, Tensor]:
        """Return (B, Q, G) classes, with K for background and -1 to ignore, and target boxes."""
        matches = groups.click_indices.repeat_interleave(groups.boxes.shape[2], 1)
        boxes, is_valid = groups.boxes.flatten(1, 2), batch.is_query.gather(1, matches)
        if not self.by_instance:
            ious = compute_iou(boxes[:, :, None], batch.boxes[:, None])
            matches = (ious + batch.is_query[:, None]).argmax(2)  # never padding
        targets = gather_rows(batch.boxes, matches)
        is_positive = compute_iou(boxes, targets) > threshold
        labels = batch.classes.gather(1, matches).where(is_positive, self.class_count)
        if self.sampling:
            sampled = sample_labels(is_valid & is_positive, is_valid & ~is_positive, *self.sampling)
            is_valid = sampled[0] | sampled[1]
        labels = labels.where(is_valid, -1)
        return labels.view(groups.boxes.shape[:3]), targets.view_as(groups.boxes)

    def _project_levels(self, features: Features) -> Cells:
        maps = [features[name].detach() if self.detach else features[name] for name in self.levels]
        return Cells(list(map(self.projection, maps)), list(self.levels.values()))

    def _refine_groups(
        self, batch: ClickBatch, cells: Cells, proposals: Tensor, images: Tensor, clicks: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the last stage's boxes, and the stages' mean score for each click's class."""
        boxes = clip_boxes(proposals[images, clicks], batch.sizes[images, None])
        classes, scores = batch.classes[images, clicks, None, None], []
        for index in range(len(self.stages)):
            logits, _, boxes = self._run_stage(index, batch, cells, images, clicks, boxes)
            scores.append(logits.softmax(2).take_along_dim(classes, 2))
        return boxes, torch.cat(scores, 2).mean(2)

    def _run_stage(
        self,
        index: int,
        batch: ClickBatch,
        cells: Cells,
        images: Tensor,
        clicks: Tensor,
        boxes: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For the (N, G, 4) `boxes` of (N,) clicks, return logits, deltas and refined boxes."""
        stage, shape, scales = self.stages[index], boxes.shape[:2], batch.scales[images]
        assert isinstance(stage, Stage)
        rois = (boxes * scales.tile(2)[:, None]).flatten(0, 1)
        levels = (compute_areas(rois).sqrt() / FINEST_SIDE + 1e-6).log2()
        levels = levels.clamp(0, len(self.levels) - 1).long()
        roi_images = images.repeat_interleave(shape[1])
        pooled, centers = cells.align_rois(rois, roi_images, levels, self.side)
        points = (batch.points[images, clicks] * scales).repeat_interleave(shape[1], 0)
        offsets = compute_relative_coordinates(centers, points, cells.stride_table[levels, None])
        pooled, offsets = pooled.unflatten(0, shape), offsets.unflatten(0, shape)
        features = self.group_features(pooled, offsets, batch.classes[images, clicks], index)
        logits, deltas = stage(features.reshape(len(rois), -1))
        refined = stage.coder.apply_deltas(deltas.detach(), boxes.flatten(0, 1)).view_as(boxes)
        refined = clip_boxes(refined, batch.sizes[images, None])
        return logits.unflatten(0, shape), deltas.unflatten(0, shape), refined
