"""Boxing clicks with a trained model: tiling, test-time augmentation, SAM and calibration."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch
from detectron2.structures import Instances
from torch import Tensor

from fewbox_common.annotations import Box, Object, Origin
from fewbox_common.config.devices import enable_autocast
from fewbox_common.data.cache import Cache
from fewbox_common.data.samples import Sample
from fewbox_common.data.views import vary_view
from fewbox_common.engine.features import ImageCollator
from fewbox_common.engine.saved_model import ModelBundle
from fewbox_common.tiling.views import VARIATIONS
from group_rcnn.data.batch import ClickBoxes, ClickInput, collate_clicks
from group_rcnn.data.mappers import build_mapper
from group_rcnn.lite.fusion import fuse_candidates, score_by_agreement

GRID = 16  # corners are multiples of 1/16 pixel, so that x + width is exact in any file


@dataclass
class ViewResult:
    """Of one image or tile, on the CPU and in the image file's coordinates."""

    sample: Sample
    uncalibrated: Instances  # see postprocessing/calibration.py; it also has the queries' `indices`
    proposals: np.ndarray  # (n, 4)


class ClickPredictor:
    """Its attributes start from the model's config, and a caller may change them."""

    def __init__(
        self, bundle: ModelBundle, cache: Cache | None = None, is_interactive: bool = False
    ) -> None:
        self.bundle, self.cache, self.is_interactive = bundle, cache, is_interactive
        self.mapper = build_mapper(bundle.cfg, False, cache)
        self.collator = ImageCollator(bundle.model.eval().encoder, cache)
        self.uniform_fraction: float = bundle.cfg.INPUT.GIVEN_UNIFORM_SHARE
        self.view_count: int = min(bundle.cfg.INPUT.VIEWS.VOTING, len(VARIATIONS))
        self.uses_sam = bundle.cfg.MODEL.SAM.ENABLED and bundle.postprocessor.calibration.uses_sam

    def predict(
        self, images: Sequence[Sample], observe: Callable[[ViewResult], None] | None = None
    ) -> Generator[dict[int, Object]]:
        """Yield, for each image, its queries with their boxes, by ascending index."""
        with closing(self.predict_views(images)) as results:
            result = next(results, None)
            for index, image in enumerate(images):
                objects: dict[int, Object] = {}
                while result and result.sample.index == index:
                    if observe:
                        observe(result)
                    objects.update(self._iter_objects(result.uncalibrated, image))
                    result = next(results, None)
                yield dict(sorted(objects.items()))

    def predict_views(self, images: Sequence[Sample]) -> Generator[ViewResult]:
        """Yield a result for each image or tile that has queries, in order."""
        views = self.mapper.split_samples(images)
        return self.collator.map_batches(self.mapper, self._run_batch, views, self.is_interactive)

    def _run_model(self, inputs: list[ClickInput]) -> ClickBoxes:
        with enable_autocast(self.bundle.cfg):
            images = self.collator.collate_images([entry.image for entry in inputs])
            return self.bundle.model(collate_clicks(inputs, images, self.uniform_fraction))

    def _run_batch(self, inputs: list[ClickInput]) -> list[ViewResult]:
        boxes, scores, groups = self._run_model(inputs)
        if inputs[0].sample.view and self.view_count > 1:
            others = [self._run_variation(inputs, index) for index in range(1, self.view_count)]
            candidates = torch.stack([torch.cat([boxes, scores[..., None]], 2), *others], 2)
            fused = fuse_candidates(candidates)
            boxes, scores = fused[..., :4], score_by_agreement(fused, candidates)
        proposals = groups.boxes if groups.ungrouped is None else groups.ungrouped[:, None]
        rows = zip(inputs, boxes.cpu(), scores.cpu(), proposals.cpu(), strict=True)
        return [self._create_result(*row) for row in rows]

    def _run_variation(self, inputs: list[ClickInput], variation: int) -> Tensor:
        """Return (B, Q, 5) candidates in the coordinates of `inputs`."""
        varied = [self.mapper(vary_view(entry.sample, variation)) for entry in inputs]
        boxes, scores, _ = self._run_model(varied)
        if VARIATIONS[variation][2]:
            widths = boxes.new_tensor([entry.image.size[0] for entry in inputs])
            boxes[..., ::2] = widths[:, None, None] - boxes[..., ::2].flip(-1)
        return torch.cat([boxes, scores[..., None]], 2)

    def _create_result(
        self, entry: ClickInput, boxes: Tensor, scores: Tensor, proposals: Tensor
    ) -> ViewResult:
        image, queries = entry.image, entry.objects[entry.objects.is_query]
        boxes, scores, proposals = (column[: len(queries)] for column in (boxes, scores, proposals))
        points = torch.from_numpy(queries.points).float()

        def map_to_file(coordinates: Tensor) -> Tensor:
            return torch.from_numpy(image.map_to_file(coordinates.numpy(), image.size)).float()

        result = Instances((0, 0), boxes=map_to_file(boxes), points=map_to_file(points))
        zoom = (np.subtract(image.region[2:], image.region[:2]) / image.size).mean()
        result.scores, result.zoom = scores, torch.full_like(scores, zoom)
        result.indices = torch.from_numpy(queries.indices)
        if self.uses_sam:
            with enable_autocast(self.bundle.cfg):
                sam_boxes, scores = self.bundle.postprocessor.sam(image, boxes, points, self.cache)
            result.sam_boxes, result.sam_scores = map_to_file(sam_boxes), scores
        return ViewResult(entry.sample, result, map_to_file(proposals.flatten(0, 1)).numpy())

    def _iter_objects(self, raw: Instances, image: Sample) -> Iterator[tuple[int, Object]]:
        columns = raw.indices, *self.bundle.postprocessor.calibration(raw)
        for index, box, score in zip(*(column.tolist() for column in columns), strict=True):
            (x, y), id = image.objects.points[index].tolist(), image.objects.ids[index]
            label = self.bundle.classes[image.objects.classes[index]]
            box = _round_box(box, x, y, image)
            yield index, Object(label, box, (x, y), Origin.PREDICTED, round(score, 5), id=id)


def _round_box(box: Sequence[float], x: float, y: float, image: Sample) -> Box:
    """Round the box, and keep it inside the image and around its click."""
    return (
        max(0.0, math.floor(min(box[0] + 0.5 / GRID, x - 0.5) * GRID) / GRID),
        max(0.0, math.floor(min(box[1] + 0.5 / GRID, y - 0.5) * GRID) / GRID),
        min(image.width, math.ceil(max(box[2] - 0.5 / GRID, x + 0.5) * GRID) / GRID),
        min(image.height, math.ceil(max(box[3] - 0.5 / GRID, y + 0.5) * GRID) / GRID),
    )
