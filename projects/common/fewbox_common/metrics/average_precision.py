"""Average precision per class, as COCO, Pascal VOC and ILSVRC define it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fewbox_common.metrics import matching
from fewbox_common.metrics.tables import BoxTable, group_rows

MATCHERS = {"coco": matching.match_coco, "voc": matching.match_voc, "ilsvrc": matching.match_ilsvrc}
RECALLS = np.linspace(0, 1, 101)
IOU_75_INDEX = 5  # among COCO's thresholds
COCO_LIMIT = 100  # boxes of one class in one image


@dataclass
class ClassScore:
    """Fractions between 0 and 1, for each of the metric's T thresholds of IoU."""

    ap: np.ndarray  # (T,)
    recall: np.ndarray  # (T,)
    curves: np.ndarray  # (T, 101): the interpolated precision at each of RECALLS
    true_boxes: int


def score_classes(
    truth: BoxTable, predictions: BoxTable, metric: str, limit: int = 0
) -> dict[int, ClassScore]:
    """Score each class that has ground truth, on at most `limit` predictions per image."""
    predictions = predictions[np.lexsort((predictions.images, -predictions.values))]
    prediction_rows, no_rows = dict(group_rows(predictions.classes)), np.zeros(0, int)
    return {
        label: _score_class(
            truth[rows], predictions[prediction_rows.get(label, no_rows)], metric, limit
        )
        for label, rows in group_rows(truth.classes)
        if not truth.values[rows].all()
    }


def _score_class(truth: BoxTable, predictions: BoxTable, metric: str, limit: int) -> ClassScore:
    threshold_count = len(matching.COCO_THRESHOLDS) if metric == "coco" else 1
    outcomes = np.full((threshold_count, len(predictions)), matching.FALSE_POSITIVE, np.int8)
    true_rows, is_crowd = dict(group_rows(truth.images)), truth.values > 0
    for image, rows in group_rows(predictions.images):
        counted = rows[: limit or None]
        outcomes[:, rows[len(counted) :]] = matching.IGNORED
        if (targets := true_rows.get(image)) is not None:
            boxes = (predictions.boxes[counted], truth.boxes[targets])
            outcomes[:, counted] = MATCHERS[metric](*boxes, is_crowd[targets])
    total = int((~is_crowd).sum())
    aps, recalls, curves = [], [], []
    for row in outcomes:
        is_true_positive = row[row != matching.IGNORED] == matching.TRUE_POSITIVE
        true_positives = is_true_positive.cumsum()
        precision = np.append(true_positives / np.arange(1, len(true_positives) + 1), 0)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        curves.append(envelope[np.searchsorted(true_positives / total, RECALLS)])
        recalls.append(is_true_positive.sum() / total)
        area = envelope[:-1][is_true_positive].sum() / total
        aps.append(curves[-1].mean() if metric == "coco" else area)
    return ClassScore(np.array(aps), np.array(recalls), np.array(curves), total)


def get_default_limit(truth: BoxTable, metric: str) -> int:
    """Return COCO's limit, or 0 (no limit) if an image has more ground truth boxes than that."""
    return COCO_LIMIT if metric == "coco" and np.bincount(truth.images).max() <= COCO_LIMIT else 0


def summarize_scores(scores: dict[str, ClassScore], metric: str) -> dict[str, Any]:
    """Return the mean and per-class metrics, as unrounded percentages."""
    metrics = {name: _compute_metrics(score, metric) for name, score in scores.items()}
    keys = next(iter(metrics.values()))
    result: dict[str, Any] = {
        key: float(np.mean([values[key] for values in metrics.values()])) for key in keys
    }
    for key in keys:
        result_key = "per_class" if key == "AP" else f"per_class_{key}"
        result[result_key] = {name: values[key] for name, values in metrics.items()}
    return result


def _compute_metrics(score: ClassScore, metric: str) -> dict[str, float]:
    fractions = {"AP": score.ap.mean()}
    if metric == "coco":
        fractions.update(AP50=score.ap[0], AP75=score.ap[IOU_75_INDEX])
    elif metric == "voc":
        fractions["AP11"] = score.curves[0, ::10].mean()  # VOC2007's 11 points
    fractions["AR"] = score.recall.mean()
    return {key: 100 * float(fraction) for key, fraction in fractions.items()}
