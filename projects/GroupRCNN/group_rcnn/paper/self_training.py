"""Training on pseudo-boxes beside ground truth, each with its own weight."""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode
from torch import Tensor, nn

from fewbox_common.data.loader import Source
from fewbox_common.data.samples import Sample
from fewbox_common.errors import UserError
from fewbox_common.geometry import compute_sizes
from fewbox_common.ops.autograd import disable_gradients
from group_rcnn.data.batch import ClickBatch
from group_rcnn.data.clicks import simulate_clicks
from group_rcnn.data.mappers import build_mapper


class PseudoLabelLoss(nn.Module):
    """Takes a boxed batch and a pseudo-boxed one, whose losses it multiplies by `weight`."""

    def __init__(self, model: nn.Module, weight: float) -> None:
        super().__init__()
        self.model, self.weight = model, weight

    def forward(self, batches: Sequence[Any]) -> dict[str, Tensor]:
        losses, pseudo_losses = map(self.model, batches)
        return losses | {f"{name}_pseudo": self.weight * x for name, x in pseudo_losses.items()}


class SelfTraining(PseudoLabelLoss):
    """Appendix C: at each step the model boxes the clicks, then trains on new clicks in them."""

    def __init__(self, model: nn.Module, cfg: CfgNode) -> None:
        super().__init__(model, cfg.SOLVER.SELF_TRAINING_WEIGHT)
        self.distribution = cfg.INPUT.CLICK_DEVIATION, cfg.INPUT.UNIFORM_CLICK_SHARE

    def forward(self, batches: Sequence[ClickBatch]) -> dict[str, Tensor]:
        boxed, clicked = batches
        with disable_gradients(clicked.points.device):
            boxes = self.model.eval()(clicked).boxes
        self.model.train()
        clicks = simulate_clicks(boxes.flatten(0, 1).cpu().numpy(), *self.distribution)
        points, is_query = clicked.points.clone(), clicked.is_query
        new_points = torch.from_numpy(clicks).to(points)[is_query.flatten()]
        points[:, : boxes.shape[1]][is_query] = new_points
        is_query = is_query & (compute_sizes(boxes) > 1).all(-1)
        pseudo_boxed = clicked._replace(points=points, is_query=is_query, boxes=boxes)
        return super().forward([boxed, pseudo_boxed])


def create_clicked_source(cfg: CfgNode, samples: Sequence[Sample]) -> Source:
    clicked = [s for s in samples if (s.objects.has_point | s.objects.is_crowd).all()]
    if not (views := build_mapper(cfg, is_train=False).split_samples(clicked)):
        raise UserError("Self-training needs images that have only clicks among its data.")
    return Source(views, build_mapper(cfg, is_train=True), cfg.SOLVER.IMS_PER_BATCH)
