"""Any timm model as a detectron2 backbone."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any

import timm
import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import Tensor, nn

from fewbox_common.config.devices import DTYPES
from fewbox_common.errors import UserError
from fewbox_common.modeling.weights import WEIGHTS_FILE, find_weights_directory, format_offline_hint
from fewbox_common.ops.attention import PerHeadAttention
from fewbox_common.ops.prepared import fold_batch_norms
from fewbox_common.ops.token_pruning import compute_pruned_features


def create_timm_features(
    name: str, weights: str, pretrained: bool, levels: Sequence[int], **options: Any
) -> Any:
    """Create a timm network that returns the feature maps of `levels`."""
    _require_known_model(name)
    hub_name = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None) or f"timm/{name}"
    directory = find_weights_directory(hub_name, weights) if pretrained else None
    if directory:
        file = directory / WEIGHTS_FILE
        if not file.is_file():
            raise UserError(f"{file} is missing. It should hold the weights of {name}.")
        options["pretrained_cfg_overlay"] = {"file": str(file)}
    try:
        return timm.create_model(
            name, pretrained, features_only=True, out_indices=tuple(levels), **options
        )
    except Exception as error:  # the hub's client and timm each raise many kinds
        cause = str(error)[:200]
        if not pretrained or directory:
            raise UserError(f"{name} could not be built: {cause}") from error
        raise UserError(
            f"The weights of {name} could not be downloaded ({cause}).\n"
            + format_offline_hint(hub_name)
        ) from error


def _require_known_model(name: str) -> None:
    # This also keeps out "hf-hub:..." names, with which a stranger's model could make us download.
    if not timm.is_model(name) or ":" in name:
        raise UserError(f"timm has no model called {name!r}.")


class Normalize(nn.Module):
    """From RGB values in 0..255 to what a timm network was trained on."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: Any) -> None:
        super().__init__()
        for name in ("mean", "std"):
            values = torch.tensor(network.pretrained_cfg[name]).view(3, 1, 1)
            self.register_buffer(name, 255 * values, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


@BACKBONE_REGISTRY.register()
class TimmTrunk(Backbone):
    """Takes (B, 3, H, W) RGB in 0..255. Its outputs are named "level<timm's index>"."""

    def __init__(self, cfg: CfgNode, input_shape: ShapeSpec | None = None) -> None:
        super().__init__()
        settings = cfg.MODEL.TRUNK
        skeleton, options = _create_skeleton(settings.NAME)
        strides = [level["reduction"] for level in skeleton.feature_info]
        is_pyramid = len(set(strides)) > 1
        levels = settings.OUT_INDICES or _choose_levels(len(strides), is_pyramid)
        self.network = create_timm_features(
            settings.NAME, settings.WEIGHTS, cfg.MODEL.PRETRAINED, levels, **options
        )
        self.name, self.normalize = settings.NAME, Normalize(skeleton)
        self._out_features = [f"level{level}" for level in levels]
        info = self.network.feature_info
        self._out_feature_channels = dict(zip(self._out_features, info.channels(), strict=True))
        self._out_feature_strides = dict(zip(self._out_features, info.reduction(), strict=True))
        is_fixed = skeleton.pretrained_cfg.get("fixed_input_size") and not options
        self.fixed_size = skeleton.pretrained_cfg["input_size"][1:] if is_fixed else None  # (H, W)
        self.can_prune = type(skeleton) is timm.models.VisionTransformer and bool(options)

        self.is_frozen = settings.TUNED_LEVELS == 0
        self._freeze_levels(skeleton, max(levels) + 1 - settings.TUNED_LEVELS)
        if settings.FOLD_BATCH_NORM and isinstance(skeleton, timm.models.ResNet):
            fold_batch_norms(self.network)
        self.network.to(memory_format=torch.channels_last)
        self.dtype = DTYPES[cfg.MODEL.PRECISION] if self.is_frozen else torch.float32
        self.network.to(self.dtype)
        is_cpu_bf16 = cfg.MODEL.DEVICE == "cpu" and cfg.MODEL.PRECISION == "bf16"
        self.splits_heads = is_cpu_bf16 and not torch.cpu._is_amx_tile_supported()

    def _freeze_levels(self, skeleton: Any, frozen_levels: int) -> None:
        """Freeze batch norm, and all that comes before the end of the last frozen level."""
        for module in self._find_batch_norms():
            module.requires_grad_(False)
        if self.is_frozen:
            self.network.requires_grad_(False)
        elif frozen_levels > 0:
            last = skeleton.feature_info[frozen_levels - 1]["module"]
            # timm renames the layers of a feature network, in one of these ways.
            names = {last, last.replace(".", "_"), f"model.{last}"}
            for name, module in self.network.named_modules():
                if name in names:
                    module.requires_grad_(False)
                    break
                for parameter in module.parameters(recurse=False):
                    parameter.requires_grad_(False)

    def _find_batch_norms(self) -> list[nn.Module]:
        return [module for module in self.network.modules() if isinstance(module, nn.BatchNorm2d)]

    @property
    def size_divisibility(self) -> int:
        return max(self._out_feature_strides.values())

    def train(self, mode: bool = True) -> TimmTrunk:
        super().train(mode and not self.is_frozen)
        for module in self._find_batch_norms():
            module.eval()
        return self

    def forward(self, images: Tensor, exact_regions: Tensor | None = None) -> dict[str, Tensor]:
        """Outside one image's (R, 4) `exact_regions`, in fractions, tokens may be pruned."""
        inputs = self.normalize(images).to(self.dtype, memory_format=torch.channels_last)
        is_split = self.splits_heads and not torch.compiler.is_exporting()
        with PerHeadAttention() if is_split else nullcontext():
            if exact_regions is None or not self.can_prune:
                maps = self.network(inputs)
            else:
                vit, levels = self.network.model, self.network.out_indices
                maps = compute_pruned_features(vit, inputs, exact_regions, levels)
        if getattr(self.network, "output_fmt", None) == "NHWC":
            maps = [level.permute(0, 3, 1, 2) for level in maps]
        return dict(zip(self._out_features, maps, strict=True))


def _create_skeleton(name: str) -> tuple[Any, dict[str, Any]]:
    """Return the model without weights, and the options that let it take any input size."""
    _require_known_model(name)
    options: dict[str, Any] = {"dynamic_img_size": True}
    with torch.device("meta"):
        # Only transformers of one resolution take the option. Others refuse or ignore it.
        with suppress(TypeError):
            skeleton = timm.create_model(name, **options)
            if getattr(skeleton, "dynamic_img_size", False):
                return skeleton, options
        return timm.create_model(name), {}


def _choose_levels(count: int, is_pyramid: bool) -> list[int]:
    if is_pyramid:
        return list(range(count))[-3:]
    return sorted({max(0, round(count * depth) - 1) for depth in (1 / 4, 2 / 3, 1)})
