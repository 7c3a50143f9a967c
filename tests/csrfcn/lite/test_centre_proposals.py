import pytest
import torch
from detector_helpers import BOX, collate_samples, create_bundle, create_sample
from paths import TINY_DETECTOR_CONFIG

from csrfcn.data.batch import Targets
from csrfcn.lite.centre_proposals import split_cells


@pytest.fixture(scope="module")
def model():
    return create_bundle(TINY_DETECTOR_CONFIG).model.train()


def test_split_cells_keeps_each_part_in_its_cell():
    points = split_cells(torch.arange(8).view(1, 1, 2, 4))
    assert points[0, ..., 0].tolist() == [[0, 1, 4, 5], [2, 3, 6, 7]]


@pytest.mark.parametrize(
    ("is_complete", "weight", "expected"),
    [
        (True, 1.0, [1, 1, 0, 1, 1]),
        (False, 1.0, [1, 0, 0, 0, 0]),
        (True, 0.25, [1, 0.25, 0, 0.75, 0.1]),  # a click's box
        (False, 0.25, [0.25, 0, 0, 0, 0]),  # a detector's
    ],
)
def test_objectness_is_weighted_by_what_is_known(model, is_complete, weight, expected):
    """The points: a box's center and its edge, a crowd, background, and an unclicked object."""
    xs = torch.tensor([50.0, 0.5, 210, 300, 400])
    points = torch.stack([xs, torch.full_like(xs, 50)], 1)[None]
    boxes = torch.tensor([[[0.0, 0, 100, 100], [200, 40, 220, 60]]])

    def compute_gradients(weight, has_crowd, is_complete):
        logits = torch.tensor([[0.5, 0.5, 0.5, 0.1, 0.5]]).logit().requires_grad_()
        columns = ([0, 0], [weight, 0], [False, has_crowd], is_complete, [])
        targets = Targets(boxes, *(torch.tensor([column]) for column in columns))
        predictions = logits, boxes[:, [0] * 5], torch.ones(1, 5, dtype=torch.bool)
        loss = model.proposal_generator._compute_loss(targets, points, *predictions)
        return torch.autograd.grad(loss, logits)[0][0]

    ratios = compute_gradients(weight, True, is_complete) / compute_gradients(1.0, False, True)
    assert ratios.tolist() == pytest.approx(expected)


def test_padding_and_tagged_images_change_neither_the_loss_nor_the_proposals(model):
    samples = create_sample(BOX), create_sample(tags=[0], size=(128, 128))
    alone, padded = collate_samples(model, samples[0]), collate_samples(model, *samples)
    assert padded.images.sizes.tolist() == [[96, 64], [128, 128]]
    expected, expected_losses = model.proposal_generator(model.encoder(alone.images), alone)
    actual, losses = model.proposal_generator(model.encoder(padded.images), padded)
    torch.testing.assert_close(losses, expected_losses)
    torch.testing.assert_close(actual.boxes[0, :10], expected.boxes[0, :10])
