"""One image as a mapper gives it, and a batch of them as a model takes it.

B: images. Sizes are (width, height). Tensors are padded at the right and at the bottom.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fewbox_common.tiling.views import Region

type Features = dict[str, Tensor]  # by level: (B, C, H, W)


@dataclass
class ImageInput:
    pixels: np.ndarray  # (H, W, 3) uint8 RGB
    region: Region  # the part of the image file that `pixels` show
    backbone_size: tuple[float, float] | None = None  # to resize to; None pads instead
    cache_key: str = ""  # identifies the content, so that its features can be cached
    # (R, 4) fractions of the size. Outside these, a frozen ViT on a CPU prunes its tokens.
    exact_regions: np.ndarray | None = None

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    def map_to_file(self, coordinates: np.ndarray, size: Sequence[float]) -> np.ndarray:
        """Map (N, 2) points or (N, 4) boxes from a frame of `size` to the image file's."""
        origin, end = np.reshape(self.region, (2, 2))
        return (coordinates.reshape(-1, 2) * (end - origin) / size + origin).reshape(
            coordinates.shape
        )


class ImageBatch(NamedTuple):
    """It has `images`, or features of them that a cache supplied."""

    sizes: Tensor  # (B, 2) without padding, in backbone pixels
    images: Tensor | None = None  # (B, 3, H, W) RGB in 0..255
    backbone_features: Features | None = None
    neck_features: Features | None = None


def pad_and_stack(parts: Sequence[np.ndarray | Tensor], fill: float = 0) -> Tensor:
    """Stack arrays whose shapes differ, padding the end of each axis with `fill`."""
    tensors = list(map(torch.as_tensor, parts))
    if len(shapes := {tensor.shape for tensor in tensors}) == 1:
        return torch.stack(tensors) if len(tensors) > 1 else tensors[0][None]
    stacked = tensors[0].new_full((len(tensors), *map(max, *shapes, strict=True)), fill)
    for row, tensor in zip(stacked, tensors, strict=True):
        row[tuple(map(slice, tensor.shape))] = tensor
    return stacked


def collate_column(
    parts: Sequence[np.ndarray], dtype: torch.dtype, device: torch.device, fill: float = 0
) -> Tensor:
    """Return (B, N, ...) from one (n, ...) array per image. N is at least 1, for reductions."""
    placeholder = np.full((1, *(parts[0].shape[1:] if parts else ())), fill)
    rows = [torch.as_tensor(part, dtype=dtype) for part in (*parts, placeholder)]
    return pad_and_stack(rows, fill)[:-1].to(device, non_blocking=True)
