"""CUDA against the CPU, in fp32 unless a test says otherwise."""

from pathlib import Path

import numpy as np
import pytest
import torch
from labeller_helpers import (
    compute_click_ious,
    create_batch,
    create_clicks,
    predict_objects,
    stack_boxes,
    train_tiny_model,
)
from paper_helpers import build_paper_model, create_input
from torch.testing import assert_close

from fewbox_common.engine.saved_model import load_model
from fewbox_common.ops.sampling import crop_images, sample_grids
from group_rcnn.config import PROJECT

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.fixture(autouse=True)
def disable_tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)


def test_sampling_and_cropping_agree():
    positions, map_sizes = 13 * torch.rand(2, 5, 2, 6) - 2, torch.tensor([[9, 7], [6, 4]])
    arguments = torch.randn(2, 7, 9, 4), positions, map_sizes
    actual = sample_grids(*(tensor.cuda() for tensor in arguments)).cpu()
    assert_close(actual, sample_grids(*arguments), atol=1e-4, rtol=0)
    arguments = torch.rand(2, 3, 40, 60), 40 * torch.rand(2, 9, 2), 80 * torch.rand(2, 9, 2) - 40
    actual = crop_images(*(tensor.cuda() for tensor in arguments), 8).cpu()
    assert_close(actual, crop_images(*arguments, 8), atol=1e-4, rtol=0)


@pytest.mark.parametrize("fixture", ["trained", "trained_ensemble"])
def test_a_saved_model_gives_the_same_boxes(request, fixture, boxed, overlapping):
    bundle, samples = (
        request.getfixturevalue(fixture),
        list(map(create_clicks, [*boxed[:3], overlapping])),
    )
    overrides = ["MODEL.DEVICE", "cuda", "MODEL.PRECISION", "fp32"]
    on_gpu = load_model(PROJECT, Path(bundle.cfg.OUTPUT_DIR), overrides)
    actual, expected = (
        np.concatenate(list(map(stack_boxes, predict_objects(b, samples))))
        for b in (on_gpu, bundle)
    )
    np.testing.assert_allclose(actual, expected, atol=0.5)


def test_the_paper_model_gives_the_same_losses_and_boxes():
    inputs = [create_input([[10, 10, 70, 80], [40, 20, 130, 90]], [0, 1]), create_input([], [])]
    model, results = build_paper_model(), []
    for device in ("cpu", "cuda"):
        batch = create_batch(model.to(device), inputs)
        with torch.no_grad():
            results.append([model.train()(batch), model.eval()(batch).boxes])
    assert_close(*results, atol=0.02, rtol=1e-2, check_device=False)


@pytest.mark.parametrize(("precision", "tuned_levels"), [("auto", 0), ("auto", 2), ("fp16", 2)])
def test_a_tiny_model_overfits_in_reduced_precision(overlapping, tmp_path, precision, tuned_levels):
    options = ["MODEL.DEVICE", "cuda", "MODEL.PRECISION", precision, "SOLVER.WARMUP_ITERS", 10]
    options += ["MODEL.TRUNK.TUNED_LEVELS", tuned_levels, "SOLVER.CHECKPOINT_PERIOD", 1000]
    bundle = train_tiny_model(tmp_path, [overlapping], *options, steps=200).bundle
    assert (compute_click_ious(bundle, overlapping) > 0.7).all()
