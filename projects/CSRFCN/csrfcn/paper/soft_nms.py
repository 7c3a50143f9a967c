"""Gaussian soft-NMS for boxes that all classes share."""

import numpy as np

from fewbox_common.geometry import compute_iou
from fewbox_common.metrics.tables import BoxTable


def apply_soft_nms(
    boxes: np.ndarray, scores: np.ndarray, sigma: float, min_score: float, limit: int
) -> BoxTable:
    """Return the best detections, from (boxes, classes) `scores`.

    This equals soft-NMS in each class, then the best `limit` of all. A class's best score never
    decays, so only the best `limit` classes can appear, and more classes cost next to nothing.
    """
    classes = np.argsort(-scores.max(0), kind="stable")[:limit]
    remaining = scores.T[classes]
    decays = np.exp(-(compute_iou(boxes[:, None], boxes) ** 2) / sigma)
    np.fill_diagonal(decays, 0)
    best, rows = remaining.max(1), list[tuple[float, ...]]()
    while len(rows) < limit and len(best) and best[row := best.argmax()] > min_score:
        index = remaining[row].argmax()
        rows.append((0, classes[row], *boxes[index], best[row]))
        remaining[row] *= decays[index]
        best[row] = remaining[row].max()
    return BoxTable.from_rows(rows)
