from pathlib import Path

import pytest
import torch
from labeller_helpers import build_tiny_bundle, compute_click_ious, create_clicks, predict_objects
from paper_helpers import create_input
from torch import nn

from fewbox_common.data.batch import ImageBatch
from fewbox_common.engine.saved_model import load_model
from fewbox_common.errors import UserError
from group_rcnn.config import PROJECT
from group_rcnn.data.batch import collate_clicks
from group_rcnn.lite.click_context import ClickContext
from group_rcnn.lite.ensemble import build_ensemble


def test_an_ensemble_gives_each_part_of_the_rows_to_its_own_network():
    def build_network():
        return nn.Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Linear(5, 2))

    torch.manual_seed(0)
    networks = [build_network() for _ in range(3)]
    torch.manual_seed(0)
    ensemble, rows = build_ensemble(build_network, 3), torch.randn(6, 3)
    expected = [network(part) for network, part in zip(networks, rows.split(2), strict=True)]
    torch.testing.assert_close(ensemble(rows), torch.cat(expected))


def test_each_row_reads_the_map_of_its_own_member_and_image():
    maps = torch.tensor([[1.0, 10.0], [2.0, 20.0]]).view(2, 2, 1, 1, 1)
    inputs = [create_input([[0, 0, 2, 2]] * 2, [5, 6], size=(8, 8))] * 2
    batch = collate_clicks(inputs, ImageBatch(torch.full((2, 2), 8.0)), 0.45)
    context = ClickContext(batch, maps, 8, torch.tensor([[0, 1], [1, 1]]), repeats=2)
    assert context.click_features[:, 0].tolist() == [1] * 4 + [10] * 4 + [2] * 4 + [20] * 4
    assert context.classes.tolist() == [5, 6, 5, 6, 6, 6, 6, 6] * 2


def test_members_that_cannot_split_a_group_evenly_are_refused():
    with pytest.raises(UserError, match="must be a multiple"):
        build_tiny_bundle("MODEL.NECK.MAPS", 2)


def test_a_tiny_ensemble_overfits_and_loads_again(trained_ensemble, overlapping):
    assert (compute_click_ious(trained_ensemble, overlapping) > 0.7).all()
    overrides = ["MODEL.DEVICE", "cpu", "MODEL.PRECISION", "fp32"]
    loaded = load_model(PROJECT, Path(trained_ensemble.cfg.OUTPUT_DIR), overrides)
    samples = [create_clicks(overlapping)]
    assert predict_objects(loaded, samples) == predict_objects(trained_ensemble, samples)
