"""Both models on a simulated GPU: device placement, the non-CPU branches, and synchronisations."""

import detector_helpers
import numpy as np
import pytest
import torch
from labeller_helpers import (
    build_tiny_bundle,
    create_batch,
    create_clicks,
    load_samples,
    map_samples,
    predict_objects,
    stack_boxes,
)
from paper_helpers import RECIPE, get_tiny_overrides
from paths import VERSION_1_FIXTURES
from simulated_device import DEVICE, simulate_device

import csrfcn
import group_rcnn
from csrfcn.predictor import DetectionPredictor
from fewbox_common.engine.saved_model import load_model

ABLATIONS = ["MODEL.GROUP_PROPOSALS.NEAREST_CELLS", 0, "MODEL.GROUP_HEADS.SAMPLE_ROIS", True]
ABLATIONS += ["MODEL.GROUP_HEADS.INSTANCE_ASSIGNMENT", False]
MACHINE = ["MODEL.DEVICE", "cpu", "MODEL.PRECISION", "fp32"]


def count_step_synchronisations(model, batch, counts):
    counts.clear()
    sum(model.train()(batch).values()).backward()
    total = counts.total()
    assert all(p.grad.isfinite().all().cpu() for p in model.parameters() if p.requires_grad)
    return total


@pytest.mark.parametrize(
    "options", [(), ("MODEL.NECK.MAPS", 3), ("MODEL.TRUNK.TUNED_LEVELS", 2)], ids=str
)
def test_the_lite_labeller_never_synchronises(task, options):
    bundle = build_tiny_bundle(*options)
    inputs = map_samples(bundle.cfg, load_samples(task)[:3], is_train=True)
    with simulate_device() as counts:
        batch = create_batch(bundle.model.to(DEVICE), inputs)
        assert count_step_synchronisations(bundle.model, batch, counts) == 0
        counts.clear()
        with torch.no_grad():
            bundle.model.eval()(batch)
        assert counts.total() == 0


@pytest.mark.parametrize("options", [[], ABLATIONS], ids=["full", "ablations"])
def test_the_paper_labellers_synchronisations_do_not_grow_with_the_batch(task, options):
    bundle = build_tiny_bundle(*get_tiny_overrides(), *options, path=RECIPE)
    inputs = map_samples(bundle.cfg, load_samples(task)[:2], is_train=True)
    with simulate_device() as counts:
        model = bundle.model.to(DEVICE)
        batches = [create_batch(model, inputs[:size]) for size in (1, 2)]
        small, large = (count_step_synchronisations(model, batch, counts) for batch in batches)
    assert small == large


@pytest.mark.parametrize(("name", "expected"), [("lite", 1), ("paper", 3)])
def test_a_detector_synchronises_for_nms_and_for_detectron2s_assertions(name, expected):
    model = detector_helpers.create_bundle(detector_helpers.TINY_CONFIGS[name]).model
    create_sample, box = detector_helpers.create_sample, detector_helpers.BOX
    samples = create_sample(box), create_sample(size=(64, 96)), create_sample(tags=[0, 2])
    with simulate_device() as counts:
        batch = detector_helpers.collate_samples(model.to(DEVICE), *samples)
        assert count_step_synchronisations(model, batch, counts) == expected


@pytest.mark.parametrize("name", ["labeller", "ensemble", "paper_labeller"])
def test_a_labeller_predicts_the_cpus_boxes(task, name):
    views = [] if name == "paper_labeller" else ["INPUT.VIEWS.VOTING", "2"]
    bundle = load_model(group_rcnn.PROJECT, VERSION_1_FIXTURES / name, [*MACHINE, *views])
    samples = list(map(create_clicks, load_samples(task)[:3]))
    expected = predict_objects(bundle, samples)
    with simulate_device():
        bundle.model.to(DEVICE)
        actual = predict_objects(bundle, samples)
    for objects, expected_objects in zip(actual, expected, strict=True):
        np.testing.assert_allclose(stack_boxes(objects), stack_boxes(expected_objects), atol=0.2)


@pytest.mark.parametrize("name", ["detector", "paper_detector"])
def test_a_detector_predicts_the_cpus_boxes(task, name):
    bundle = load_model(csrfcn.PROJECT, VERSION_1_FIXTURES / name, MACHINE)
    expected = list(DetectionPredictor(bundle).predict(load_samples(task)[:3]))
    with simulate_device():
        bundle.model.to(DEVICE)
        actual = list(DetectionPredictor(bundle).predict(load_samples(task)[:3]))
    for first, second in zip(actual, expected, strict=True):
        np.testing.assert_allclose(
            first.detections.boxes[:3], second.detections.boxes[:3], atol=0.1
        )
