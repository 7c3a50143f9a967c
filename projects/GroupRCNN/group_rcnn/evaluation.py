"""The paper's metrics, in percent. A metric with nothing to measure is left out.

`truths` hold each image's ground truth, whose class indices refer to `classes`.
"""

from collections.abc import Sequence

import numpy as np

from fewbox_common.annotations import Object
from fewbox_common.data.samples import Objects, tabulate_ground_truth
from fewbox_common.geometry import compute_areas, compute_iou
from fewbox_common.metrics.average_precision import (
    get_default_limit,
    score_classes,
    summarize_scores,
)
from fewbox_common.metrics.tables import BoxTable

AREAS = {"AR": (0, np.inf), "ARs": (0, 32**2), "ARm": (32**2, 96**2), "ARl": (96**2, np.inf)}
RECALL_IOU = 0.5

type Scores = dict[str, dict[str, float]]
type Predictions = Sequence[Sequence[Object]]


def compute_ap(
    truths: Sequence[Objects],
    classes: Sequence[str],
    predictions: Predictions,
    metric: str = "coco",
) -> dict[str, float]:
    truth, indices = tabulate_ground_truth(truths), {name: i for i, name in enumerate(classes)}
    if truth.values.all():
        return {}
    predicted = BoxTable.from_rows(
        (image, indices[item.label], *item.box, item.score or 0)
        for image, objects in enumerate(predictions)
        for item in objects
        if item.box and item.label in indices
    )
    scores = score_classes(truth, predicted, metric, get_default_limit(truth, metric))
    metrics = summarize_scores({classes[index]: score for index, score in scores.items()}, metric)
    return {key: metrics[key] for key in metrics if key.startswith("AP")} | {"images": len(truths)}


def is_crowded(truth: Objects) -> bool:
    """Whether the boxes of two objects of one class overlap."""
    boxes, classes = truth.boxes[truth.is_example], truth.classes[truth.is_example]
    overlaps = (compute_iou(boxes[:, None], boxes) > 0) & (classes == classes[:, None])
    return bool(np.triu(overlaps, 1).any())


def compute_ap_by_crowding(
    truths: Sequence[Objects], classes: Sequence[str], predictions: Predictions
) -> Scores:
    """Return AP on all images, and on the crowded and the other images alone (Table 6)."""
    crowded = np.array(list(map(is_crowded, truths)))
    masks = {"bbox": np.ones_like(crowded), "crowded": crowded, "non_crowded": ~crowded}
    return {
        name: compute_ap([truths[i] for i in images], classes, [predictions[i] for i in images])
        for name, mask in masks.items()
        if (images := np.flatnonzero(mask).tolist())
    }


def compute_recall_by_size(
    truths: Sequence[Objects], best_ious: Sequence[np.ndarray]
) -> dict[str, float]:
    """Return the recall of proposals (Table 2), from each object's best IoU with any."""
    # COCO sizes an object by its mask, where the data set gives that area.
    areas = np.concatenate(
        [np.where(np.isnan(o.areas), compute_areas(o.boxes), o.areas) for o in truths]
    )
    is_example = np.concatenate([objects.is_example for objects in truths])
    is_recalled = np.concatenate(best_ious) >= RECALL_IOU
    return {
        name: 100 * float(is_recalled[mask].mean())
        for name, (low, high) in AREAS.items()
        if (mask := is_example & (areas >= low) & (areas < high)).any()
    }
