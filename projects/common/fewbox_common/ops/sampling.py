"""Sampling features and pixels in regions of interest (RoIs).

B: images. R: RoIs. G: samples along a side. C: channels. H, W: a map's size.
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def compute_linear_weights(positions: Tensor, length: int) -> Tensor:
    """Return (..., length) weights that interpolate a row of cells at `positions`, in cells."""
    centers = (positions - 0.5).clamp(0, length - 1)
    cells = torch.arange(length, device=positions.device)
    return (1 - (centers[..., None] - cells).abs()).clamp(min=0)


def create_grid(positions: Tensor) -> Tensor:
    """Expand (..., 2, G) x and y positions to a (..., G, G, 2) grid."""
    xs, ys = positions[..., 0, None, :], positions[..., 1, :, None]
    return torch.stack(torch.broadcast_tensors(xs, ys), -1)


def sample_grids(features: Tensor, positions: Tensor, sizes: Tensor) -> Tensor:
    """Return (B, R, G, G, C) bilinear samples of (B, H, W, C) at (B, R, 2, G) `positions`.

    Positions count in cells, and are clamped to the (B, 2) `sizes` of the maps without padding.
    """
    _, height, width, channels = features.shape
    positions = positions.minimum(sizes[:, None, :, None] - 0.5)
    xs, ys = positions.unbind(2)
    if features.is_cpu:
        # An axis-aligned grid is two matrix products, many times faster here than `grid_sample`.
        rows = compute_linear_weights(ys, height).flatten(1, 2) @ features.flatten(2)
        return compute_linear_weights(xs, width)[:, :, None] @ rows.view(*ys.shape, width, channels)
    grid = create_grid(torch.stack([xs / width, ys / height], 2) * 2 - 1).flatten(1, 2)
    samples = F.grid_sample(features.permute(0, 3, 1, 2).float(), grid, "bilinear", "border", False)
    return samples.permute(0, 2, 3, 1).unflatten(1, xs.shape[1:]).to(features.dtype)


def crop_images(images: Tensor, centers: Tensor, sizes: Tensor, side: int) -> Tensor:
    """Return (B, R, 3, side, side) crops of (B, 3, H, W) images, which are 0 outside.

    `centers` and `sizes` are (B, R, 2), and a negative width flips the crop. Against aliasing, a
    pixel of a large RoI is the mean of 2x2 or 3x3 samples.
    """
    zoom = sizes.abs().amax(-1, keepdim=True) / side
    counts = 1.0 + (zoom > 1.5) + (zoom > 3)  # (B, R, 1)
    taps = torch.arange(int(counts.max()) if images.is_cpu else 3, device=images.device)
    weights = (taps < counts) / counts  # (B, R, taps)
    offsets = torch.arange(side, device=images.device) + ((taps + 0.5) / counts)[..., None]
    positions = centers[..., None] + sizes[..., None] * (
        offsets.flatten(2)[:, :, None] / side - 0.5
    )
    xs, ys = positions.unbind(2)
    grid = create_grid(torch.stack([xs / images.shape[3], ys / images.shape[2]], 2) * 2 - 1)
    samples = F.grid_sample(images, grid.flatten(1, 2), align_corners=False)
    samples = samples.view(*images.shape[:2], -1, len(taps), side, len(taps), side)
    if len(taps) > 1:
        samples = (samples * weights[:, None, :, :, None, None, None]).sum(3, keepdim=True)
        samples = (samples * weights[:, None, :, None, None, :, None]).sum(5, keepdim=True)
    return samples[:, :, :, 0, :, 0].transpose(1, 2)


def compute_relative_coordinates(positions: Tensor, points: Tensor, units: Tensor) -> Tensor:
    """Return the (R, G, G, 2) offsets of (R, 2, G) positions from (R, 2) points, in `units`."""
    return create_grid((positions - points[..., None]) / units[..., None])


def apply_dynamic_kernels(features: Tensor, kernels: Tensor, size: int = 1) -> Tensor:
    """Convolve each of (N, ..., G, G, C) features with its kernel in (N, C * size * size, D)."""
    if size > 1:
        padded = F.pad(features, (0, 0, *[size // 2] * 4))
        features = padded.unfold(-3, size, 1).unfold(-3, size, 1).flatten(-3)
    return (features.flatten(1, -2) @ kernels).view(*features.shape[:-1], kernels.shape[-1])
