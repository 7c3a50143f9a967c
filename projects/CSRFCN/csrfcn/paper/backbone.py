"""R-FCN-3000's backbone and neck: a ResNet with a dilated, deformable res5, beside its res4."""

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY
from torch import Tensor, nn
from torchvision.ops import deform_conv2d

from fewbox_common.errors import UserError
from fewbox_common.modeling.backbone import TimmTrunk
from fewbox_common.modeling.necks import NECK_REGISTRY

DILATION = 2
OFFSET_GROUPS = 4


class DeformableConv(nn.Module):
    """Starts as `conv`, dilated and with stride 1. detectron2's own has no backward on a CPU."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.weight = conv.weight
        self.offsets = nn.Conv2d(conv.in_channels, OFFSET_GROUPS * 2 * 9, 3, 1, DILATION, DILATION)
        self.offsets.to(conv.weight.dtype).requires_grad_(conv.weight.requires_grad)
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        inputs = (features.float(), self.offsets(features).float(), self.weight.float())
        with torch.autocast(features.device.type, enabled=False):
            return deform_conv2d(*inputs, padding=DILATION, dilation=DILATION).to(features.dtype)


@BACKBONE_REGISTRY.register()
class DeformableResNetTrunk(TimmTrunk):
    """A timm ResNet whose res5 ("level4") has the stride of its res4 ("level3")."""

    def __init__(self, cfg: CfgNode, input_shape: ShapeSpec | None = None) -> None:
        super().__init__(cfg, input_shape)
        if not hasattr(self.network, "layer4") or "level4" not in self._out_features:
            raise UserError(
                "DeformableResNetTrunk needs a ResNet as MODEL.TRUNK.NAME, and 4 among "
                "MODEL.TRUNK.OUT_INDICES. Otherwise set MODEL.BACKBONE.NAME to TimmTrunk."
            )
        for module in self.network.layer4.modules():
            if isinstance(module, nn.Conv2d):
                module.stride = (1, 1)
            elif isinstance(module, nn.AvgPool2d):  # in the shortcut of a ResNet-D
                module.kernel_size = module.stride = 1
        for block in self.network.layer4:
            block.conv2 = DeformableConv(block.conv2)
        self._out_feature_strides["level4"] //= 2


@NECK_REGISTRY.register()
class ConcatNeck(nn.Module):
    """The backbone's levels, which have one stride, and all of them together as "concat"."""

    def __init__(self, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> None:
        super().__init__()
        self.levels = input_shape
        if len({shape.stride for shape in input_shape.values()}) > 1:
            raise UserError("ConcatNeck needs MODEL.TRUNK.OUT_INDICES that have one stride.")

    def output_shape(self) -> dict[str, ShapeSpec]:
        shapes = list(self.levels.values())
        channels = sum(shape.channels for shape in shapes)
        return {**self.levels, "concat": ShapeSpec(channels=channels, stride=shapes[0].stride)}

    def forward(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        levels = {name: level.float() for name, level in features.items()}  # the cache holds bf16
        return {**levels, "concat": torch.cat(list(levels.values()), 1)}
