"""A batch's feature pyramid as one table of cells, so that work can be done on only a few.

B: images. M: one image's cells on all levels. C: channels. R: boxes. S: bins along a side.
K: cells that a bin reads.
"""

from collections.abc import Sequence
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import roi_align

from fewbox_common.ops.prepared import apply_linear


class Cells:
    """The cells of (B, C, H, W) levels, ordered by image, level, row and column."""

    def __init__(self, levels: Sequence[Tensor], strides: Sequence[int]) -> None:
        self.levels, self.strides = levels, strides
        self.table = torch.cat([x.flatten(2).mT for x in levels], 1).flatten(0, 1)  # (B * M, C)
        sizes = torch.tensor([level.shape[:1:-1] for level in levels])  # width, height
        counts = sizes.prod(1)
        self.count, self.counts = int(counts.sum()), counts.tolist()
        self.sizes = sizes.to(self.table.device, non_blocking=True)
        self.starts = (counts.cumsum(0) - counts).to(self.table.device, non_blocking=True)
        self.stride_table = torch.tensor(strides).to(self.table.device, non_blocking=True)

    @cached_property
    def _positions(self) -> tuple[Tensor, Tensor]:
        """Each of the M cells' level, and its (M, 2) column and row."""
        levels = torch.repeat_interleave(self.sizes.prod(1), output_size=self.count)
        offsets = torch.arange(self.count, device=levels.device) - self.starts[levels]
        widths = self.sizes[levels, 0]
        return levels, torch.stack([offsets % widths, offsets // widths], 1)

    def find_nearest(self, points: Tensor, images: Tensor, count: int) -> Tensor:
        """For (N, 2) points in (N,) `images`, return the `count` nearest cells of each level."""
        nearest = []
        for level, positions in enumerate(self._positions[1].split(self.counts)):
            distances = (points[:, None] - positions * self.strides[level]).square().sum(-1)
            indices = distances.topk(min(count, len(positions)), largest=False).indices
            nearest.append(self.starts[level] + indices)
        return images[:, None] * self.count + torch.cat(nearest, 1)

    def run_sparsely(self, layers: Sequence[nn.Module], cells: Tensor) -> Tensor:
        """Return the output of 3x3 convolutions and activations at `cells`, computing no others."""
        needed, order = cells.unique(return_inverse=True)
        reads = []  # for each convolution, from the last: the rows of its input that it takes
        for _ in range(sum(isinstance(layer, nn.Conv2d) for layer in layers)):
            around = self._find_neighbours(needed)
            needed = around[around >= 0].unique()
            reads.append(torch.where(around >= 0, torch.searchsorted(needed, around), len(needed)))
        values = self.table.index_select(0, needed)
        for layer in layers:
            if isinstance(layer, nn.Conv2d):
                assert layer.bias is not None
                weight = layer.weight.permute(0, 2, 3, 1).flatten(1)
                patches = F.pad(values, (0, 0, 0, 1)).index_select(0, reads.pop().flatten())
                values = apply_linear(patches.view(-1, weight.shape[1]), weight, layer.bias)
            else:
                values = layer(values)
        return values.index_select(0, order.flatten()).unflatten(0, cells.shape)

    def _find_neighbours(self, cells: Tensor) -> Tensor:
        """Return (n, 9): the 3x3 cells around each, with -1 for those outside its level."""
        levels, positions = (column[cells % self.count] for column in self._positions)
        steps = torch.arange(-1, 2, device=cells.device)
        steps = torch.cartesian_prod(steps, steps).flip(1)  # x changes fastest
        around, sizes = positions[:, None] + steps, self.sizes[levels, None]
        is_inside = ((around >= 0) & (around < sizes)).all(-1)
        neighbours = cells[:, None] + steps[:, 0] + steps[:, 1] * sizes[..., 0]
        return neighbours.where(is_inside, -1)

    def align_rois(
        self, boxes: Tensor, images: Tensor, levels: Tensor, side: int
    ) -> tuple[Tensor, Tensor]:
        """Apply aligned, adaptively sampled RoIAlign to (R, 4) boxes inside their (R,) `images`.

        Returns the (R, S, S, C) features and the bins' (R, 2, S) x and y, which are what RoIAlign
        gives on a map of coordinates.
        """
        align = self._align_with_embedding_bag if boxes.is_cpu else self._align_with_torchvision
        pooled, centers = align(boxes, images, levels, side)
        return pooled, centers * self.stride_table[levels, None, None]

    def _align_with_embedding_bag(
        self, boxes: Tensor, images: Tensor, levels: Tensor, side: int
    ) -> tuple[Tensor, Tensor]:
        """A bin is a weighted sum of a few rows. On a CPU this is many times the faster way."""
        spans, sizes = boxes / self.stride_table[levels, None] - 0.5, self.sizes[levels]
        (xs, x_weights), (ys, y_weights) = (
            _compute_bin_weights(spans[:, axis::2], sizes[:, axis], side) for axis in (0, 1)
        )
        starts, widths = images * self.count + self.starts[levels], sizes[:, 0]
        rows = starts[:, None, None] + ys * widths[:, None, None]
        cells = rows[:, :, None, :, None].int() + xs[:, None, :, None, :].int()
        weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]
        cells, weights = (x.flatten(3).flatten(0, 2) for x in (cells, weights.to(self.table.dtype)))
        pooled = F.embedding_bag(cells, self.table, mode="sum", per_sample_weights=weights)
        centers = torch.stack([(xs * x_weights).sum(-1), (ys * y_weights).sum(-1)], 1)
        return pooled.view(len(boxes), side, side, -1), centers

    def _align_with_torchvision(
        self, boxes: Tensor, images: Tensor, levels: Tensor, side: int
    ) -> tuple[Tensor, Tensor]:
        ends = boxes[:, 2:].maximum(boxes[:, :2] + 1e-2)
        rois = torch.cat([images[:, None], boxes[:, :2], ends], 1)
        pooled = boxes.new_zeros(len(boxes), self.levels[0].shape[1] + 2, side, side)
        for level, maps in enumerate(self._maps_with_coordinates):
            rows = (levels == level).nonzero()[:, 0]
            pooled[rows] = roi_align(maps, rois[rows], side, 1 / self.strides[level], aligned=True)
        centers = torch.stack([pooled[:, -2, 0], pooled[:, -1, :, 0]], 1).detach()
        return pooled[:, :-2].permute(0, 2, 3, 1).to(self.levels[0].dtype), centers

    @cached_property
    def _maps_with_coordinates(self) -> list[Tensor]:
        return [
            torch.cat([x.float(), grid.T.view(2, *x.shape[2:]).expand(len(x), -1, -1, -1)], 1)
            for x, grid in zip(self.levels, self._positions[1].split(self.counts), strict=True)
        ]


def _compute_bin_weights(spans: Tensor, lengths: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """For (R, 2) spans on one axis, return the (R, S, K) cells that bins read, and weights."""
    last = lengths[:, None, None] - 1
    widths = ((spans[:, 1] - spans[:, 0]) / side)[:, None, None]
    counts = widths.ceil().clamp(min=1)
    taps = torch.arange(int(counts.max()))
    tap_weights = (taps < counts) / counts  # (R, 1, taps)
    in_bin = (taps.minimum(counts - 1) + 0.5) / counts
    positions = spans[:, :1, None] + (torch.arange(side)[:, None] + in_bin) * widths
    positions = positions.clamp(min=0).minimum(last)
    first = positions[..., :1].floor()
    cells = first + torch.arange(int((positions[..., -1:] - first).max().ceil()) + 1)
    weights = (1 - (positions[..., None] - cells[:, :, None]).abs()).clamp(min=0)
    return cells.long().minimum(last), (weights * tap_weights[..., None]).sum(2)
