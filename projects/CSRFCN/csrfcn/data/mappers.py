"""Dataset mappers: a sample in, an image with boxes or tags out."""

import random
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from detectron2.config import CfgNode
from detectron2.utils.registry import Registry

from csrfcn.data.batch import DetectionInput
from fewbox_common.data.batch import ImageInput
from fewbox_common.data.cache import Cache
from fewbox_common.data.samples import NO_OBJECTS, Sample
from fewbox_common.data.views import (
    create_variations,
    create_views,
    interleave_samples,
    render_view,
)
from fewbox_common.geometry import compute_iou, compute_sizes
from fewbox_common.tiling.views import View, create_tiles, create_whole_view

MAPPER_REGISTRY = Registry("DETECTION_MAPPER")
MIN_VISIBLE_FRACTION = 0.8  # of a box, for a tile to train on it. Less of it is no background.
MAX_TAGGED_ZOOM = 2  # a tag is about a whole image, which is not tiled but enlarged


class DetectionMapper:
    """Maps the items of `split_samples` in training, and those of `propose_views` outside it."""

    def __init__(self, cfg: CfgNode, is_train: bool, cache: Cache | None = None) -> None:
        self.options, self.is_train, self.cache = cfg.INPUT, is_train, cache

    def split_samples(self, images: Sequence[Sample]) -> Sequence[Sample]:
        """Return the training views, the most useful first."""
        return images

    def propose_views(self, image: Sample) -> tuple[list[Sample], list[Sample]]:
        """Return the views to detect in, and tiles to add if the image shows a wide field."""
        return [image], []

    def render(self, sample: Sample) -> tuple[ImageInput, View]:
        raise NotImplementedError

    def __call__(self, sample: Sample) -> DetectionInput:
        image, view = self.render(sample)
        objects = sample.objects[sample.objects.has_box] if self.is_train else NO_OBJECTS
        boxes = (view.transform_boxes(objects.boxes) / (view.size * 2)).clip(0, 1)
        visible_fractions = compute_iou(objects.boxes, np.array(view.region), is_region=True)
        is_cut = view.is_tile & (visible_fractions < MIN_VISIBLE_FRACTION)
        objects = replace(objects, boxes=boxes, is_crowd=objects.is_crowd | is_cut)
        return DetectionInput(sample, image, objects[(compute_sizes(boxes) > 0).all(1)])


@dataclass(frozen=True)
class SquareView(View):
    """A whole image of any size, resized to a square. Variation 1 is flipped."""

    side: int = 0

    @property
    def size(self) -> tuple[int, int]:
        return self.side, self.side

    @property
    def backbone_size(self) -> tuple[float, float]:
        return self.size


@MAPPER_REGISTRY.register()
class SquareMapper(DetectionMapper):
    """The paper's input: one square size, flipped at random in training."""

    def render(self, sample: Sample) -> tuple[ImageInput, View]:
        region = (0, 0, sample.width, sample.height)
        variation = random.randrange(2) if self.is_train else 0
        view = SquareView(region, region, 1.0, variation, side=self.options.SQUARE_SIDE)
        # Boxes count in the sample's size, which in ILSVRC may not be the file's.
        whole_file = replace(view, region=(0, 0, sys.maxsize, sys.maxsize))
        return replace(render_view(sample, whole_file, self.cache), region=region), view


@MAPPER_REGISTRY.register()
class ViewMapper(DetectionMapper):
    """Renders each image, or each tile of a large one, in a few fixed views that can be cached."""

    def split_samples(self, images: Sequence[Sample]) -> Sequence[Sample]:
        """Ground truth and pseudo-labels each have a budget, so that many cannot displace few."""
        views, parts = self.options.VIEWS, []
        tiles = [tile for image in images for tile in self._create_tiles(image)]
        for is_pseudo in (False, True):
            own = [tile for tile in tiles if tile.objects.is_pseudo_label.any() == is_pseudo]
            limit = min(max(len(own), views.VARY_UP_TO), views.MAX_TOTAL)
            parts.append(create_variations(own, _get_classes, views.PER_IMAGE, limit))
        return sorted(interleave_samples(parts), key=lambda s: s.view.variation if s.view else 0)

    def propose_views(self, image: Sample) -> tuple[list[Sample], list[Sample]]:
        views, size = self.options.VIEWS, (image.width, image.height, self.options.VIEWS.SIDE)
        tile_views = create_tiles(*size, views.TILE_SCALE, views.TILE_MARGIN)
        tiles = [replace(image, view=view) for view in tile_views]
        if not views.TILE_ABOVE_OBJECTS:
            return tiles, []
        return [replace(image, view=create_whole_view(*size))], tiles if len(tiles) > 1 else []

    def render(self, sample: Sample) -> tuple[ImageInput, View]:
        assert sample.view
        return render_view(sample, sample.view, self.cache), sample.view

    def _create_tiles(self, image: Sample) -> list[Sample]:
        views = create_views(image, self.options.VIEWS)
        if image.tags:
            whole = create_whole_view(image.width, image.height, self.options.VIEWS.SIDE)
            scale = min(views[0].scale, MAX_TAGGED_ZOOM * whole.scale)
            return [replace(image, view=replace(whole, scale=scale))]
        boxed, tiles = image.objects[image.objects.has_box], []
        for view in views:
            visible = boxed[compute_iou(boxed.boxes, np.array(view.region)) > 0]
            if len(visible) or image.is_complete:
                tiles.append(replace(image, objects=visible, view=view))
        return tiles


def _get_classes(sample: Sample) -> set[int]:
    """Bare background counts as a class."""
    return {*sample.objects.classes.tolist()} or {*sample.tags} or {-1}


def build_mapper(cfg: CfgNode, is_train: bool, cache: Cache | None = None) -> DetectionMapper:
    return MAPPER_REGISTRY.get(cfg.INPUT.MAPPER)(cfg, is_train, cache)
