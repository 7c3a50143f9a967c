"""What batching promises, for both kinds of parts."""

import pytest
import torch
from detector_helpers import (
    BOX,
    PRESETS,
    TINY_CONFIGS,
    collate_samples,
    collate_test_samples,
    create_bundle,
    create_sample,
)
from torch.utils._python_dispatch import TorchDispatchMode

from csrfcn.data.batch import DetectionBatch
from fewbox_common.data.batch import ImageBatch
from fewbox_common.ops import boxes as box_ops


@pytest.fixture(params=TINY_CONFIGS)
def model(request):
    return create_bundle(TINY_CONFIGS[request.param]).model


class OperatorLog(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.names.append(str(operator))
        return operator(*args, **kwargs or {})


def log_training_step(model, count, monkeypatch):
    """Return the operators of a step on `count` boxed and `count` tagged images, without NMS."""
    monkeypatch.setattr(box_ops, "batched_nms", lambda boxes, *_: torch.arange(len(boxes)))
    samples = [create_sample(BOX)] * count + [create_sample(tags=[0, 2])] * count
    batch = collate_samples(model.train(), *samples)
    model.zero_grad()
    with OperatorLog() as log:
        sum(model(batch).values()).backward()
    return log.names


def test_the_operator_count_of_a_step_does_not_grow_with_the_batch(model, monkeypatch):
    small, large = (log_training_step(model, count, monkeypatch) for count in (2, 6))
    assert 0 < len(large) <= len(small)


@torch.no_grad()
def test_detections_are_equal_alone_and_in_a_batch(model):
    samples = [create_sample(seed=seed) for seed in range(3)]
    together = model.eval()(collate_test_samples(model, *samples))
    for row, sample in enumerate(samples):
        alone = model(collate_test_samples(model, sample))
        is_valid = together.proposals.is_valid[row]
        assert is_valid.any()
        for name in ("boxes", "scores"):
            actual, expected = getattr(together, name)[row, is_valid], getattr(alone, name)[0]
            torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_the_default_detector_exports_and_gives_equal_outputs_on_another_batch():
    model = create_bundle(PRESETS / "default.yaml").model.eval()
    sizes = torch.tensor([[84.0, 56]] * 2)
    first, second = (
        DetectionBatch(ImageBatch(sizes, 255 * x)) for x in torch.rand(2, 2, 3, 56, 84)
    )
    exported = torch.export.export(model, (first,)).module()
    expected = model(second)
    assert expected.scores.any() and not expected.scores.equal(model(first).scores)
    torch.testing.assert_close(exported(second), expected, atol=1e-3, rtol=1e-4)
