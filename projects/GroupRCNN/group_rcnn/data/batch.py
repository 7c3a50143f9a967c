"""What the labeller takes and returns. Coordinates count in the pixels that a mapper rendered.

B: images. N: clicks in each. Q: the first of those, which include all queries. K: groups in each.
G: proposals in a group.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fewbox_common.data.batch import ImageBatch, ImageInput, collate_column, pad_and_stack
from fewbox_common.data.samples import Objects, Sample

PADDING_GREY = 115


@dataclass
class ClickInput:
    sample: Sample
    image: ImageInput
    objects: Objects  # each has a point, and the queries come first


class ClickBatch(NamedTuple):
    images: ImageBatch
    pixels: Tensor  # (B, 3, H, W) uint8 RGB, padded with PADDING_GREY
    sizes: Tensor  # (B, 2) width and height without padding
    points: Tensor  # (B, N, 2)
    classes: Tensor  # (B, N)
    is_valid: Tensor  # (B, N); False for padding
    is_query: Tensor  # (B, Q); the other clicks are only neighbours
    boxes: Tensor  # (B, Q, 4) the queries' targets, in training
    uniform_fraction: float  # of the clicks that fall anywhere in their box

    @property
    def scales(self) -> Tensor:
        """(B, 2) backbone pixels per pixel. Strides count in backbone pixels."""
        return self.images.sizes / self.sizes

    @property
    def query_indices(self) -> Tensor:
        """(B, Q)"""
        indices = torch.arange(self.is_query.shape[1], device=self.sizes.device)
        return indices.expand_as(self.is_query)

    def select_images(self, indices: Tensor) -> ClickBatch:
        """Return some images' pixels and clicks, without the backbone's input."""
        images, *columns, fraction = self
        selected = [column[indices] for column in columns]
        return ClickBatch._make([ImageBatch(images.sizes[indices]), *selected, fraction])


class ProposalGroups(NamedTuple):
    boxes: Tensor  # (B, K, G, 4)
    click_indices: Tensor  # (B, K); outside training, K is Q and group k belongs to click k
    ungrouped: Tensor | None = None  # (B, n, 4) further proposals, only for measuring recall


class ClickBoxes(NamedTuple):
    boxes: Tensor  # (B, Q, 4)
    scores: Tensor  # (B, Q)
    proposals: ProposalGroups


def collate_clicks(
    inputs: Sequence[ClickInput], images: ImageBatch, uniform_fraction: float
) -> ClickBatch:
    device, objects = images.sizes.device, [entry.objects for entry in inputs]
    queries = [clicks[clicks.is_query] for clicks in objects]
    pixels = pad_and_stack([entry.image.pixels for entry in inputs], PADDING_GREY)
    return ClickBatch(
        images,
        pixels.to(device, non_blocking=True).permute(0, 3, 1, 2),
        collate_column([np.array(entry.image.size) for entry in inputs], torch.float32, device),
        collate_column([clicks.points for clicks in objects], torch.float32, device),
        collate_column([clicks.classes for clicks in objects], torch.long, device),
        collate_column([clicks.has_point for clicks in objects], torch.bool, device),
        collate_column([clicks.is_query for clicks in queries], torch.bool, device),
        collate_column([clicks.extents for clicks in queries], torch.float32, device),
        uniform_fraction,
    )
