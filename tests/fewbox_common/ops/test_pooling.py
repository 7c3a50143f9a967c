"""The CPU's matrix products against torchvision's operators."""

import pytest
import torch
from detector_helpers import sample_boxes
from torchvision.ops import ps_roi_align, roi_align

from fewbox_common.ops.pooling import pool_mean, pool_position_sensitive


@pytest.fixture(params=["matrix products", "the GPU's operators"])
def boxes(request, monkeypatch):
    if request.param != "matrix products":  # torchvision has CPU kernels for that branch too
        monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    torch.manual_seed(0)
    return sample_boxes(2, 20, size=(13, 9))


def test_position_sensitive_pooling_equals_torchvision(boxes):
    maps = torch.randn(2, 6 * 7 * 7, 9, 13)
    expected = ps_roi_align(maps, list(boxes), 7, sampling_ratio=2).mean((2, 3))
    actual = pool_position_sensitive(maps.permute(0, 2, 3, 1).unflatten(3, (6, 7, 7)), boxes)
    torch.testing.assert_close(actual.flatten(0, 1), expected)


def test_mean_pooling_equals_torchvision(boxes):
    maps = torch.randn(2, 5, 9, 13)
    expected = roi_align(maps, list(boxes), 7, sampling_ratio=2, aligned=True).mean((2, 3))
    actual = pool_mean(maps.permute(0, 2, 3, 1), boxes, 7)
    torch.testing.assert_close(actual.flatten(0, 1), expected)


def test_padding_boxes_pool_to_finite_values(boxes):
    maps, padding = torch.randn(2, 9, 13, 6, 3, 3), torch.zeros_like(boxes)
    assert pool_position_sensitive(maps, padding).isfinite().all()
    assert pool_mean(maps.flatten(3), padding, 3).isfinite().all()
