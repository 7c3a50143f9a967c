"""Layers whose weights are prepared once for inference, and not again for every image."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class PreparedLayer(nn.Module):
    """`get_weights` caches `prepare_weights` in the autocast type, until the mode is set."""

    cached: tuple[Any, list[Tensor]] | None = None

    def prepare_weights(self) -> list[Tensor]:
        raise NotImplementedError

    def get_weights(self) -> list[Tensor]:
        weight = next(self.parameters())
        if self.training or torch.is_grad_enabled():
            return self.prepare_weights()
        device_type = weight.device.type
        dtype = (
            torch.get_autocast_dtype(device_type)
            if torch.is_autocast_enabled(device_type)
            else weight.dtype
        )
        key = (dtype, weight.data_ptr(), weight._version)  # these change when weights are loaded
        if self.cached is None or self.cached[0] != key:
            self.cached = key, [tensor.detach().to(dtype) for tensor in self.prepare_weights()]
        return self.cached[1]

    def train(self, mode: bool = True) -> Any:
        self.cached = None
        return super().train(mode)


class LargeLinear(PreparedLayer, nn.Linear):
    """A linear layer on (N, C) inputs, large enough for the casting of its weights to matter."""

    def prepare_weights(self) -> list[Tensor]:
        return [self.weight, self.bias]

    def forward(self, inputs: Tensor) -> Tensor:
        return apply_linear(inputs, *self.get_weights())


def apply_linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`F.linear` of (N, C) inputs.

    In fp32 on a CPU, PyTorch gives products to MKL and convolutions to oneDNN, which on AMD's
    processors is twice as fast.
    """
    if inputs.device.type != "cpu" or torch.is_autocast_enabled("cpu") or not len(inputs):
        return F.linear(inputs, weight, bias)
    column = inputs[None, :, None].permute(0, 3, 1, 2)
    return F.conv2d(column, weight[:, None, None].permute(0, 3, 1, 2), bias)[0, :, :, 0].T


class _FoldedConv(PreparedLayer, nn.Conv2d):
    norm: tuple[Any]  # in a tuple, so that its weights are saved once, under their own name

    def prepare_weights(self) -> list[Tensor]:
        (norm,) = self.norm
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        return [self.weight * scale[:, None, None, None], norm.bias - norm.running_mean * scale]

    def forward(self, inputs: Tensor) -> Tensor:
        return self._conv_forward(inputs, *self.get_weights())


class _FoldedNorm(nn.BatchNorm2d):
    def forward(self, inputs: Tensor) -> Tensor:
        return inputs


def fold_batch_norms(resnet: nn.Module) -> None:
    """Let each convolution of a timm ResNet do the work of the frozen batch norm after it."""
    for block in list(resnet.modules()):
        layers: dict[str, Any] = dict(block.named_children())
        for conv_name, norm_name in (("conv1", "bn1"), ("conv2", "bn2"), ("conv3", "bn3"), "01"):
            conv, norm = layers.get(conv_name), layers.get(norm_name)
            if type(conv) is nn.Conv2d and conv.bias is None and type(norm) is nn.BatchNorm2d:
                conv.__class__, norm.__class__ = _FoldedConv, _FoldedNorm
                vars(conv)["norm"] = (norm,)
