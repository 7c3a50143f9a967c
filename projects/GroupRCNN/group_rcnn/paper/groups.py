"""Selecting boxes group by group. N: groups. G: boxes in each."""

import torch
from detectron2.layers import batched_nms
from torch import Tensor


def select_best_in_groups(
    boxes: Tensor, scores: Tensor, labels: Tensor, threshold: float, count: int
) -> tuple[Tensor, Tensor]:
    """Return the `count` best boxes and scores of each group, out of (N, G, 4) and (N, G).

    NMS runs across the groups that have the same of the (N,) `labels`. A group that it leaves short
    takes back its own best suppressed boxes, and never another's.
    """
    is_kept = mark_kept_boxes(boxes, scores, labels[:, None].expand_as(scores), threshold)
    order = (scores.double() + 2 * is_kept).argsort(dim=1, descending=True, stable=True)[:, :count]
    return boxes.take_along_dim(order[..., None], 1), scores.gather(1, order)


def mark_kept_boxes(boxes: Tensor, scores: Tensor, labels: Tensor, threshold: float) -> Tensor:
    """Return (N, G): 1 for the boxes that NMS keeps, within each of the (N, G) `labels`."""
    kept = batched_nms(boxes.flatten(0, 1), scores.flatten(), labels.flatten(), threshold)
    return torch.zeros_like(scores).flatten().index_fill(0, kept, 1).view_as(scores)
