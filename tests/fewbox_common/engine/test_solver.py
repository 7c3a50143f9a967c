import pytest
import torch
from detectron2.modeling import build_model
from labeller_helpers import create_config
from paper_helpers import CONFIGS, create_paper_config
from torch import nn

from fewbox_common.engine.solver import build_optimizer, compute_learning_rate, compute_step_count
from fewbox_common.engine.trainer import Trainer


def create_sgd_config(overrides):
    """detectron2's default solver, without warm-up, momentum or decay."""
    plain = """MODEL.DEVICE cpu  MODEL.PRECISION fp32  SOLVER.BASE_LR 1  SOLVER.WARMUP_ITERS 0
        SOLVER.MOMENTUM 0  SOLVER.WEIGHT_DECAY 0"""
    return create_config(*plain.split(), *overrides.split(), path=None)


def test_schedule_by_hand():
    solver = create_sgd_config("SOLVER.EPOCHS 24 SOLVER.DROP_EPOCHS [16,22]").SOLVER
    solver.update(
        IMS_PER_BATCH=8, REFERENCE_BATCH=16, BASE_LR=0.02, WARMUP_ITERS=100, WARMUP_FACTOR=0
    )
    assert compute_step_count(solver, image_count=800) == 2400
    rates = [compute_learning_rate(solver, step, 2400) for step in (50, 100, 1599, 1600, 2200)]
    assert rates == pytest.approx([0.005, 0.01, 0.01, 0.001, 0.0001])


@pytest.mark.parametrize(
    ("method", "expected"), [("linear", [0.2, 0.6, 1]), ("constant", [0.2, 0.2, 1])]
)
def test_warmup_method(method, expected):
    cfg = create_sgd_config(
        f"SOLVER.WARMUP_METHOD {method} SOLVER.WARMUP_ITERS 10 SOLVER.WARMUP_FACTOR 0.2"
    )
    assert [compute_learning_rate(cfg.SOLVER, step, 100) for step in (0, 5, 10)] == pytest.approx(
        expected
    )


class LinearLoss(nn.Module):
    """Its parameters are 1. Their gradients are (3, 4) and 12 in `linear`, and 0 in `norm`."""

    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(2, 1), nn.LayerNorm(1)
        for parameter in self.parameters():
            nn.init.ones_(parameter)

    def forward(self, batch):
        weights = nn.utils.parameters_to_vector(self.parameters())
        return {"loss": weights @ torch.tensor([3.0, 4, 12, 0, 0])}


CLIPPING = "SOLVER.CLIP_GRADIENTS.ENABLED True SOLVER.CLIP_GRADIENTS.CLIP_VALUE 3.5"


@pytest.mark.parametrize(
    ("overrides", "expected"),  # the decrease of linear.weight, linear.bias, norm.weight, norm.bias
    [
        ("", [3, 4, 12, 0, 0]),
        ("SOLVER.BIAS_LR_FACTOR 2", [3, 4, 24, 0, 0]),
        ("SOLVER.WEIGHT_DECAY 0.5", [3.5, 4.5, 12.5, 0.5, 0.5]),
        ("SOLVER.WEIGHT_DECAY 0.5 SOLVER.WEIGHT_DECAY_BIAS 0", [3.5, 4.5, 12, 0.5, 0]),
        ("SOLVER.WEIGHT_DECAY 0.5 SOLVER.WEIGHT_DECAY_NORM 0.25", [3.5, 4.5, 12.5, 0.25, 0.25]),
        ("SOLVER.MAX_GRADIENT_NORM 1.3", [0.3, 0.4, 1.2, 0, 0]),
        (CLIPPING, [3, 3.5, 3.5, 0, 0]),
        (f"{CLIPPING} SOLVER.CLIP_GRADIENTS.CLIP_TYPE norm", [2.1, 2.8, 3.5, 0, 0]),
    ],
)
def test_one_step_by_hand(overrides, expected):
    model = LinearLoss()
    Trainer(create_sgd_config(overrides), model, 1).train([], lambda _: None)
    decrease = 1 - nn.utils.parameters_to_vector(model.parameters())
    assert decrease.tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        ("group_rcnn_R_50_FPN_50e.yaml", "encoder.backbone."),
        ("students/fcos_R_50_FPN_1x.yaml", "backbone.bottom_up."),
    ],
)
def test_trunk_lr_factor_applies_to_the_backbone_alone(name, prefix):
    cfg = create_paper_config("SOLVER.TRUNK_LR_FACTOR", 0.1, path=CONFIGS / name)
    model = build_model(cfg)
    factors = {
        p: g["factor"] for g in build_optimizer(cfg.SOLVER, model).param_groups for p in g["params"]
    }
    actual = {
        (key.startswith(prefix), factors[p])
        for key, p in model.named_parameters()
        if p.requires_grad
    }
    assert actual == {(True, 0.1), (False, 1)}
