"""Batches: padding changes no result, and more images add no operators."""

from collections import Counter
from dataclasses import replace

import pytest
import torch
from labeller_helpers import (
    assert_finite_gradients,
    build_tiny_bundle,
    create_batch,
    create_clicks,
    map_samples,
    train_tiny_model,
    write_sample,
)
from paper_helpers import build_paper_model, create_input
from torch.utils._python_dispatch import TorchDispatchMode

from fewbox_common.modeling.backbone import TimmTrunk


class OperatorCounter(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.counts[operator] += 1
        return operator(*args, **kwargs or {})


@torch.no_grad()
def assert_batch_equals_single_images(model, inputs):
    together = model(create_batch(model, inputs))
    for row, entry in enumerate(inputs):
        alone, count = model(create_batch(model, [entry])), entry.objects.is_query.sum()
        torch.testing.assert_close(together.boxes[row, :count], alone.boxes[0], atol=0.01, rtol=0)
        torch.testing.assert_close(together.scores[row, :count], alone.scores[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("fixture", ["trained", "trained_ensemble"])
def test_a_padded_batch_gives_the_boxes_of_each_image_alone(
    request, fixture, boxed, overlapping, tmp_path
):
    bundle, clicks = request.getfixturevalue(fixture), create_clicks(overlapping).objects
    narrow = write_sample(tmp_path / "a.png", overlapping.read_pixels()[:, :76])
    flat = write_sample(tmp_path / "b.png", overlapping.read_pixels()[:58])
    samples = [
        create_clicks(boxed[0]),
        replace(narrow, objects=clicks),
        replace(flat, objects=clicks[1:]),
    ]
    inputs = map_samples(bundle.cfg, samples)
    assert len(create_batch(bundle.model, inputs).images.sizes.unique(dim=0)) == 3
    assert_batch_equals_single_images(bundle.model, inputs)


@pytest.mark.parametrize("nearest_cells", [3, 0])
def test_a_padded_batch_gives_the_paper_models_boxes_of_each_image_alone(nearest_cells):
    """Both images are padded to 160x128 alone too. More padding would change the border's cells."""
    boxes = [[10, 10, 70, 80], [40, 20, 130, 90], [0, 0, 30, 30]]
    inputs = [create_input(boxes[:2], [0, 0]), create_input(boxes, [0, 2, 0], size=(140, 120))]
    model = build_paper_model("MODEL.GROUP_PROPOSALS.NEAREST_CELLS", nearest_cells)
    assert_batch_equals_single_images(model, inputs)


def test_training_runs_the_backbone_once_per_batch(boxed, tmp_path, monkeypatch):
    batch_sizes, forward = [], TimmTrunk.forward

    def record_forward(backbone, images):
        batch_sizes.append(len(images))
        return forward(backbone, images)

    monkeypatch.setattr(TimmTrunk, "forward", record_forward)
    options = ("MODEL.TRUNK.TUNED_LEVELS", 2, "SOLVER.HELD_OUT_SHARE", 0)
    train_tiny_model(tmp_path, boxed, *options, steps=3)
    assert batch_sizes == [4, 4, 4]


@pytest.mark.parametrize("maps", [1, 3])
@pytest.mark.parametrize("is_train", [True, False])
def test_the_operator_count_does_not_grow_with_the_batch(overlapping, maps, is_train):
    bundle = build_tiny_bundle("MODEL.TRUNK.TUNED_LEVELS", 2, "MODEL.NECK.MAPS", maps)
    entry = map_samples(
        bundle.cfg, [overlapping if is_train else create_clicks(overlapping)], is_train
    )[0]
    model, totals = bundle.model.train(is_train), []
    for size in (2, 16):
        batch = create_batch(model, [entry] * size)
        torch.manual_seed(0)
        with OperatorCounter() as counter:
            model(batch)
        totals.append(counter.counts.total())
    assert 500 < totals[1] < totals[0] + 14  # large random RoIs may add a few, for anti-aliasing


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize(("tuned_levels", "maps"), [(0, 1), (2, 1), (99, 1), (0, 3)])
def test_every_trainable_parameter_gets_a_gradient(boxed, precision, tuned_levels, maps):
    options = ("MODEL.TRUNK.TUNED_LEVELS", tuned_levels, "MODEL.NECK.MAPS", maps)
    bundle = build_tiny_bundle("MODEL.PRECISION", precision, *options)
    model, (empty, entry, *_) = bundle.model.train(), map_samples(bundle.cfg, boxed[:2], True)
    empty.objects = empty.objects[:0]
    for inputs in ([empty, entry], [empty]):
        with torch.autocast("cpu", enabled=precision == "bf16"):
            losses = model(create_batch(model, inputs))
        assert_finite_gradients(model, losses)
    trainable = [name for name, parameter in model.named_parameters() if parameter.requires_grad]
    assert any(name.startswith("encoder.backbone") for name in trainable) == bool(tuned_levels)
    assert any("patch_embed" in name for name in trainable) == (tuned_levels == 99)
