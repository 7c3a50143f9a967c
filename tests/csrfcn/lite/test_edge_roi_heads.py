import pytest
import torch
from detector_helpers import BOX, collate_samples, create_bundle, create_sample
from paths import TINY_DETECTOR_CONFIG

from csrfcn.lite.tag_rules import TAG_RULES
from fewbox_common.errors import UserError


@pytest.mark.parametrize("boxes", [[BOX], []])
def test_the_losses_reach_every_weight(boxes):
    tuning = ["MODEL.TRUNK.OUT_INDICES", [5], "MODEL.TRUNK.TUNED_LEVELS", 2]
    model = create_bundle(TINY_DETECTOR_CONFIG, *tuning).model.train()
    batch = collate_samples(model, create_sample(*boxes), create_sample(tags=[0, 2]))
    with torch.autocast("cpu", torch.bfloat16):
        losses = model(batch)
    sum(losses.values()).backward()
    gradients = {name: p.grad for name, p in model.named_parameters() if p.requires_grad}
    assert any("backbone" in name for name in gradients)
    assert [name for name, x in gradients.items() if x is None or not x.isfinite().all()] == []


def test_a_tag_goes_to_the_horse_and_not_its_rider_or_a_stray_box():
    objectness, areas = torch.tensor([[[0.8, 0.7, 0.1]]]), torch.tensor([[[100.0, 100, 400]]])
    horse = torch.tensor([[[0.01, 0.3, 0.3]]])
    weights = {name: rule(objectness, areas, horse)[0, 0] for name, rule in TAG_RULES.items()}
    assert weights["likeliest"][1] > 0.9 * weights["likeliest"].sum()
    assert weights["largest"].tolist() == [0, 0, 1] and weights["each"].tolist() == [1, 1, 1]


def test_an_unknown_tag_rule_is_refused():
    with pytest.raises(UserError, match="each, largest, likeliest"):
        create_bundle(TINY_DETECTOR_CONFIG, "MODEL.EDGE_ROI_HEADS.TAG_RULE", "smallest")
