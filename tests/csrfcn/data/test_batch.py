import math

import pytest
import torch
from detector_helpers import TINY_PAPER_CONFIG, collate_samples, create_bundle, create_sample

from fewbox_common.ops.boxes import Proposals


@pytest.mark.parametrize(
    ("is_crowd", "is_complete", "expected_sampled", "expected_matches"),
    [
        (False, True, [True, True, False], [0, -1, -1]),
        (False, False, [True, False, False], [0, -1, -1]),
        (True, True, [False, True, False], [-1, -1, -1]),
    ],
)
def test_crowds_padding_and_incomplete_images_supply_no_negatives(
    is_crowd, is_complete, expected_sampled, expected_matches
):
    """The candidates are on the box, beside it, and padding."""
    model = create_bundle(TINY_PAPER_CONFIG).model
    targets = collate_samples(model, create_sample((0, 0, 40, 40), iscrowd=is_crowd)).targets
    targets = targets._replace(is_complete=torch.tensor([is_complete]))
    boxes = torch.tensor([[[0.0, 0, 40, 38], [50, 0, 90, 40], [0, 0, 40, 40]]])
    candidates = Proposals(boxes, torch.tensor([[0, 0, -math.inf]]))
    matcher = model.roi_heads.proposal_matcher
    is_sampled, matches = targets.sample_candidates(candidates, matcher, 8, 0.5)
    assert (is_sampled.tolist(), matches.tolist()) == ([expected_sampled], [expected_matches])
