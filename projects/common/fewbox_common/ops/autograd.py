"""Controlling gradients inside a training step."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def disable_gradients(device: torch.device) -> Iterator[None]:
    """`no_grad` inside a step: weights that autocast cached under it would get no gradients."""
    is_enabled = torch.is_autocast_enabled(device.type)
    with torch.no_grad(), torch.autocast(device.type, enabled=is_enabled, cache_enabled=False):
        yield
