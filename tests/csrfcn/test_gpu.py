"""CUDA takes torchvision's operators where a CPU takes matrix products. Both must agree."""

from copy import deepcopy

import pytest
import torch
from detector_helpers import (
    BOX,
    TINY_CONFIGS,
    collate_samples,
    create_bundle,
    create_sample,
    sample_boxes,
)
from torch.utils._pytree import tree_map_only

from csrfcn.data.batch import DetectionBatch
from csrfcn.predictor import DetectionPredictor
from fewbox_common.config.devices import enable_autocast
from fewbox_common.ops.pooling import pool_mean, pool_position_sensitive

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
DEVICE = "cuda"


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.fixture(params=TINY_CONFIGS)
def config_path(request):
    return TINY_CONFIGS[request.param]


def move_to_gpu(value):
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(DEVICE), value)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3, check_device=False)


def create_training_batch(model):
    return collate_samples(model, create_sample(BOX), create_sample(), create_sample(tags=[0, 2]))


def test_pooling_and_its_gradients_equal_the_cpus():
    boxes, maps = sample_boxes(2, 20, size=(13, 9)), torch.randn(2, 9, 13, 6, 3, 3)
    maps.requires_grad_()
    for pool in (pool_position_sensitive, lambda x, rois: pool_mean(x.flatten(3), rois, 3)):
        outputs = pool(*move_to_gpu((maps, boxes))), pool(maps, boxes)
        assert_close(*outputs)
        assert_close(*(torch.autograd.grad(x.square().sum(), maps) for x in outputs))


@torch.no_grad()
def test_proposals_and_heads_equal_the_cpus(config_path):
    model = create_bundle(config_path).model.eval()
    gpu_model, batch = (
        deepcopy(model).to(DEVICE),
        DetectionBatch(create_training_batch(model).images),
    )
    expected, gpu_batch = model(batch), move_to_gpu(batch)
    assert_close(gpu_model(gpu_batch).proposals.logits[:, :5], expected.proposals.logits[:, :5])
    # The heads get the CPU's proposals, since rounding may reorder those with close scores.
    features, proposals = gpu_model.encoder(gpu_batch.images), move_to_gpu(expected.proposals)
    actual = gpu_model.roi_heads(features, gpu_batch, proposals)
    assert_close(actual, model.roi_heads(model.encoder(batch.images), batch, expected.proposals))


def test_the_proposal_loss_equals_the_cpus(config_path):
    model = create_bundle(config_path).model.train()
    model.proposal_generator.batch_size_per_image = 10**6  # CSRPN then samples every anchor
    batch = create_training_batch(model)
    actual = deepcopy(model).to(DEVICE)(move_to_gpu(batch))
    assert_close(actual["loss_rpn"], model(batch)["loss_rpn"])


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_step_has_finite_gradients_and_the_predictor_detects(config_path, precision):
    bundle = create_bundle(config_path, "MODEL.DEVICE", DEVICE, "MODEL.PRECISION", precision)
    model, batch = bundle.model.train(), create_training_batch(bundle.model)
    with enable_autocast(bundle.cfg):
        losses = model(batch)
    sum(losses.values()).backward()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)
    samples = [create_sample(), create_sample(size=(64, 96)), create_sample(seed=1)]
    results = list(DetectionPredictor(bundle).predict(samples))
    assert [result.sample.source for result in results] == [sample.source for sample in samples]
    assert all(len(result.detections) for result in results)
