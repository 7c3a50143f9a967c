"""Running a vision transformer on every patch of some regions, and on few of the others.

R: regions. H, W: the grid of patches.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

BLOCK_SIDE = 3  # outside the regions, one patch represents a square this many patches wide


def compute_pruned_features(
    vit: Any, image: Tensor, regions: Tensor, levels: Sequence[int]
) -> list[Tensor]:
    """Return a timm ViT's (1, C, H, W) maps. The (R, 4) `regions` are fractions of the image."""
    patches = vit.patch_embed(image)  # (1, H, W, C)
    is_needed = mark_needed_patches(regions, *patches.shape[1:3])
    kept, source = _assign_representatives(is_needed).unique(return_inverse=True)
    tokens, prefix = vit.norm_pre(vit._pos_embed(patches)), vit.num_prefix_tokens
    tokens = torch.cat([tokens[:, :prefix], tokens[:, prefix + kept]], 1)
    maps = {}
    for level, block in enumerate(vit.blocks[: max(levels) + 1]):
        tokens = block(tokens)
        maps[level] = tokens[:, prefix:]
    return [maps[level][:, source].permute(0, 3, 1, 2) for level in levels]


def mark_needed_patches(regions: Tensor, height: int, width: int) -> Tensor:
    """Return (H, W): whether a bilinear sample in any region reads the patch."""

    def mark_axis(ends: Tensor, count: int) -> Tensor:
        centers = torch.arange(count) + 0.5
        return ((centers > count * ends[:, :1] - 1) & (centers < count * ends[:, 1:] + 1)).float()

    return mark_axis(regions[:, 1::2], height).T @ mark_axis(regions[:, ::2], width) > 0


def _assign_representatives(is_needed: Tensor) -> Tensor:
    """Return (H, W): each patch's own index if it is needed, or else that of its block's center."""
    indices = torch.arange(is_needed.numel()).view_as(is_needed)
    rows, columns = (
        (torch.arange(count) // BLOCK_SIDE * BLOCK_SIDE + BLOCK_SIDE // 2).clamp(max=count - 1)
        for count in is_needed.shape
    )
    return indices.where(is_needed, indices[rows][:, columns])
