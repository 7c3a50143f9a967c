"""The IoU of boxes predicted from clicks with their ground truth."""

import numpy as np

from fewbox_common.annotations import AnnotationSet
from fewbox_common.geometry import compute_iou


def compute_ious_by_id(truth: AnnotationSet, predictions: AnnotationSet) -> np.ndarray:
    """Return each ground truth box's IoU with the prediction of its id, or 0 without one."""
    boxes = {item.id: item.box for _, item in predictions.iter_objects()}
    pairs = ((item.box, boxes.get(item.id)) for _, item in truth.iter_objects() if item.is_example)
    return np.array([compute_iou(*np.array([a, b], float)) if b else 0.0 for a, b in pairs])
