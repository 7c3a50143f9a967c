import math

import pytest
import torch
from paper_helpers import create_input

from fewbox_common.data.batch import ImageBatch
from fewbox_common.modeling.edges import RoIs
from group_rcnn.config import PROJECT
from group_rcnn.data.batch import collate_clicks
from group_rcnn.lite.click_context import ClickContext
from group_rcnn.lite.click_evidence import ClickEvidence, compute_crowding_penalty

# Low edges lie at 40 or 0 in x and in y, and high ones at 60 or 100, all equally probable.
EDGE_POSITIONS = torch.tensor([[40.0, 60.0], [0.0, 100.0]])


def create_context(points, classes, uniform_fraction=0.45):
    """Return the context of the first click."""
    entry = create_input([[0, 0, 1, 1]] * len(points), classes, points, (100, 100))
    batch = collate_clicks([entry], ImageBatch(torch.full((1, 2), 100.0)), uniform_fraction)
    return ClickContext(batch, torch.zeros(1, 1, 2, 2, 1), 50, torch.tensor([[0]]), 1)


def compute_far_edge_probabilities(context, is_flipped=False, nested_fraction=0.0):
    """Return left, top, right and bottom."""
    cfg, box = PROJECT.create_default_config(), torch.tensor([[30.0, 30.0, 70.0, 70.0]])
    cfg.MODEL.EDGE_HEADS.NESTED_SHARE = nested_fraction
    rois = RoIs.from_boxes(box, cfg.MODEL.EDGE_HEADS.CONTEXT, torch.tensor([is_flipped]))
    offsets = ((EDGE_POSITIONS - 50) / rois.sizes[0, 1]).expand(1, 2, 2, 2)
    uniform = torch.full_like(offsets, math.log(0.5))
    x, y = ClickEvidence(cfg).reweight_edges(context, rois, uniform, offsets)[0, :, 1].tolist()
    left, right = x[::-1] if is_flipped else x
    return [left, y[0], right, y[1]]


def test_a_single_click_like_those_in_training_changes_nothing():
    actual = compute_far_edge_probabilities(create_context([[45, 52]], [0]))
    assert actual == pytest.approx([0.5] * 4)


@pytest.mark.parametrize("is_flipped", [False, True])
@pytest.mark.parametrize(
    ("fraction", "weights"),  # computed by hand for the spans 0-60, 0-100, 40-60 and 40-100
    [(0.05, (1.054, 1.489, 0.124, 0.059)), (1.0, (0.951, 0.582, 2.033, 2.167))],
)
def test_a_click_weights_each_pair_of_edges_by_bayes_rule(fraction, weights, is_flipped):
    actual = compute_far_edge_probabilities(create_context([[42, 50]], [0], fraction), is_flipped)
    assert actual[0] == pytest.approx(sum(weights[:2]) / sum(weights), abs=1e-3)
    assert actual[2] == pytest.approx(sum(weights[1::2]) / sum(weights), abs=1e-3)


@pytest.mark.parametrize("is_flipped", [False, True])
@pytest.mark.parametrize(
    ("neighbour", "label", "nested_fraction", "expected"),
    [
        ([80, 50], 0, 0.05, [0.5, 0.5, 0.05, 0.5]),
        ([50, 20], 0, 0.2, [0.5, 0.2, 0.5, 0.5]),
        ([80, 50], 0, 0.7, [0.5] * 4),  # in this data, objects cross one another
        ([80, 50], 1, 0.05, [0.5] * 4),
        ([95, 95], 0, 0.05, [0.5] * 4),  # no edge alone encloses it
        ([50, 50], 0, 0.05, [0.5] * 4),  # a double click
    ],
)
def test_an_edge_encloses_a_neighbour_as_rarely_as_annotated_boxes_do(
    neighbour, label, nested_fraction, expected, is_flipped
):
    context = create_context([[50, 50], neighbour], [0, label])
    actual = compute_far_edge_probabilities(context, is_flipped, nested_fraction)
    assert actual == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("label", "expected"), [(0, 1 - 0.08 * math.exp(-0.5)), (1, 1)])
def test_a_neighbour_on_the_edge_lowers_the_score(label, expected):
    context = create_context([[50, 50], [70, 50]], [0, label])
    factor = compute_crowding_penalty(context, torch.tensor([[30.0, 40.0, 70.0, 60.0]]))
    assert factor.item() == pytest.approx(expected)
