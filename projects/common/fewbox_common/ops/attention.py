"""Attention in bf16 on a CPU without AMX, where PyTorch's fused kernel is slow."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

MIN_TOKENS = 256  # fewer, as in windowed attention, are faster all at once
MAX_WEIGHT = 2.0**100  # leaves room to multiply by the values, below bf16's 2 ** 128


class PerHeadAttention(TorchFunctionMode):
    """Inside it, any network's unmasked attention runs one head at a time.

    One head's weights fit the processor's cache, and those of all heads do not.
    """

    def __torch_function__(
        self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is F.scaled_dot_product_attention and len(args) == 3:
            is_plain = not any(torch.is_tensor(value) or value for value in kwargs.values())
            if is_plain:
                return _compute_attention(*args)
        return function(*args, **kwargs)


def _compute_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Of (..., N, C)."""
    # Centring the keys changes no weight, and bf16 holds the smaller logits more exactly.
    keys, scale = keys - keys.mean(-2, keepdim=True), queries.shape[-1] ** -0.5
    if queries.shape[-2] < MIN_TOKENS:
        return (scale * queries @ keys.mT).softmax(-1) @ values
    parts = (queries * (scale / math.log(2)), keys, values)
    heads = zip(*(part.flatten(0, -3) for part in parts), strict=True)
    return torch.stack([_compute_head(*head) for head in heads]).unflatten(0, queries.shape[:-2])


def _compute_head(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """A softmax in base 2, without its passes for each row's maximum and for dividing.

    A row's logits average 0, so its weights cannot all vanish. Only a very sharp head overflows.
    """
    weights = (queries @ keys.T).exp2_()
    totals = weights.sum(1, keepdim=True)
    if totals.max() < MAX_WEIGHT:
        return weights @ values / totals
    return (queries @ keys.T * math.log(2)).softmax(1) @ values
