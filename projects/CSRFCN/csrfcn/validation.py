"""Validating a detector on boxed images that it has not trained on."""

import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np

from csrfcn.config import DEFAULT_CONFIDENT_SCORE
from csrfcn.evaluation import add_related_classes
from csrfcn.predictor import DetectionPredictor
from fewbox_common.data.cache import Cache
from fewbox_common.data.samples import Sample, tabulate_ground_truth
from fewbox_common.engine.saved_model import ModelBundle
from fewbox_common.metrics import matching
from fewbox_common.metrics.average_precision import score_classes, summarize_scores
from fewbox_common.metrics.estimate import MIN_IMAGES
from fewbox_common.metrics.tables import BoxTable, group_rows

THRESHOLDS = np.arange(15, 71, 5) / 100


def validate_detector(
    bundle: ModelBundle, cache: Cache | None, images: Sequence[Sample], deadline: float
) -> dict[str, Any] | None:
    """Return COCO's metrics in percent. Unless TEST.CONFIDENT_SCORE is set, maximise F1 by it."""
    tables = []
    with closing(DetectionPredictor(bundle, cache).predict(images)) as results:
        for index, result in enumerate(results):
            result.detections.images[:] = index
            tables.append(result.detections)
            if len(tables) >= MIN_IMAGES and time.monotonic() > deadline:
                break
    if len(tables) < MIN_IMAGES:
        return None
    truth = tabulate_ground_truth([image.objects for image in images[: len(tables)]])
    truth = add_related_classes(truth, bundle.cfg.MODEL.HIERARCHY.PAIRS)
    detections = BoxTable.join(tables)
    scores = {bundle.classes[k]: v for k, v in score_classes(truth, detections, "coco").items()}
    configured = bundle.cfg.TEST.CONFIDENT_SCORE
    thresholds = THRESHOLDS if configured == DEFAULT_CONFIDENT_SCORE else np.array([configured])
    threshold, precision, recall = find_best_threshold(truth, detections, thresholds)
    bundle.update_config("TEST.CONFIDENT_SCORE", threshold)
    counts = {"images": len(tables), "boxes": int((truth.values == 0).sum())}
    at_threshold = {"precision": 100 * precision, "recall": 100 * recall}
    return counts | summarize_scores(scores, "coco") | at_threshold


def find_best_threshold(
    truth: BoxTable, detections: BoxTable, thresholds: np.ndarray = THRESHOLDS
) -> tuple[float, float, float]:
    """Return the minimum score with the best F1 at IoU 0.5, and its precision and recall."""
    detections = detections[np.argsort(-detections.values, kind="stable")]
    outcomes = np.full(len(detections), matching.FALSE_POSITIVE)
    true_rows = dict(group_rows(truth.images << 32 | truth.classes))
    for key, rows in group_rows(detections.images << 32 | detections.classes):
        if key in true_rows:
            expected, boxes = truth[true_rows[key]], detections.boxes[rows]
            outcomes[rows] = matching.match_coco(boxes, expected.boxes, expected.values > 0)[0]
    is_kept = detections.values >= thresholds[:, None]
    true_positives = (is_kept & (outcomes == matching.TRUE_POSITIVE)).sum(1)
    positives = (is_kept & (outcomes != matching.IGNORED)).sum(1)
    object_count = (truth.values == 0).sum()
    f1 = 2 * true_positives / (positives + object_count)
    ties = np.flatnonzero(f1 == f1.max())
    best = ties[len(ties) // 2]
    precision = true_positives[best] / max(1, positives[best])
    return float(thresholds[best]), float(precision), float(true_positives[best] / object_count)
