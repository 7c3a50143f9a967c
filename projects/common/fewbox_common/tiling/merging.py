"""Selecting detections and merging those of an image's tiles."""

from collections.abc import Sequence

import cv2
import numpy as np

from fewbox_common.geometry import compute_centers, compute_sizes, contains_points
from fewbox_common.metrics.tables import BoxTable
from fewbox_common.tiling.views import View

SEAM_FRACTION = 0.25  # of a tile's margin, in which both it and its neighbour keep detections


def suppress_overlaps(detections: BoxTable, threshold: float) -> BoxTable:
    """Apply non-maximum suppression within each class, and sort by descending score."""
    boxes = np.hstack([detections.boxes[:, :2], compute_sizes(detections.boxes)]).tolist()
    columns = boxes, detections.values.tolist(), detections.classes.tolist()
    return detections[np.array(cv2.dnn.NMSBoxesBatched(*columns, 0, threshold), int)]


def merge_tiles(
    parts: Sequence[tuple[View, BoxTable]], margin: float, threshold: float
) -> BoxTable:
    """Return each object once. A view of the whole image adds those too large for a tile."""
    kept = []
    for view, table in parts:
        is_large = compute_sizes(table.boxes).max(1) > margin
        kept.append(
            table[
                mark_owned(table.boxes, view, SEAM_FRACTION * margin) if view.is_tile else is_large
            ]
        )
    return suppress_overlaps(BoxTable.join(kept), threshold)


def mark_owned(boxes: np.ndarray, view: View, seam: float = 0) -> np.ndarray:
    """Return whether each box is centered in the view's core, and not cut by a tile's edge."""
    is_cut = (abs(boxes - view.region) < 1 / view.scale) & np.not_equal(view.region, view.core)
    core = view.core + seam * np.array([-1, -1, 1, 1])
    return contains_points(core, compute_centers(boxes)) & ~is_cut.any(1)
