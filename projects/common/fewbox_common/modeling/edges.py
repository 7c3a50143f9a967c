"""Regressing each edge of a box as a distribution over a region of interest (RoI) around it.

The network is convolutional throughout, so an edge learned at one position is recognised at all.
That is what lets it train on a few hundred boxes.

R: boxes. G: samples along a side of an RoI. Axes of size 2 are (x, y), then (low, high).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewbox_common.geometry import compute_centers, compute_iou, compute_sizes
from fewbox_common.ops.boxes import compute_giou_loss
from fewbox_common.ops.sampling import create_grid

LINE_WIDTH = 64
MIN_SIDE = 4.0  # pixels
TYPICAL_ROI_SIDE = 96.0  # pixels; it only centers an input


@dataclass
class RoIs:
    centers: Tensor  # (R, 2)
    sizes: Tensor  # (R, 2); a negative width means that the RoI is flipped

    @classmethod
    def from_boxes(cls, boxes: Tensor, context: float, is_flipped: Tensor) -> RoIs:
        sizes = compute_sizes(boxes).clamp(min=MIN_SIDE) * context
        sizes[:, 0] *= 1 - 2 * is_flipped.float()
        return cls(compute_centers(boxes), sizes)

    def map_to_image(self, offsets: Tensor) -> Tensor:
        """Return (R, 2, n) x and y, from offsets of -0.5 to 0.5 across each RoI."""
        return self.centers[..., None] + self.sizes[..., None] * offsets

    def map_from_image(self, positions: Tensor) -> Tensor:
        return (positions - self.centers[..., None]) / self.sizes[..., None]


class Refinement(NamedTuple):
    boxes: Tensor  # (R, 4), detached and clipped
    predicted_ious: Tensor  # (R,) as on the training images
    losses: Tensor  # (R,), or empty without targets


class ResidualBlock(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.conv = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)

    def forward(self, cells: Tensor, mask: Tensor | None = None) -> Tensor:
        """`cells` are (batch, rows, columns, width). Where `mask` is False they are padding."""
        hidden = self.norm(cells).relu() if mask is None else self.norm(cells).relu() * mask
        return cells + self.conv(hidden.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class EdgeRegressor(nn.Module):
    """A subclass adds the layers that encode each RoI as a grid of cells."""

    offsets: Tensor  # (G,) the cells' centers, in -0.5..0.5 across the RoI
    input_edges: Tensor  # (2,) the offsets of the box that the RoI was made from

    def __init__(self, grid: int, width: int, context: float) -> None:
        super().__init__()
        self.context = context
        self.register_buffer("offsets", (torch.arange(grid) + 0.5) / grid - 0.5, persistent=False)
        self.register_buffer("input_edges", torch.tensor([-0.5, 0.5]) / context, persistent=False)
        blocks = [ResidualBlock(width, dilation) for dilation in (1, 2, 3)]
        self.body = nn.Sequential(*blocks, nn.LayerNorm(width), nn.ReLU())
        self.to_maps = nn.Linear(width, 3)  # inside the box; attention down columns; along rows
        self.line = nn.Sequential(
            nn.Conv1d(2 * width, LINE_WIDTH, 3, padding=1),
            nn.ReLU(),
            nn.Conv1d(LINE_WIDTH, LINE_WIDTH, 3, padding=1),
            nn.ReLU(),
        )
        self.to_edges = nn.Linear(LINE_WIDTH, 4)  # a logit and a shift, for each of two edges
        nn.init.zeros_(self.to_edges.weight)
        nn.init.zeros_(self.to_edges.bias)
        # IoU is predicted from the distributions' shapes alone. Features would let it memorise.
        self.to_iou = nn.Sequential(nn.Linear(12, 64), nn.ReLU(), nn.Linear(64, 1))

    def encode_layout(self, positions: Tensor, image_sizes: Tensor) -> tuple[Tensor, Tensor]:
        """Return each cell's (R, G, G, 2) offset in its RoI, and whether it is inside the image."""
        is_inside = (positions >= 0) & (positions <= image_sizes[..., None])
        inside = create_grid(is_inside.float()).prod(-1, keepdim=True)
        return 3 * create_grid(self.offsets.expand_as(positions)), inside

    def regress_edges(
        self,
        cells: Tensor,
        rois: RoIs,
        clip: Callable[[Tensor], Tensor],
        targets: Tensor | None,
        reweight: Callable[[Tensor, Tensor], Tensor] | None = None,
    ) -> Refinement:
        """Predict boxes from (R, G, G, width) `cells` and, with (R, 4) `targets`, their losses.

        `reweight` maps the edges' log probabilities and offsets, both (R, 2, G, 2), to
        probabilities.
        """
        cells = self.body(cells)
        maps = self.to_maps(cells).float()
        outputs = self.to_edges(self.line(_pool_lines(cells, maps).flatten(0, 1).mT).mT).float()
        logits, shifts = outputs.view(-1, 2, len(self.offsets), 2, 2).unbind(-1)
        with torch.autocast(cells.device.type, enabled=False):
            prior = -8 * (self.offsets[:, None] - self.input_edges).square()
            log_probabilities = (3 * logits + prior).log_softmax(2)  # (R, 2, G, 2)
            offsets = self.offsets[:, None] + shifts / 4
            probabilities = (
                reweight(log_probabilities, offsets) if reweight else log_probabilities.exp()
            )
            edges = (probabilities * offsets).sum(2)  # (R, 2, 2)
            iou_logits = self._predict_iou(probabilities.detach(), offsets.detach(), edges.detach())
            positions = rois.map_to_image(edges)
            boxes = torch.cat([positions.amin(-1), positions.amax(-1)], 1)
            clipped, losses = clip(boxes.detach()), boxes[:0, 0]
            if targets is not None:
                target_edges = rois.map_from_image(targets.view(-1, 2, 2).mT).sort(-1).values
                ious = compute_iou(clipped, targets)
                losses = (
                    2 * compute_giou_loss(boxes, targets)
                    + 0.5 * self._compute_edge_loss(log_probabilities, target_edges)
                    + self._compute_mask_loss(maps[..., 0], target_edges)
                    + F.binary_cross_entropy_with_logits(iou_logits, ious, reduction="none")
                )
        return Refinement(clipped, iou_logits.detach().sigmoid(), losses)

    def _predict_iou(self, probabilities: Tensor, offsets: Tensor, edges: Tensor) -> Tensor:
        deviations = ((probabilities * (offsets - edges[:, :, None]).square()).sum(2) + 1e-5).sqrt()
        lengths, moves = edges.diff(dim=-1).abs() + 0.02, (edges - self.input_edges).abs()
        features = [(deviations / lengths).log() + 2, 2 * probabilities.amax(2), 8 * moves]
        return self.to_iou(torch.cat(features, 1).flatten(1))[:, 0]

    def _compute_edge_loss(self, log_probabilities: Tensor, targets: Tensor) -> Tensor:
        """Cross-entropy, with each target edge split between its two nearest cells."""
        clamped = targets[:, :, None].clamp(self.offsets[0], self.offsets[-1])
        labels = (1 - (clamped - self.offsets[:, None]).abs() * len(self.offsets)).clamp(min=0)
        return -(labels * log_probabilities).sum(2).mean((1, 2))

    def _compute_mask_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Each cell predicts the fraction of it that lies in the box: G * G labels from one box."""
        half = 0.5 / len(self.offsets)
        low = targets[..., :1].maximum(self.offsets - half)
        high = targets[..., 1:].minimum(self.offsets + half)
        covered = ((high - low) / (2 * half)).clamp(0, 1)  # (R, 2, G)
        labels = covered[:, 1, :, None] * covered[:, 0, None, :]
        return F.binary_cross_entropy_with_logits(logits, labels, reduction="none").mean((1, 2))


def _pool_lines(cells: Tensor, maps: Tensor) -> Tensor:
    """Return (R, 2, G, 2 * width): each column and each row, pooled by attention and uniformly."""
    lines = []
    for along, logits in ((cells.transpose(1, 2), maps[..., 1].mT), (cells, maps[..., 2])):
        attention = logits.softmax(2).to(cells.dtype)
        uniform = torch.full_like(attention, 1 / attention.shape[2])
        # A matrix product, since the gradient of a product and a sum is ten times slower.
        lines.append((torch.stack([attention, uniform], 2) @ along).flatten(2))
    return torch.stack(lines, 1)


def jitter_boxes(boxes: Tensor, strength: float) -> Tensor:
    """A stage soon fits its training images, and the next must still see errors to correct."""
    sizes = compute_sizes(boxes).tile(2)
    return boxes + sizes * 2 * strength * torch.rand_like(boxes[..., :1]) * torch.randn_like(boxes)
