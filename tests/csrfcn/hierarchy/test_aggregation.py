import math

import pytest
import torch

from csrfcn.config import PROJECT
from csrfcn.hierarchy.aggregation import AggregatingClassifier

FEATURES = torch.zeros(1, 1, 1)


def create_classifier(keep, leaf_weights):
    """0 is above 1 and 2, which are both above 3. 4 is under 1 alone, and 5 is unrelated."""
    cfg = PROJECT.create_default_config()
    cfg.MODEL.ROI_HEADS.NUM_CLASSES = 6
    cfg.MODEL.HIERARCHY.PAIRS = [[0, 1], [0, 2], [0, 3], [0, 4], [1, 3], [1, 4], [2, 3]]
    cfg.MODEL.HIERARCHY.KEEP_ANCESTOR_SAMPLES = keep
    classifier = AggregatingClassifier(cfg, 1)
    classifier.linear.bias.data = torch.tensor(leaf_weights).log()
    return classifier


def test_an_ancestor_sums_its_distinct_leaves():
    classifier = create_classifier(False, [5.0, 3, 2])
    assert classifier(FEATURES)[0, 0].tolist() == pytest.approx([0.8, 0.8, 0.5, 0.5, 0.3, 0.2])


def test_dropped_ancestors_and_padding_add_no_loss():
    classifier = create_classifier(False, [5.0, 3, 2])
    loss = classifier.compute_loss(torch.zeros(1, 3, 1), torch.tensor([[0, 4, -1]]))
    assert loss.item() == pytest.approx(-math.log(0.3))
    loss = classifier.compute_loss(FEATURES, torch.tensor([[0]]))
    assert loss == 0 and loss.requires_grad


def test_a_kept_ancestor_has_its_own_leaf_and_does_not_suppress_its_descendants():
    classifier = create_classifier(True, [1.0, 2, 3, 4, 5, 5])
    expected = [0.75, 0.55, 0.35, 0.2, 0.25, 0.25]
    assert classifier(FEATURES)[0, 0].tolist() == pytest.approx(expected)
    loss = classifier.compute_loss(FEATURES, torch.tensor([[1]]))
    assert loss.item() == pytest.approx(-math.log(0.55))
    loss.backward()
    assert (classifier.linear.bias.grad < 0).tolist() == [False, True, False, True, True, False]
