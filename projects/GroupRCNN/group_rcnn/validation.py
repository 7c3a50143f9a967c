"""Validating and calibrating a labeller on boxed images that it has not trained on."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import torch
from detectron2.structures import Instances

from fewbox_common.data.cache import Cache
from fewbox_common.data.randomness import fork_generators
from fewbox_common.data.samples import Sample
from fewbox_common.engine.saved_model import ModelBundle
from fewbox_common.metrics.estimate import ValidationResult
from group_rcnn.data.clicks import simulate_clicks
from group_rcnn.predictor import ClickPredictor

UNIFORM_FRACTION = 0.1  # of the validation clicks; training has more, to suit any user
CLICKS_PER_OBJECT = 2


def calibrate_model(
    bundle: ModelBundle, cache: Cache | None, images: Sequence[Sample], deadline: float
) -> None:
    """Click the boxes of `images`, fit the calibration, and set `bundle.validation`."""
    with fork_generators(bundle.cfg.SEED, 3):
        clicked = [_click_boxes(image, bundle) for image in CLICKS_PER_OBJECT * [*images]]
    predictor = ClickPredictor(bundle, cache)
    predictor.uniform_fraction, predictor.uses_sam = UNIFORM_FRACTION, bundle.cfg.MODEL.SAM.ENABLED
    parts = []
    with closing(predictor.predict_views(clicked)) as results:
        for result in results:
            part, index = result.uncalibrated, result.sample.index
            objects = clicked[index].objects[part.indices.numpy()]
            part.targets = torch.from_numpy(objects.boxes).float()
            part.classes = torch.from_numpy(objects.classes)
            part.images = torch.full((len(part),), index % len(images))
            parts.append(part)
            if time.monotonic() > deadline:
                break
    raw, calibration = Instances.cat(parts), bundle.postprocessor.calibration
    ious = calibration.fit(raw, raw.targets, raw.images)
    columns = raw.images, raw.classes, ious, calibration(raw)[1]
    bundle.validation = [
        ValidationResult(image, bundle.classes[label], round(iou, 4), round(score, 4))
        for image, label, iou, score in zip(*(column.tolist() for column in columns), strict=True)
    ]


def _click_boxes(image: Sample, bundle: ModelBundle) -> Sample:
    objects, deviation = image.objects, bundle.cfg.INPUT.CLICK_DEVIATION
    points, is_query = objects.points.copy(), objects.is_example
    points[is_query] = simulate_clicks(objects.boxes[is_query], deviation, UNIFORM_FRACTION)
    return replace(image, objects=replace(objects, points=points, is_query=is_query))
