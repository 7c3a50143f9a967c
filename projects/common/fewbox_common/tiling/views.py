"""Views of an image: the whole of it or its tiles, resized and perhaps flipped."""

import math
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

# The training views, as (zoom in x, zoom in y, is flipped). Inference uses the first.
VARIATIONS = (
    (1.0, 1.0, False),
    (0.8, 0.8, True),
    (1.15, 1.15, True),
    (0.65, 0.65, False),
    (0.98, 0.82, False),
    (0.82, 0.98, True),
)
DETAIL = 3  # a view has up to this many pixels per backbone pixel, in x and in y
TILE_ZOOM = 1.15  # tiles are a little larger than whole images, since their margins overlap

type Region = tuple[int, int, int, int]  # x1, y1, x2, y2 in the image


@dataclass(frozen=True)
class View:
    region: Region
    core: Region  # the cores of an image's tiles cover it exactly once
    scale: float  # backbone pixels per image pixel
    variation: int = 0
    backbone_zoom: float = 1.0  # changes `backbone_size`, but not `size`

    @property
    def is_tile(self) -> bool:
        return self.region != self.core

    @property
    def is_flipped(self) -> bool:
        return VARIATIONS[self.variation][2]

    @property
    def size(self) -> tuple[int, int]:
        """Width and height of the view's pixels."""
        zoom, (x1, y1, x2, y2) = min(1.0, DETAIL * self.scale), self.region
        return max(1, round((x2 - x1) * zoom)), max(1, round((y2 - y1) * zoom))

    @property
    def backbone_size(self) -> tuple[float, float]:
        zoom_x, zoom_y, _ = VARIATIONS[self.variation]
        scale, (x1, y1, x2, y2) = self.scale * self.backbone_zoom, self.region
        return (x2 - x1) * scale * zoom_x, (y2 - y1) * scale * zoom_y

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Map (N, 2) points from the image's coordinates to the view's."""
        fractions = (points - self.region[:2]) / np.subtract(self.region[2:], self.region[:2])
        return ([1, 0] + fractions * [-1, 1] if self.is_flipped else fractions) * self.size

    def transform_boxes(self, boxes: np.ndarray) -> np.ndarray:
        corners = self.transform_points(boxes.reshape(-1, 2)).reshape(-1, 4)
        return corners[:, [2, 1, 0, 3]] if self.is_flipped else corners


def create_whole_view(width: int, height: int, side: int) -> View:
    """Return the view that shows the whole image in about `side` x `side` backbone pixels."""
    return View((0, 0, width, height), (0, 0, width, height), side / math.sqrt(width * height))


def create_tiles(width: int, height: int, side: int, scale: float, margin: float) -> list[View]:
    """Return tiles at `scale`, or the whole image if `side` shows it at that scale or larger."""
    if (whole := create_whole_view(width, height, side)).scale >= scale:
        return [whole]
    columns, rows = (_split_axis(n, TILE_ZOOM * side / scale, margin) for n in (width, height))
    return [
        View((x1, y1, x2, y2), (core_x1, core_y1, core_x2, core_y2), scale)
        for (y1, core_y1, core_y2, y2), (x1, core_x1, core_x2, x2) in product(rows, columns)
    ]


def _split_axis(length: int, tile_side: float, margin: float) -> list[tuple[int, int, int, int]]:
    """Return each tile's start, its core's start, its core's end and its end."""
    count = max(1, round((length - 2 * margin) / (tile_side - 2 * margin)))
    cuts = [round(length * index / count) for index in range(count + 1)]
    return [
        (max(0, start - math.ceil(margin)), start, end, min(length, end + math.ceil(margin)))
        for start, end in pairwise(cuts)
    ]
