from dataclasses import replace

import numpy as np
import pytest
import torch
from labeller_helpers import create_clicks, predict_objects

from group_rcnn.click_distribution import (
    create_adapted_predictor,
    estimate_uniform_fraction,
    select_evenly,
)


@pytest.mark.parametrize("fraction", [0.05, 0.5, 1.0])
def test_the_fraction_of_uniform_clicks_is_recovered(fraction):
    rng, shape = np.random.default_rng(0), (2000, 2)
    is_uniform = rng.random((2000, 1)) < fraction
    uniform, central = rng.random(shape) - 0.5, rng.normal(0, 0.15, shape)
    offsets = torch.tensor(np.where(is_uniform, uniform, central))
    assert estimate_uniform_fraction(offsets, 0.15, 0.25) == pytest.approx(fraction, abs=0.051)
    assert estimate_uniform_fraction(offsets[:1], 0.15, 0.25) == 0.25


def test_a_selection_spans_the_items():
    assert select_evenly(range(10), 4) == [0, 2, 5, 7]
    assert select_evenly("ab", 4) == ["a", "b"]


def test_a_model_adapts_to_its_users_clicks_and_runs_the_backbone_once(trained, boxed):
    bundle, central, passes = replace(trained), list(map(create_clicks, boxed[:3])), []
    before = predict_objects(bundle, central)
    with bundle.model.encoder.backbone.register_forward_hook(lambda *_: passes.append(1)):
        after = list(create_adapted_predictor(bundle, central).predict(central))
    assert bundle.cfg.INPUT.GIVEN_UNIFORM_SHARE == 0.05 and after != before and len(passes) == 3
    assert list(create_adapted_predictor(bundle, central[:1]).predict(central[:1])) == after[:1]
    create_adapted_predictor(bundle, [create_clicks(sample, 0.15) for sample in boxed[:3]])
    assert bundle.cfg.INPUT.GIVEN_UNIFORM_SHARE > 0.45
