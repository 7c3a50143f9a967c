"""Dataset mappers: a sample in, an image with clicks out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from detectron2.config import CfgNode
from detectron2.utils.registry import Registry

from fewbox_common.data.batch import ImageInput
from fewbox_common.data.cache import Cache
from fewbox_common.data.samples import Sample
from fewbox_common.data.views import create_variations, create_views, render_view
from fewbox_common.errors import UserError
from fewbox_common.geometry import compute_iou, compute_sizes, contains_points
from group_rcnn.data.batch import ClickInput
from group_rcnn.data.clicks import simulate_clicks

MAPPER_REGISTRY = Registry("CLICK_MAPPER")
MIN_VISIBLE_FRACTION = 0.9  # of a box, for a tile to train on it


class ClickMapper:
    """Maps the items of `split_samples`. In training, it draws a new click in each box."""

    def __init__(self, cfg: CfgNode, is_train: bool, cache: Cache | None = None) -> None:
        self.options, self.is_train, self.cache = cfg.INPUT, is_train, cache
        self.prunes_tokens = not is_train and cfg.MODEL.DEVICE == "cpu"

    def split_samples(self, images: Sequence[Sample]) -> list[Sample]:
        """Return the images' views that have queries, each with its image's `index`."""
        samples = []
        for index, image in enumerate(images):
            objects = image.objects
            is_query = objects.is_example if self.is_train else objects.is_query
            is_neighbour = (objects.has_box | objects.has_point) & ~objects.is_crowd
            objects = replace(objects, is_query=is_query)[is_query | is_neighbour]
            samples += [replace(image, objects=objects, index=index)] if is_query.any() else []
        return samples

    def render(self, sample: Sample, boxes: np.ndarray) -> tuple[ImageInput, np.ndarray]:
        """Return the sample's image, and the (N, 4) `boxes` in its coordinates."""
        raise NotImplementedError

    def __call__(self, sample: Sample) -> ClickInput:
        objects = sample.objects[np.argsort(~sample.objects.is_query, kind="stable")]
        extents = objects.extents if self.is_train else np.tile(objects.positions, 2)
        image, boxes = self.render(sample, extents)
        if not self.is_train:
            return ClickInput(sample, image, replace(objects, points=boxes[:, :2], boxes=boxes))
        clipped = boxes.clip(0, image.size * 2)
        has_area, is_inside = (compute_sizes(clipped) > 0).all(1), (clipped == boxes).all(1)
        distribution = self.options.CLICK_DEVIATION, self.options.UNIFORM_CLICK_SHARE
        clicks = replace(objects, points=simulate_clicks(clipped, *distribution), boxes=clipped)
        return ClickInput(sample, image, clicks[np.where(objects.has_box, has_area, is_inside)])


@MAPPER_REGISTRY.register()
class ViewMapper(ClickMapper):
    """Renders each image, or each tile of a large one, in a few fixed views that can be cached."""

    def split_samples(self, images: Sequence[Sample]) -> list[Sample]:
        samples = super().split_samples(images)
        tiles = [tile for sample in samples for tile in self._create_tiles(sample)]
        if not self.is_train:
            return tiles
        limits = self.options.VIEWS.PER_IMAGE, self.options.VIEWS.MAX_TOTAL
        return create_variations(tiles, lambda s: {*s.objects.classes[s.objects.is_query]}, *limits)

    def render(self, sample: Sample, boxes: np.ndarray) -> tuple[ImageInput, np.ndarray]:
        view = sample.view
        assert view
        image = render_view(sample, view, self.cache)
        if self.prunes_tokens and view.is_tile:  # exact only as far as a clicked object can extend
            points = sample.objects.points[sample.objects.has_point]
            radius = self.options.VIEWS.TILE_MARGIN
            regions = view.transform_boxes(np.hstack([points - radius, points + radius]))
            image.exact_regions = regions / (view.size * 2)
        return image, view.transform_boxes(boxes)

    def _create_tiles(self, sample: Sample) -> list[Sample]:
        """Each query belongs to the one tile whose core holds it."""
        objects, tiles = sample.objects, []
        pixels = objects.positions.clip(0, [sample.width - 1, sample.height - 1]) // 1 + 0.5
        for view in create_views(sample, self.options.VIEWS):
            region = np.array(view.region)
            is_query = objects.is_query & contains_points(np.array(view.core), pixels)
            if self.is_train and view.is_tile:
                is_query &= compute_iou(objects.extents, region, True) >= MIN_VISIBLE_FRACTION
            if not (self.is_train or view.is_tile):
                view = replace(view, backbone_zoom=self.options.VIEWS.LABEL_ZOOM or 1.0)
            if is_query.any():
                visible = replace(objects, is_query=is_query)[contains_points(region, pixels)]
                tiles.append(replace(sample, objects=visible, view=view))
        return tiles


def build_mapper(cfg: CfgNode, is_train: bool, cache: Cache | None = None) -> ClickMapper:
    if cfg.INPUT.MAPPER not in MAPPER_REGISTRY:
        raise UserError(f"INPUT.MAPPER {cfg.INPUT.MAPPER} is not a registered mapper.")
    return MAPPER_REGISTRY.get(cfg.INPUT.MAPPER)(cfg, is_train, cache)
