"""The students: detectron2's own detectors, on the same timm backbone as their teacher."""

import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, FPN, META_ARCH_REGISTRY, Backbone, build_backbone
from detectron2.modeling.backbone.fpn import LastLevelMaxPool, LastLevelP6P7
from detectron2.modeling.meta_arch.fcos import FCOS, FCOSHead
from detectron2.utils import comm
from torch import Tensor, nn

from fewbox_common.modeling.backbone import TimmTrunk
from group_rcnn.paper.group_features import create_group_norm


class _StudentPyramid(FPN):
    def __init__(self, cfg: CfgNode, top: nn.Module) -> None:
        backbone: Backbone = TimmTrunk(cfg)
        backbone.normalize = nn.Identity()  # detectron2's models do it, before they pad a batch
        names = list(backbone.output_shape())
        super().__init__(backbone, names, cfg.MODEL.NECK.CHANNELS, top_block=top)


@BACKBONE_REGISTRY.register()
def build_timm_fpn_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> FPN:
    return _StudentPyramid(cfg, LastLevelMaxPool())


@BACKBONE_REGISTRY.register()
def build_timm_fcos_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> FPN:
    channels = cfg.MODEL.NECK.CHANNELS
    return _StudentPyramid(cfg, LastLevelP6P7(channels, channels, "p5"))


@META_ARCH_REGISTRY.register()
class FCOSStudent(FCOS):
    """detectron2's FCOS, which cannot be built from a YAML config as it stands."""

    def __init__(self, cfg: CfgNode) -> None:
        backbone, class_count = build_backbone(cfg), cfg.MODEL.ROI_HEADS.NUM_CLASSES
        head = FCOSHead(
            input_shape=list(backbone.output_shape().values()),
            conv_dims=[cfg.MODEL.NECK.CHANNELS] * cfg.MODEL.RETINANET.NUM_CONVS,
            num_classes=class_count,
            norm=create_group_norm,  # "GN" fails in some versions of detectron2
        )
        super().__init__(
            backbone=backbone,
            head=head,
            num_classes=class_count,
            max_detections_per_image=cfg.TEST.DETECTIONS_PER_IMAGE,
            pixel_mean=cfg.MODEL.PIXEL_MEAN,
            pixel_std=cfg.MODEL.PIXEL_STD,
        )

    def _transpose_dense_predictions(
        self, predictions: list[list[Tensor]], dims_per_anchor: list[int]
    ) -> list[list[Tensor]]:
        upcast = [[level.float() for level in levels] for levels in predictions]
        return super()._transpose_dense_predictions(upcast, dims_per_anchor)

    def _ema_update(self, name: str, value: float, *unused: float) -> float:
        """The mean over the processes. A running mean would be missing from checkpoints."""
        total = torch.tensor(float(value), device=self.device)
        if comm.get_world_size() > 1:
            torch.distributed.all_reduce(total)
        return total.item() / comm.get_world_size()
