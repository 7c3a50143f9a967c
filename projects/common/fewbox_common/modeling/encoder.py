"""Backbone and neck: the first half of every model."""

from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import build_backbone
from torch import nn

import fewbox_common.modeling.backbone  # noqa: F401 (registers TimmTrunk)
from fewbox_common.data.batch import Features, ImageBatch
from fewbox_common.modeling.necks import NECK_REGISTRY


class Encoder(nn.Module):
    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.backbone = build_backbone(cfg)
        self.neck = NECK_REGISTRY.get(cfg.MODEL.NECK.NAME)(cfg, self.backbone.output_shape())

    def output_shape(self) -> dict[str, ShapeSpec]:
        return self.neck.output_shape()

    def forward(self, batch: ImageBatch) -> Features:
        return batch.neck_features or self.neck(
            batch.backbone_features or self.backbone(batch.images)
        )
