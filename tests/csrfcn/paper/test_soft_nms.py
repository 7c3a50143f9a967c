import numpy as np
import pytest
import torch
from detector_helpers import sample_boxes
from torchvision.ops import box_iou

from csrfcn.paper.soft_nms import apply_soft_nms


@pytest.mark.parametrize(("class_count", "limit"), [(3, 1000), (40, 15)])
def test_soft_nms_equals_one_class_at_a_time(class_count, limit):
    boxes, scores = sample_boxes(25), torch.rand(25, class_count) ** 8
    decays, rows = (-box_iou(boxes, boxes).square() / 0.5).exp().tolist(), []
    for label, column in enumerate(scores.T.tolist()):
        remaining = dict(enumerate(column))
        while remaining:
            best = max(remaining, key=remaining.get)
            rows.append((remaining.pop(best), label, best))
            remaining = {index: score * decays[best][index] for index, score in remaining.items()}
    rows = [row for row in sorted(rows, reverse=True) if row[0] > 0.01][:limit]
    expected_scores, labels, indices = map(list, zip(*rows, strict=True))
    actual = apply_soft_nms(boxes.numpy(), scores.numpy(), 0.5, 0.01, limit)
    assert actual.classes.tolist() == labels
    np.testing.assert_array_equal(actual.boxes, boxes[indices].numpy())
    assert actual.values == pytest.approx(expected_scores, rel=1e-4)
