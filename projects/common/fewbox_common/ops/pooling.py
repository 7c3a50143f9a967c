"""RoI pooling, averaged over the bins. On a CPU, matrix products replace torchvision's operators.

B: images. R: boxes, counted in cells. G: bins along a side. C: channels. H, W: a map's size.
"""

import torch
from torch import Tensor
from torchvision.ops import ps_roi_align, roi_align

from fewbox_common.ops.sampling import compute_linear_weights

SAMPLES_PER_BIN = 2  # along each side


def pool_position_sensitive(maps: Tensor, boxes: Tensor) -> Tensor:
    """Return (B, R, C): each bin is pooled from its own one of (B, H, W, C, G, G) maps."""
    batch_size, height, width, channels, grid, _ = maps.shape
    if not maps.is_cpu:
        planes = maps.flatten(3).permute(0, 3, 1, 2)
        pooled = ps_roi_align(planes, _index_boxes(boxes), grid, 1.0, SAMPLES_PER_BIN)
        return pooled.mean((2, 3)).unflatten(0, boxes.shape[:2])
    rows, columns = _compute_bin_weights(boxes, grid, height, width)
    by_row = maps.permute(0, 4, 1, 3, 5, 2).reshape(batch_size, grid * height, -1)
    pooled = (rows.flatten(2) @ by_row).unflatten(2, (channels, grid * width))
    return (pooled * columns.flatten(2)[:, :, None]).sum(3) / grid**2


def pool_mean(features: Tensor, boxes: Tensor, grid: int) -> Tensor:
    """Return (B, R, C) from (B, H, W, C) features."""
    if not features.is_cpu:
        planes, rois = features.permute(0, 3, 1, 2).float(), _index_boxes(boxes)
        pooled = roi_align(planes, rois, 1, 1.0, grid * SAMPLES_PER_BIN, aligned=True)
        return pooled.view(*boxes.shape[:2], -1)
    rows, columns = _compute_bin_weights(boxes, grid, *features.shape[1:3])
    cells = rows.mean(2)[..., None] * columns.mean(2)[..., None, :]
    return cells.flatten(2) @ features.flatten(1, 2)


def _index_boxes(boxes: Tensor) -> Tensor:
    """Return torchvision's (B * R, 5) rows. An empty box would divide by zero there."""
    images = torch.arange(len(boxes), device=boxes.device).view(-1, 1, 1).expand_as(boxes[..., :1])
    ends = boxes[..., 2:].maximum(boxes[..., :2] + 1e-2)
    return torch.cat([images, boxes[..., :2], ends], 2).flatten(0, 1)


def _compute_bin_weights(boxes: Tensor, grid: int, height: int, width: int) -> list[Tensor]:
    """Return the weight of each row, (B, R, G, H), and of each column, (B, R, G, W), in a bin."""
    count = grid * SAMPLES_PER_BIN
    steps = ((torch.arange(count) + 0.5) / count).view(grid, -1)
    x1, y1, x2, y2 = boxes[..., None, None].unbind(2)
    spans = ((y1, y2, height), (x1, x2, width))
    return [compute_linear_weights(a + steps * (b - a), n).mean(3) for a, b, n in spans]
