"""The paper's metrics, on values computed by hand."""

import numpy as np
import pytest
from labeller_helpers import create_box

from fewbox_common.annotations import Object
from fewbox_common.data.samples import Objects
from group_rcnn.evaluation import compute_ap_by_crowding, compute_recall_by_size, is_crowded

FIRST, NEAR = create_box(0, 0, 10, 10), create_box(9, 9, 20, 20)


def test_crowded_means_two_of_a_class_overlap():
    apart = create_box(10, 0, 20, 10)
    assert is_crowded(Objects.from_dicts([FIRST, NEAR]))
    assert not is_crowded(Objects.from_dicts([FIRST, NEAR | {"category_id": 1}, apart]))
    assert not is_crowded(Objects.from_dicts([FIRST, NEAR | {"iscrowd": 1}]))


def test_ap_is_computed_for_crowded_images_and_the_rest():
    truths = [Objects.from_dicts([FIRST, NEAR]), Objects.from_dicts([FIRST])]
    rows = [[(FIRST, 0.9), (NEAR, 0.8)], [(NEAR, 0.1)]]
    predictions = [[Object("a", box["bbox"], score=score) for box, score in row] for row in rows]
    scores = compute_ap_by_crowding(truths, ["a"], predictions)
    expected = {"bbox": 100 * 67 / 101, "crowded": 100, "non_crowded": 0}
    assert {name: part["AP"] for name, part in scores.items()} == pytest.approx(expected)


def test_recall_is_by_the_annotated_area_or_else_that_of_the_box():
    large = create_box(0, 0, 100, 100)
    rows = [[large | {"area": 50}, create_box(0, 0, 5, 5)], [large]]
    best_ious = [np.array([0.5, 0.49]), np.array([0.9])]
    recall = compute_recall_by_size(list(map(Objects.from_dicts, rows)), best_ious)
    assert recall == pytest.approx({"AR": 200 / 3, "ARs": 50, "ARl": 100})
