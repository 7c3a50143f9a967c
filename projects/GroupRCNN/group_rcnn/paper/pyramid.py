"""detectron2's feature pyramid, on a timm backbone."""

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import FPN, Backbone
from detectron2.modeling.backbone.fpn import LastLevelP6P7
from torch import Tensor

from fewbox_common.modeling.necks import NECK_REGISTRY


class _Passthrough(Backbone):
    """Replaces a backbone that has already run."""

    def __init__(self, shapes: dict[str, ShapeSpec]) -> None:
        super().__init__()
        self.shapes = shapes

    def output_shape(self) -> dict[str, ShapeSpec]:
        return self.shapes

    def forward(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        # A frozen backbone's features come in bf16, whatever the precision.
        return {
            name: level if torch.is_autocast_enabled(level.device.type) else level.float()
            for name, level in features.items()
        }


@NECK_REGISTRY.register()
class PyramidNeck(FPN):
    """RetinaNet's pyramid, P3 to P7."""

    def __init__(self, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> None:
        channels, names = cfg.MODEL.NECK.CHANNELS, list(input_shape)
        top = LastLevelP6P7(input_shape[names[-1]].channels, channels, names[-1])
        super().__init__(_Passthrough(input_shape), names, channels, top_block=top)
        self.to(memory_format=torch.channels_last)
