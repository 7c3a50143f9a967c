"""Detecting objects with a trained model, in tiles where an image is large."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import torch

from csrfcn.data.batch import DetectionBatch, DetectionInput
from csrfcn.data.mappers import build_mapper
from fewbox_common.annotations import Object, Origin
from fewbox_common.config.devices import enable_autocast
from fewbox_common.data.cache import Cache
from fewbox_common.data.samples import Sample
from fewbox_common.engine.features import ImageCollator
from fewbox_common.engine.saved_model import ModelBundle
from fewbox_common.metrics.tables import BoxTable
from fewbox_common.tiling.merging import mark_owned, merge_tiles

MIN_TILING_GAIN = 2  # tiles must promise this many times the objects that the whole image shows


@dataclass
class DetectionResult:
    """In the image file's coordinates."""

    sample: Sample
    detections: BoxTable  # the best first
    proposals: np.ndarray | None = None  # (K, 4), unless the image was tiled

    def create_objects(self, classes: Sequence[str]) -> list[Object]:
        table = self.detections
        boxes, scores = table.boxes.round(2).tolist(), table.values.round(5).tolist()
        rows = zip(table.classes.tolist(), boxes, scores, strict=True)
        return [
            Object(classes[label], (x1, y1, x2, y2), origin=Origin.PREDICTED, score=score)
            for label, (x1, y1, x2, y2), score in rows
            if x1 < x2 and y1 < y2
        ]


class DetectionPredictor:
    def __init__(
        self,
        bundle: ModelBundle,
        cache: Cache | None = None,
        is_interactive: bool = False,
        class_indices: Sequence[int] | None = None,  # the only classes to detect
    ) -> None:
        self.cfg, self.model, self.is_interactive = bundle.cfg, bundle.model.eval(), is_interactive
        self.mapper = build_mapper(self.cfg, False, cache)
        self.collator = ImageCollator(self.model.encoder, cache)
        indices = range(len(bundle.classes)) if class_indices is None else class_indices
        self.class_indices = np.array(indices, int)

    def predict(self, images: Iterable[Sample]) -> Generator[DetectionResult]:
        """Yield a result for each image, in order."""
        margin = self.cfg.INPUT.VIEWS.TILE_MARGIN
        threshold = self.cfg.MODEL.ROI_HEADS.NMS_THRESH_TEST
        views = self._iter_views(images)
        stream = self.collator.map_batches(self.mapper, self._run_batch, views, self.is_interactive)
        with closing(stream):
            for _, (first, *others) in groupby(stream, lambda result: result.sample.index):
                if not others:
                    yield first
                    continue
                parts = [(r.sample.view, r.detections) for r in (first, *others) if r.sample.view]
                yield DetectionResult(first.sample, merge_tiles(parts, margin, threshold))

    def _iter_views(self, images: Iterable[Sample]) -> Iterator[Sample]:
        for index, image in enumerate(images):
            views, tiles = self.mapper.propose_views(replace(image, index=index))
            yield from views + tiles if tiles and self._is_wide_field(views[0], tiles) else views

    @torch.no_grad()
    def _run_batch(self, inputs: list[DetectionInput]) -> list[DetectionResult]:
        with enable_autocast(self.cfg):
            images = self.collator.collate_images([entry.image for entry in inputs])
            classes = torch.from_numpy(self.class_indices).to(self.collator.device)
            boxes, scores, proposals = self.model(DetectionBatch(images, class_indices=classes))
        results, columns = [], (boxes, scores, proposals.boxes, proposals.is_valid)
        arrays = (column.cpu().numpy() for column in columns)
        for entry, boxes, scores, rois, is_valid in zip(inputs, *arrays, strict=True):
            table = self.model.roi_heads.select_detections(boxes, scores)
            size = self.collator.get_size(entry.image)
            table.classes = self.class_indices[table.classes]
            table.values = table.values.astype(float)
            table.boxes = entry.image.map_to_file(table.boxes, size)
            rois = entry.image.map_to_file(rois[is_valid], size)
            results.append(DetectionResult(entry.sample, table, rois))
        return results

    def _is_wide_field(self, whole: Sample, tiles: list[Sample]) -> bool:
        """Whether a large image shows more objects, and not the same ones in more pixels."""

        def count_objects(sample: Sample) -> int:
            table = self._run_batch([self.mapper(sample)])[0].detections
            assert sample.view
            is_confident = table.values >= self.cfg.TEST.CONFIDENT_SCORE
            return (mark_owned(table.boxes, sample.view) & is_confident).sum()

        probes = [tiles[index] for index in {len(tiles) * quarter // 4 for quarter in (1, 2, 3)}]
        estimate = sum(map(count_objects, probes)) * len(tiles) / len(probes)
        return estimate > MIN_TILING_GAIN * count_objects(whole)
