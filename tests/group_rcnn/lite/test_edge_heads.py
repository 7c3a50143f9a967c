import numpy as np
import pytest
import torch
from labeller_helpers import compute_click_ious, create_clicks, predict_objects, stack_boxes

MODULE = "group_rcnn.lite.edge_heads"


def count_rows_by_pass(stage, bundle, sample):
    """Return the number of boxes in each of the stage's passes, which must end in good boxes."""
    row_counts = []
    with stage.register_forward_hook(lambda _, __, output: row_counts.append(len(output.boxes))):
        assert (compute_click_ious(bundle, sample) > 0.7).all()
    return row_counts


@pytest.mark.parametrize(("converged_iou", "expected"), [(0.0, [4]), (1.1, [4, 4])])
def test_the_pixel_stage_is_repeated_only_where_its_starts_disagree(
    trained, overlapping, monkeypatch, converged_iou, expected
):
    monkeypatch.setattr(f"{MODULE}.CONVERGED_IOU", converged_iou)
    assert count_rows_by_pass(trained.model.roi_heads.pixel, trained, overlapping) == expected


@pytest.mark.parametrize(("side", "expected"), [(16, [6, 6]), (12, [])])
def test_the_fine_stage_skips_boxes_smaller_than_a_cell(
    trained, overlapping, monkeypatch, side, expected
):
    """A cell is 16 backbone pixels, which are 15.8 pixels of this image."""
    monkeypatch.setattr(f"{MODULE}.compute_sizes", lambda boxes: 0 * boxes[..., :2] + side)
    assert count_rows_by_pass(trained.model.roi_heads.fine, trained, overlapping) == expected


def test_the_branches_for_a_gpu_give_the_same_boxes(trained, boxed, monkeypatch):
    monkeypatch.setattr(trained.model.roi_heads, "stride", 24)  # so that some boxes skip a stage
    (expected,) = predict_objects(trained, [create_clicks(boxed[0])])
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    (actual,) = predict_objects(trained, [create_clicks(boxed[0])])
    np.testing.assert_allclose(stack_boxes(actual), stack_boxes(expected), atol=1 / 16)


def test_a_click_gets_the_same_box_whichever_others_skip_a_pass(trained, boxed, monkeypatch):
    monkeypatch.setattr(trained.model.roi_heads, "stride", 24)
    monkeypatch.setattr(f"{MODULE}.CONVERGED_IOU", 0.9)
    samples, results = list(map(create_clicks, boxed[:6])), []
    for chunk_size in (32, 1):
        monkeypatch.setattr(f"{MODULE}.CLICK_CHUNK_SIZE", chunk_size)
        results.append(np.concatenate(list(map(stack_boxes, predict_objects(trained, samples)))))
    np.testing.assert_allclose(*results, atol=1 / 16)
