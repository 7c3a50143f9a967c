import numpy as np
import pytest
import torch
from detector_helpers import sample_boxes
from torchvision.ops import batched_nms

from fewbox_common.metrics.tables import BoxTable
from fewbox_common.tiling.merging import mark_owned, merge_tiles, suppress_overlaps
from fewbox_common.tiling.views import View, create_whole_view

MARGIN = 20
LEFT = View((0, 0, 120, 100), (0, 0, 100, 100), 1.0)
TRUE_POSITIVE = View((80, 0, 200, 100), (100, 0, 200, 100), 1.0)


def create_table(*boxes, score=0.9):
    return BoxTable.from_rows((0, 0, *box, score) for box in boxes)


@pytest.mark.parametrize(("count", "side"), [(0, 50), (300, 50), (300, 1), (300, 6000)])
def test_suppression_equals_torchvision(count, side):
    torch.manual_seed(0)
    boxes, scores = sample_boxes(count, size=(side, side)), torch.rand(count)
    classes = torch.randint(3, (count,))
    table = BoxTable(np.arange(count), classes.numpy(), boxes.numpy(), scores.numpy())
    expected = batched_nms(boxes, scores, classes, 0.5)
    assert suppress_overlaps(table, 0.5).images.tolist() == expected.tolist()


def test_a_tile_owns_uncut_boxes_that_are_centered_in_its_core():
    at_image_edge, cut, in_margin = (0, 0, 10, 10), (70, 10, 120, 30), (98, 10, 108, 20)
    boxes = np.array([at_image_edge, cut, in_margin])
    assert mark_owned(boxes, LEFT).tolist() == [True, False, False]
    assert mark_owned(boxes, LEFT, seam=5).tolist() == [True, False, True]


def test_an_object_on_the_seam_is_kept_once_with_its_best_score():
    # Each tile places the center in the other's core.
    left, right = create_table((93, 10, 109, 26), score=0.6), create_table((91, 10, 107, 26))
    merged = merge_tiles([(LEFT, left), (TRUE_POSITIVE, right)], MARGIN, 0.5)
    assert (merged.boxes.tolist(), merged.values.tolist()) == ([[91, 10, 107, 26]], [0.9])


def test_the_whole_view_adds_only_objects_too_large_for_a_tile():
    large, small = [40, 10, 160, 60], [10, 70, 20, 80]
    parts = [(create_whole_view(200, 100, 50), create_table(large, small))]
    parts += [(LEFT, create_table((40, 10, 120, 60))), (TRUE_POSITIVE, create_table())]
    assert merge_tiles(parts, MARGIN, 0.5).boxes.tolist() == [large]
