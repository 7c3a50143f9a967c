"""The lite proposal generator: boxes of the class's typical sizes, centered on the click."""

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import PROPOSAL_GENERATOR_REGISTRY
from torch import Tensor, nn

from fewbox_common.data.batch import Features
from fewbox_common.geometry import compute_sizes
from fewbox_common.ops.boxes import gather_rows
from group_rcnn.data.batch import ClickBatch, ProposalGroups

INITIAL_SIDE = 64.0  # backbone pixels
PARAMETER_SCALE = 20.0  # makes the sizes converge early in training
SIZE_JITTER = 0.2


@PROPOSAL_GENERATOR_REGISTRY.register()
class SizeProposals(nn.Module):
    """Each click's group holds evenly spaced quantiles of its class's widths and heights.

    In training an image gets a fixed number of groups of one proposal, for random queries: many
    clicks with one proposal each train better than a few with a whole group.
    """

    quantiles: Tensor

    def __init__(self, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> None:
        super().__init__()
        self.group_size = cfg.MODEL.SIZE_PROPOSALS.GROUP_SIZE
        self.train_per_image = cfg.MODEL.SIZE_PROPOSALS.TRAIN_PER_IMAGE
        self.shared = nn.Parameter(torch.zeros(self.group_size, 2))
        self.by_class = nn.Parameter(torch.zeros(cfg.MODEL.ROI_HEADS.NUM_CLASSES, 1, 2))
        quantiles = (torch.arange(self.group_size)[:, None] + 0.5) / self.group_size
        self.register_buffer("quantiles", quantiles, persistent=False)

    def forward(
        self, features: Features, batch: ClickBatch
    ) -> tuple[ProposalGroups, dict[str, Tensor]]:
        indices = self._draw_clicks(batch.is_query) if self.training else batch.query_indices
        by_class = PARAMETER_SCALE * (self.shared + self.by_class / 2)
        log_sizes = by_class[batch.classes.gather(1, indices)]  # (B, K, G, 2)
        units = INITIAL_SIDE / batch.scales[:, None, None]
        sizes, losses = units * log_sizes.detach().exp(), {}
        if self.training:
            members = torch.randint_like(indices, self.group_size)[..., None, None]
            sizes = sizes.take_along_dim(members, 2)
            sizes = sizes * (SIZE_JITTER * torch.randn_like(sizes)).exp()
            targets = compute_sizes(gather_rows(batch.boxes, indices)).clamp(min=1)[:, :, None]
            errors = (targets / units).log() - log_sizes
            is_valid = batch.is_query.gather(1, indices)
            pinball = (self.quantiles * errors).maximum((self.quantiles - 1) * errors).mean((2, 3))
            losses["loss_sizes"] = (
                (pinball * is_valid).sum() / is_valid.sum().clamp(min=1) / PARAMETER_SCALE
            )
        points = gather_rows(batch.points, indices)[:, :, None]
        return ProposalGroups(
            torch.cat([points - sizes / 2, points + sizes / 2], 3), indices
        ), losses

    def _draw_clicks(self, is_query: Tensor) -> Tensor:
        """Return (B, K) click indices, which cycle through each image's shuffled queries."""
        order = (torch.rand(is_query.shape, device=is_query.device) - 2.0 * is_query).argsort(1)
        turns = torch.arange(self.train_per_image, device=is_query.device)
        return order.gather(1, turns % is_query.sum(1, keepdim=True).clamp(min=1))
