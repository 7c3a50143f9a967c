"""Choosing the views of samples from INPUT.VIEWS, and rendering them."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import islice, zip_longest

import cv2
import numpy as np
import torch
from detectron2.config import CfgNode

from fewbox_common.balancing import balance_classes
from fewbox_common.data.batch import ImageInput
from fewbox_common.data.cache import Cache
from fewbox_common.data.samples import Sample
from fewbox_common.geometry import compute_sizes
from fewbox_common.tiling.views import VARIATIONS, View, create_tiles, create_whole_view

MIN_OBJECT_SIDE = 8  # backbone pixels that tiling keeps for the median object
# Of the scale that the boxed images are seen at. Small objects need the backbone less.
MIN_RELATIVE_SCALE, MIN_RELATIVE_SCALE_IF_SMALL = 0.6, 0.5


def collect_box_sizes(samples: Sequence[Sample]) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 2) sizes of the training boxes, and those of their images."""
    boxes = [sample.objects.boxes[sample.objects.is_example] for sample in samples]
    image_sizes = np.repeat([(s.width, s.height) for s in samples], list(map(len, boxes)), 0)
    return compute_sizes(np.concatenate(boxes)), image_sizes


def resolve_tiling(
    views: CfgNode, samples: Sequence[Sample], object_side: float = MIN_OBJECT_SIDE
) -> None:
    """Set the TILE_* keys that are 0 from the boxes' sizes, unless TILE_SCALE is set.

    An image larger than the boxed ones may show a wider field, and need tiles, or the same kind of
    scene in more pixels. It counts as a wider field if the objects are small beside their images,
    or if it holds far more of them than any boxed image does.
    """
    if views.TILE_SCALE:
        return
    sizes, image_sizes = collect_box_sizes(samples)
    largest = np.quantile(sizes.max(1), 0.99)
    legible = min(object_side / np.median(np.sqrt(sizes.prod(1))), views.SIDE / 4 / largest, 1)
    are_small = np.quantile(sizes.max(1) / image_sizes.max(1), 0.99) < 1 / 4
    relative = MIN_RELATIVE_SCALE_IF_SMALL if are_small else MIN_RELATIVE_SCALE
    familiar = relative * np.median(views.SIDE / np.sqrt(image_sizes.prod(1)))
    views.TILE_SCALE = float(max(legible, familiar))
    views.TILE_MARGIN = views.TILE_MARGIN or float(min(largest, views.SIDE / 4 / views.TILE_SCALE))
    max_objects = 0 if are_small else max(len(sample.objects) for sample in samples)
    views.TILE_ABOVE_OBJECTS = views.TILE_ABOVE_OBJECTS or 3 * max_objects


def create_views(sample: Sample, views: CfgNode) -> list[View]:
    """Return one view of the whole image or, if that would shrink its objects too far, tiles."""
    size = (sample.width, sample.height, views.SIDE)
    if len(sample.objects) < views.TILE_ABOVE_OBJECTS:
        return [create_whole_view(*size)]
    return create_tiles(*size, views.TILE_SCALE, views.TILE_MARGIN)


def create_variations(
    samples: Sequence[Sample],
    get_classes: Callable[[Sample], Collection[int]],
    per_sample: int,
    limit: int,
) -> list[Sample]:
    """Return up to `limit` training views: variation by variation, with the classes balanced."""
    shuffled = [samples[i] for i in np.random.default_rng(0).permutation(len(samples)).tolist()]
    ordered = balance_classes(shuffled, get_classes)
    variations = range(min(per_sample, len(VARIATIONS)))
    return list(islice((vary_view(s, index) for index in variations for s in ordered), limit))


def vary_view(sample: Sample, variation: int) -> Sample:
    assert sample.view
    return replace(sample, view=replace(sample.view, variation=variation))


def interleave_samples(parts: Iterable[Sequence[Sample]]) -> list[Sample]:
    """Alternate between the parts, so that a time limit leaves some of each."""
    return [sample for row in zip_longest(*parts) for sample in row if sample]


def render_view(sample: Sample, view: View, cache: Cache | None) -> ImageInput:
    """A `cache` spares decoding the image again, and gives the result a cache key."""
    x1, y1, x2, y2 = view.region
    key = f"{sample.compute_digest()} {view.region} {view.size}" if cache else ""
    if cache and (cached := cache.load(key)):
        pixels = cached["pixels"].numpy()
    else:
        region = sample.read_pixels()[y1:y2, x1:x2]
        pixels = cv2.resize(region, view.size, interpolation=cv2.INTER_AREA)
        if cache:
            cache.store(key, {"pixels": torch.from_numpy(pixels)})
    key = key and f"{key} {view.backbone_size} {view.is_flipped}"
    pixels = cv2.flip(pixels, 1) if view.is_flipped else pixels
    return ImageInput(pixels, view.region, view.backbone_size, key)
