"""Necks: what turns a backbone's features into those that the heads read."""

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.utils.registry import Registry
from torch import Tensor, nn

NECK_REGISTRY = Registry("NECK")
NECK_REGISTRY.__doc__ = """
Called with `(cfg, input_shape)`. A neck maps a dict of (B, C, H, W) features to another, and has
`output_shape()`.
"""


@NECK_REGISTRY.register()
class ProjectionNeck(nn.Module):
    """One narrow map, "projected": the sum of each level, layer-normed and projected.

    With several NECK.MAPS, each has its own weights, and the output is (MAPS * B, C, H, W).
    """

    def __init__(self, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> None:
        super().__init__()
        self.channels, self.dropout = cfg.MODEL.NECK.CHANNELS, cfg.MODEL.NECK.DROPOUT
        self.map_count = cfg.MODEL.NECK.MAPS or 1
        width = self.map_count * self.channels
        self.projections = nn.ModuleDict(
            {name: nn.Linear(shape.channels, width) for name, shape in input_shape.items()}
        )
        self.finest = min(input_shape, key=lambda name: input_shape[name].stride)
        self.stride = input_shape[self.finest].stride

    def output_shape(self) -> dict[str, ShapeSpec]:
        return {"projected": ShapeSpec(channels=self.channels, stride=self.stride)}

    def forward(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        size = features[self.finest].shape[-2:]
        maps = []
        for name, projection in self.projections.items():
            assert isinstance(projection, nn.Linear)
            level = features[name].permute(0, 2, 3, 1)  # (B, H, W, C)
            if not torch.is_autocast_enabled(level.device.type):
                level = level.float()
            cells, weight = F.layer_norm(level, level.shape[-1:]).flatten(1, 2), projection.weight
            if self.training:
                # Dropping whole channels is dropping columns of the weights, which is far cheaper.
                columns = weight.new_ones(len(level), self.map_count, 1, level.shape[-1])
                kept = F.dropout(columns, self.dropout)
                weights = (weight.unflatten(0, (self.map_count, -1)) * kept).flatten(1, 2)
                cells = torch.baddbmm(projection.bias, cells, weights.mT)
            else:
                cells = projection(cells)
            level = cells.unflatten(1, level.shape[1:3]).permute(0, 3, 1, 2)
            if level.shape[-2:] != size:
                level = F.interpolate(level, size, mode="bilinear")
            maps.append(level)
        total = sum(maps[1:], maps[0]) / len(maps) ** 0.5
        return {"projected": total.unflatten(1, (self.map_count, -1)).transpose(0, 1).flatten(0, 1)}
