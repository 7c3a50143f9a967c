"""CS-RPN: an RPN that trains on boxed images alone, and also proposes in tagged ones."""

import warnings

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import PROPOSAL_GENERATOR_REGISTRY
from detectron2.modeling.proposal_generator import RPN
from detectron2.structures import Boxes
from torch import Tensor

from csrfcn.data.batch import DetectionBatch, Targets
from fewbox_common.data.batch import Features
from fewbox_common.ops.boxes import Proposals, select_proposals

# Raised by the anchor generator of detectron2 0.6, which is right all the same.
warnings.filterwarnings("ignore", "torch.meshgrid: in an upcoming release")


@PROPOSAL_GENERATOR_REGISTRY.register()
class CSRPN(RPN):
    def __init__(self, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> None:
        super().__init__(**RPN.from_config(cfg, input_shape))

    def forward(
        self, features: Features, batch: DetectionBatch
    ) -> tuple[Proposals, dict[str, Tensor]]:
        levels, sizes = [features[name] for name in self.in_features], batch.images.sizes
        anchors = Boxes.cat(self.anchor_generator(levels)).tensor.repeat(len(sizes), 1)
        logits, deltas = (
            torch.cat([level.float().permute(0, 2, 3, 1).flatten(1) for level in part], 1)
            for part in self.rpn_head(levels)
        )
        deltas = deltas.unflatten(1, (-1, 4))
        boxes = self.box2box_transform.apply_deltas(deltas.detach().flatten(0, 1), anchors)
        candidates = Proposals(boxes.view_as(deltas), logits)
        is_train = batch.targets is not None
        counts = self.pre_nms_topk[is_train], self.post_nms_topk[is_train]
        proposals = select_proposals(candidates, sizes, counts, self.nms_thresh, not is_train)
        if not batch.targets:
            return proposals, {}
        boxed = (x[: len(batch.targets.boxes)] for x in (anchors.view_as(deltas), logits, deltas))
        return proposals, {"loss_rpn": self._compute_loss(batch.targets, *boxed)}

    def _compute_loss(
        self, targets: Targets, anchors: Tensor, logits: Tensor, deltas: Tensor
    ) -> Tensor:
        sampling = self.anchor_matcher, self.batch_size_per_image, self.positive_fraction
        candidates = Proposals(anchors, torch.zeros_like(logits))
        is_sampled, matches = targets.sample_candidates(candidates, *sampling)
        labels, coder, weights = (matches >= 0).float(), self.box2box_transform, self.loss_weight
        entropy = F.binary_cross_entropy_with_logits(logits, labels, is_sampled, reduction="sum")
        regression = targets.compute_box_loss(coder, anchors, deltas, matches, self.smooth_l1_beta)
        total = weights["loss_rpn_cls"] * entropy + weights["loss_rpn_loc"] * regression
        return total / is_sampled.sum().clamp(min=1)
