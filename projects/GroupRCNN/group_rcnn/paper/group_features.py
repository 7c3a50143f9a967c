"""Instance-aware representation learning (section 3.3).

N: groups. G: proposals in each. S: bins along a proposal's side. C: channels.
"""

import math

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from torch import Tensor, nn

from fewbox_common.errors import UserError
from fewbox_common.ops.prepared import LargeLinear
from fewbox_common.ops.sampling import apply_dynamic_kernels

NORM_GROUPS = 32


def create_group_norm(channels: int) -> nn.GroupNorm:
    """Narrow layers get fewer groups, so that each holds two channels or more."""
    return nn.GroupNorm(math.gcd(NORM_GROUPS, max(1, channels // 2)), channels)


class DynamicKernels(nn.Module):
    """Convolves each group with a kernel generated from its class and mean feature (Eq. 1)."""

    def __init__(self, cfg: CfgNode, channels: int, stages: int) -> None:
        super().__init__()
        heads, classes = cfg.MODEL.GROUP_HEADS, cfg.MODEL.ROI_HEADS.NUM_CLASSES
        if not (heads.CLASS_EMBEDDING or heads.ROI_FEATURES):
            raise UserError(
                "Dynamic kernels need CLASS_EMBEDDING or ROI_FEATURES. "
                "To go without them, set MODEL.GROUP_HEADS.CONVOLUTION to none."
            )
        self.size, self.reads_features = heads.KERNEL_SIZE, heads.ROI_FEATURES
        self.class_embedding = nn.Embedding(classes, channels) if heads.CLASS_EMBEDDING else None
        self.summary = nn.Linear((heads.CLASS_EMBEDDING + heads.ROI_FEATURES) * channels, channels)
        self.generators = nn.ModuleList(
            LargeLinear(channels, (channels * self.size) ** 2) for _ in range(stages)
        )

    def forward(self, features: Tensor, classes: Tensor, stage: int) -> Tensor:
        inputs = [self.class_embedding(classes)] if self.class_embedding else []
        if self.reads_features:
            inputs.append(features.flatten(1, 3).mean(1))
        kernels = self.generators[stage](self.summary(torch.cat(inputs, 1)))
        kernels = kernels.reshape(len(classes), -1, features.shape[-1])
        return apply_dynamic_kernels(features, kernels, self.size)


class PlainKernels(nn.Module):
    """The ablation: in each stage, one kernel for all groups."""

    def __init__(self, cfg: CfgNode, channels: int, stages: int) -> None:
        super().__init__()
        size = cfg.MODEL.GROUP_HEADS.KERNEL_SIZE
        self.convs = nn.ModuleList(
            nn.Conv2d(channels, channels, size, padding="same") for _ in range(stages)
        )

    def forward(self, features: Tensor, classes: Tensor, stage: int) -> Tensor:
        return _apply_to_maps(self.convs[stage], features)


KERNELS = {"dynamic": DynamicKernels, "plain": PlainKernels, "none": None}


class GroupFeatures(nn.Module):
    """Makes (N, G, S, S, C) RoI features distinguish their click's object from its neighbours."""

    def __init__(self, cfg: CfgNode, channels: int, stages: int) -> None:
        super().__init__()
        heads = cfg.MODEL.GROUP_HEADS
        if heads.CONVOLUTION not in KERNELS or heads.KERNEL_SIZE % 2 == 0:
            raise UserError(
                f"In MODEL.GROUP_HEADS, CONVOLUTION is one of {', '.join(KERNELS)}, "
                "and KERNEL_SIZE is odd."
            )
        self.fusion = self.kernels = None
        if heads.RELATIVE_COORDINATES:
            self.fusion = nn.Conv2d(channels + 2, channels, 3, padding=1)
        if kernels := KERNELS[heads.CONVOLUTION]:
            self.kernels = kernels(cfg, channels, stages)
            self.norm = create_group_norm(channels)

    def forward(self, features: Tensor, offsets: Tensor, classes: Tensor, stage: int) -> Tensor:
        """`offsets` are the bins' (N, G, S, S, 2) coordinates, relative to the click."""
        if self.fusion:
            joined = torch.cat([features, offsets.to(features.dtype)], -1)
            features = _apply_to_maps(self.fusion, joined)
        if self.kernels:
            mixed = self.kernels(features, classes, stage)
            # On a CPU, group norm takes six times as long in bf16 as in fp32.
            features = F.relu(_apply_to_maps(self.norm, mixed.float()).to(mixed.dtype))
        return features


def _apply_to_maps(layer: nn.Module, features: Tensor) -> Tensor:
    """Apply a layer that takes (R, C, S, S), with the channels staying last in memory."""
    maps = layer(features.flatten(0, 1).permute(0, 3, 1, 2))
    return maps.permute(0, 2, 3, 1).unflatten(0, features.shape[:2])
