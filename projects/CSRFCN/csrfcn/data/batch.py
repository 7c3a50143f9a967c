"""What the detector takes and returns. Boxes are x1, y1, x2, y2 in backbone pixels.

B: images, of which the first Bb have boxes and the last Bt have tags. N: objects of each. T: tags
of each. K: proposals of each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.matcher import Matcher
from torch import Tensor

from fewbox_common.data.batch import ImageBatch, ImageInput, collate_column
from fewbox_common.data.samples import Objects, Sample
from fewbox_common.geometry import compute_iou
from fewbox_common.ops.boxes import Proposals, gather_rows, match_boxes, sample_labels

MAX_CROWD_IOU = 0.3  # for a negative


@dataclass
class DetectionInput:
    sample: Sample
    image: ImageInput
    objects: Objects  # the boxed ones, in fractions of the image's size


class Targets(NamedTuple):
    boxes: Tensor  # (Bb, N, 4)
    classes: Tensor  # (Bb, N)
    weights: Tensor  # (Bb, N) 1 for ground truth, less for pseudo-labels, 0 for crowds and padding
    is_crowd: Tensor  # (Bb, N): neither an object to train on nor background
    is_complete: Tensor  # (Bb,): whether all that has no box is background
    tags: Tensor  # (Bt, T); -1 for padding

    def sample_candidates(
        self, candidates: Proposals, matcher: Matcher, count: int, positive_fraction: float
    ) -> tuple[Tensor, Tensor]:
        """Return a (Bb, K) mask of random candidates, and the positives' objects, or else -1."""
        ious = compute_iou(self.boxes[:, :, None], candidates.boxes[:, None])
        ious = ious * candidates.is_valid[:, None]
        matches, labels = match_boxes(ious * (self.weights > 0)[..., None], matcher)
        in_crowd = (ious * self.is_crowd[..., None]).amax(1) > MAX_CROWD_IOU
        is_negative = (labels == 0) & ~in_crowd & self.is_complete[:, None] & candidates.is_valid
        is_positive, is_negative = sample_labels(labels == 1, is_negative, count, positive_fraction)
        return is_positive | is_negative, matches.where(is_positive, -1)

    def compute_box_loss(
        self, coder: Box2BoxTransform, boxes: Tensor, deltas: Tensor, matches: Tensor, beta: float
    ) -> Tensor:
        """Return the summed smooth L1 loss of (Bb, K, 4) `deltas`, where `matches` is not -1."""
        is_matched = matches[..., None] >= 0
        unit_box = torch.arange(4, device=boxes.device) // 2
        sources = boxes.where(is_matched, unit_box).flatten(0, 1)
        targets = gather_rows(self.boxes, matches).where(is_matched, unit_box).flatten(0, 1)
        expected = coder.get_deltas(sources, targets).view_as(deltas)
        return F.smooth_l1_loss(deltas * is_matched, expected, reduction="sum", beta=beta)


class DetectionBatch(NamedTuple):
    images: ImageBatch
    targets: Targets | None = None  # in training
    class_indices: Tensor | None = None  # outside training, the only classes to score


class Detections(NamedTuple):
    """Before thresholding and NMS."""

    boxes: Tensor  # (B, K, 4)
    scores: Tensor  # (B, K, classes); 0 for padding
    proposals: Proposals


def collate_targets(inputs: Sequence[DetectionInput], images: ImageBatch) -> DetectionBatch:
    """The boxed images must come before the tagged ones."""
    device, boxed = images.sizes.device, [entry for entry in inputs if not entry.sample.tags]
    objects = [entry.objects for entry in boxed]
    boxes = collate_column([o.boxes for o in objects], torch.float32, device)
    weights = [np.nan_to_num(o.weights, nan=1) * ~o.is_crowd for o in objects]
    tags = [np.array(entry.sample.tags) for entry in inputs[len(boxed) :]]
    targets = Targets(
        boxes * images.sizes[: len(boxed), None].tile(2),
        collate_column([o.classes for o in objects], torch.long, device),
        collate_column(weights, torch.float32, device),
        collate_column([o.is_crowd for o in objects], torch.bool, device),
        torch.tensor([entry.sample.is_complete for entry in boxed]).to(device, non_blocking=True),
        collate_column(tags, torch.long, device, fill=-1),
    )
    return DetectionBatch(images, targets)
