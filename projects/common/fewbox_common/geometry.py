"""Box geometry, for NumPy arrays and torch tensors alike.

Boxes are (..., 4) x1, y1, x2, y2 and points are (..., 2). The leading axes broadcast, so
`compute_iou(first[:, None], second)` is the matrix of all pairs.
"""

from typing import Any

type Array = Any  # np.ndarray or torch.Tensor, without importing torch


def compute_centers(boxes: Array) -> Array:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def compute_sizes(boxes: Array) -> Array:
    return boxes[..., 2:] - boxes[..., :2]


def compute_areas(boxes: Array) -> Array:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def compute_iou(first: Array, second: Array, is_region: Array = False) -> Array:
    """Where `second` `is_region`, return the fraction of `first` that lies inside it."""
    sides = first[..., 2:].clip(max=second[..., 2:]) - first[..., :2].clip(min=second[..., :2])
    intersection = sides[..., 0].clip(min=0) * sides[..., 1].clip(min=0)
    union = compute_areas(first) + (1 - is_region) * (compute_areas(second) - intersection)
    return intersection / union.clip(min=1e-12)


def contains_points(boxes: Array, points: Array) -> Array:
    """Return whether each point is inside its box or on its edge."""
    return ((boxes[..., :2] <= points) & (points <= boxes[..., 2:])).all(-1)
