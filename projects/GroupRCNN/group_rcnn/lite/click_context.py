"""What a stage of the lite cascade knows of each box's click, neighbours and image.

R: rows, one per box, ordered by ensemble member, image, repeat and click. B: images. K: clicks in
each. G: samples along a side of an RoI. C: channels. M: neighbouring clicks.
"""

import math
from functools import cached_property

import torch
from torch import Tensor

from fewbox_common.modeling.edges import RoIs
from fewbox_common.ops.boxes import gather_rows
from fewbox_common.ops.sampling import crop_images, sample_grids
from group_rcnn.data.batch import PADDING_GREY, ClickBatch

MAX_NEIGHBOURS = 24
# Of the training images, these hide some neighbours, as users may not click every object.
NEIGHBOUR_DROPOUT_FRACTION = 0.2


class ClickContext:
    def __init__(
        self,
        batch: ClickBatch,
        maps: Tensor,
        stride: int,
        click_indices: Tensor,
        repeats: int,
        is_train: bool = False,
    ) -> None:
        """`maps` is (members, B, H, W, C). Each has `repeats` rows per (B, K) click."""
        self.batch, self.maps, self.stride = batch, maps, stride
        self.shape = (len(maps), len(click_indices), repeats, click_indices.shape[1])
        self.points = self.expand_rows(gather_rows(batch.points, click_indices))
        self.classes = self.expand_rows(batch.classes.gather(1, click_indices).clamp(min=0))
        self.image_sizes = self.expand_rows(batch.sizes[:, None])
        self.scales = self.expand_rows(batch.scales[:, None])
        neighbours = _find_neighbours(batch, click_indices, is_train)
        self.neighbour_points, self.neighbour_kinds = map(self.expand_rows, neighbours)

    def expand_rows(self, values: Tensor) -> Tensor:
        """Return (R, ...) from (B, K, ...) or (B, 1, ...)."""
        return values[None, :, None].expand(*self.shape, *values.shape[2:]).flatten(0, 3)

    def clip_boxes(self, boxes: Tensor) -> Tensor:
        """Return the boxes, grown to contain their clicks and clipped to their images."""
        low = boxes[:, :2].minimum(self.points - 1).clamp(min=0)
        return torch.cat([low, boxes[:, 2:].maximum(self.points + 1).minimum(self.image_sizes)], 1)

    @cached_property
    def click_features(self) -> Tensor:
        return self.sample_features(self.points[..., None])[:, 0, 0]

    def sample_features(self, positions: Tensor) -> Tensor:
        """Return (R, G, G, C) at (R, 2, G) positions."""
        maps, map_sizes = self.maps.flatten(0, 1), (self.batch.images.sizes / self.stride).ceil()
        cells = (positions * self.scales[..., None] / self.stride).unflatten(0, (len(maps), -1))
        return sample_grids(maps, cells, map_sizes.repeat(len(self.maps), 1)).flatten(0, 1)

    def crop_pixels(self, rois: RoIs, side: int) -> Tensor:
        """Return (R, 3, side, side) in 0..255, of one member, from pixels less PADDING_GREY."""
        centers, sizes = (x.view(len(self.batch.pixels), -1, 2) for x in (rois.centers, rois.sizes))
        return crop_images(self.batch.pixels, centers, sizes, side).flatten(0, 1) + PADDING_GREY

    def draw_clicks(self, rois: RoIs, offsets: Tensor) -> Tensor:
        """Return (R, G, G, 3) heatmaps of the neighbours, one for each kind."""
        distances = (offsets - rois.map_from_image(self.neighbour_points)[..., None]) * len(offsets)
        bumps = (-0.5 * distances.square().clamp(max=40)).exp()  # (R, 2, M, G)
        across = bumps[:, 0, :, :, None] * self.neighbour_kinds[:, :, None]  # (R, M, G, 3)
        return (bumps[:, 1].mT @ across.flatten(2)).unflatten(2, (-1, 3)).float()


def _find_neighbours(batch: ClickBatch, indices: Tensor, is_train: bool) -> tuple[Tensor, Tensor]:
    """Return the (B, K, 2, M) points and the (B, K, M, 3) one-hot kinds of the nearest clicks.

    The kinds are the click itself, one of its class and one of another. Padding has none.
    """
    offsets = gather_rows(batch.points, indices)[:, :, None] - batch.points[:, None]
    distances = offsets.square().sum(-1).where(batch.is_valid[:, None], math.inf)
    distances, nearest = distances.topk(min(MAX_NEIGHBOURS, distances.shape[2]), largest=False)
    is_own = nearest == indices[..., None]
    is_other = ~is_own & distances.isfinite()
    if is_train:
        chooser, keep_rate = torch.rand(2, len(indices), 1, 1, device=indices.device)
        is_other &= (chooser >= NEIGHBOUR_DROPOUT_FRACTION) | (
            torch.rand_like(distances) < keep_rate
        )
    points, classes = (
        gather_rows(column, nearest.flatten(1)).unflatten(1, nearest.shape[1:])
        for column in (batch.points, batch.classes)
    )
    is_same_class = classes == batch.classes.gather(1, indices)[..., None]
    kinds = torch.stack([is_own, is_other & is_same_class, is_other & ~is_same_class], -1)
    return points.mT, kinds.float()
