"""One stage of the lite cascade: it encodes the RoI around a click's box, and regresses the edges.

R: boxes. G: samples along a side of an RoI.
"""

from functools import partial

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from torch import Tensor, nn

from fewbox_common.modeling.backbone import Normalize, create_timm_features
from fewbox_common.modeling.edges import TYPICAL_ROI_SIDE, EdgeRegressor, Refinement, RoIs
from fewbox_common.ops.sampling import apply_dynamic_kernels, compute_relative_coordinates
from group_rcnn.lite.click_context import ClickContext
from group_rcnn.lite.click_evidence import ClickEvidence

LAYOUT_CHANNELS, DYNAMIC_CHANNELS = 10, 8
PIXELS_PER_CELL = 4
SIZE_NOISE = 0.3  # on the log of an RoI's size, since other images may be nearer or further


class PixelEncoder(nn.Module):
    """The first layers of a pretrained network on a crop, for edges finer than the backbone's."""

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        net, width = cfg.MODEL.PIXEL_NET, cfg.MODEL.EDGE_HEADS.WIDTH
        self.grid = net.GRID
        self.network = create_timm_features(
            net.NAME, net.WEIGHTS, cfg.MODEL.PRETRAINED, net.OUT_INDICES
        ).to(memory_format=torch.channels_last)
        self.normalize = Normalize(self.network)
        self.projections = nn.ModuleList(
            nn.Linear(channels, width) for channels in self.network.feature_info.channels()
        )

    def forward(self, context: ClickContext, rois: RoIs) -> Tensor:
        crops = self.normalize(context.crop_pixels(rois, PIXELS_PER_CELL * self.grid))
        if self.training:  # color jitter
            contrast, brightness = torch.randn_like(crops[:, :2, :1, :1]).chunk(2, 1)
            tint = torch.randn_like(crops[..., :1, :1])
            crops = crops * (1 + 0.25 * contrast + 0.05 * tint) + 0.3 * brightness
        levels = self.network(crops.contiguous(memory_format=torch.channels_last))
        cells = []
        for level, projection in zip(levels, self.projections, strict=True):
            projected = projection(level.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
            cells.append(F.interpolate(projected, (self.grid, self.grid)).permute(0, 2, 3, 1))
        return sum(cells[1:], cells[0])


class EdgeStage(EdgeRegressor):
    def __init__(
        self, cfg: CfgNode, channels: int, pixel_encoder: PixelEncoder | None = None
    ) -> None:
        heads = cfg.MODEL.EDGE_HEADS
        super().__init__(
            pixel_encoder.grid if pixel_encoder else heads.GRID, heads.WIDTH, heads.CONTEXT
        )
        self.pixel_encoder, self.evidence = pixel_encoder, ClickEvidence(cfg)
        self.to_kernels = nn.Linear(2 * channels, channels * DYNAMIC_CHANNELS)
        self.from_features = nn.Linear(channels, heads.WIDTH)
        self.from_layout = nn.Linear(LAYOUT_CHANNELS + DYNAMIC_CHANNELS, heads.WIDTH)
        self.from_object = nn.Linear(channels + 4, heads.WIDTH)

    def forward(
        self,
        context: ClickContext,
        embeddings: Tensor,
        boxes: Tensor,
        is_flipped: Tensor,
        targets: Tensor | None = None,
    ) -> Refinement:
        """Refine (R, 4) boxes, whose classes have the `embeddings`."""
        rois = RoIs.from_boxes(context.clip_boxes(boxes), self.context, is_flipped)
        reweight = None if self.training else partial(self.evidence.reweight_edges, context, rois)
        cells = self._encode_rois(context, embeddings, rois)
        return self.regress_edges(cells, rois, context.clip_boxes, targets, reweight)

    def _encode_rois(self, context: ClickContext, embeddings: Tensor, rois: RoIs) -> Tensor:
        positions = rois.map_to_image(self.offsets)
        features = context.sample_features(positions)
        kernels = self.to_kernels(torch.cat([context.click_features, embeddings], 1))
        kernels = kernels.unflatten(1, (-1, DYNAMIC_CHANNELS)) / features.shape[-1] ** 0.5
        similarity = apply_dynamic_kernels(features, kernels)
        to_click = 3 * compute_relative_coordinates(positions, context.points, rois.sizes)
        layout = [to_click, to_click.abs(), *self.encode_layout(positions, context.image_sizes)]
        layout = [*layout, 2 * context.draw_clicks(rois, self.offsets)]
        sizes = rois.sizes.abs() / TYPICAL_ROI_SIDE
        if self.training:
            sizes = sizes * (SIZE_NOISE * torch.randn_like(sizes[:, :1])).exp()
        per_box = torch.cat([embeddings, sizes.log(), (sizes * context.scales).log()], 1)
        per_cell = torch.cat([torch.cat(layout, -1).to(similarity.dtype), similarity], -1)
        cells = self.from_features(features) + self.from_layout(per_cell)
        cells = cells + self.from_object(per_box)[:, None, None]
        return cells + self.pixel_encoder(context, rois) if self.pixel_encoder else cells
