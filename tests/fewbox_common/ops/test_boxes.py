"""The batched operators against detectron2's and torchvision's, which take one image."""

import math

import pytest
import torch
import torch.nn.functional as F
from detector_helpers import sample_boxes
from detectron2.modeling.matcher import Matcher
from detectron2.modeling.sampling import subsample_labels
from torchvision import ops

from fewbox_common.ops.boxes import (
    Proposals,
    clip_boxes,
    compute_giou_loss,
    match_boxes,
    sample_labels,
    select_proposals,
)


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


def test_clipping_equals_torchvision_and_repairs_diverged_boxes():
    boxes, size = 2 * sample_boxes(20) - 25, torch.tensor([40.0, 30])
    assert clip_boxes(boxes, size).equal(ops.clip_boxes_to_image(boxes, (30, 40)))
    assert clip_boxes(torch.tensor([math.nan, -math.inf, math.inf, 5]), size).isfinite().all()


def test_the_giou_loss_and_its_gradient_equal_torchvision():
    boxes, targets = sample_boxes(50).requires_grad_(), sample_boxes(50)
    losses = compute_giou_loss(boxes, targets), ops.generalized_box_iou_loss(boxes, targets)
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss.sum(), boxes) for loss in losses))


@pytest.mark.parametrize("trim", [False, True])
@pytest.mark.parametrize("counts", [(60, 5), (60, 60), (999, 999)])
def test_proposals_equal_nms_image_by_image(counts, trim):
    boxes, logits = sample_boxes(3, 100), torch.randn(3, 100)
    logits[1, 10:] = logits[2] = -math.inf
    sizes = torch.tensor([[30.0, 40], [50, 50], [50, 50]])
    proposals, kept_counts = (
        select_proposals(Proposals(boxes, logits), sizes, counts, 0.5, trim),
        [],
    )
    for row, (width, height) in enumerate(sizes.tolist()):
        best = logits[row].argsort(descending=True)[: counts[0]]
        clipped = ops.clip_boxes_to_image(boxes[row], (height, width))
        best = best[(ops.box_area(clipped[best]) > 0) & logits[row, best].isfinite()]
        kept = best[ops.nms(clipped[best], logits[row, best], 0.5)[: counts[1]]]
        assert proposals.is_valid[row].sum() == len(kept)
        assert proposals.boxes[row, : len(kept)].equal(clipped[kept])
        assert proposals.logits[row, : len(kept)].equal(logits[row, kept])
        kept_counts.append(len(kept))
    assert proposals.logits.shape[1] == (max(kept_counts) if trim else min(counts[1], 100))


@pytest.mark.parametrize(
    "matcher", [Matcher([0.5], [0, 1]), Matcher([0.3, 0.7], [0, -1, 1], True)], ids=["roi", "rpn"]
)
def test_matching_equals_detectron2(matcher):
    ious = [ops.box_iou(sample_boxes(count), sample_boxes(200)) for count in (5, 2, 0)]
    padded = torch.stack([F.pad(matrix, (0, 0, 0, 5 - len(matrix))) for matrix in ious])
    for matrix, matches, labels in zip(ious, *match_boxes(padded, matcher), strict=True):
        expected_matches, expected_labels = matcher(matrix)
        assert labels.tolist() == expected_labels.tolist()
        assert matches[labels == 1].equal(expected_matches[labels == 1])


def test_sampling_takes_as_many_as_detectron2_and_covers_all_candidates():
    counts = [(20, 20), (2, 30), (10, 3), (0, 0)]
    labels = torch.tensor([[1] * p + [0] * n + [-1] * (40 - p - n) for p, n in counts])
    draws = [torch.stack(sample_labels(labels == 1, labels == 0, 16, 0.25)) for _ in range(60)]
    expected = [list(map(len, subsample_labels(row, 16, 0.25, 0))) for row in labels]
    assert all(masks.sum(2).T.tolist() == expected for masks in draws)
    assert torch.stack(draws).any(0).equal(torch.stack([labels == 1, labels == 0]))
