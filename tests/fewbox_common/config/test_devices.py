import pytest
import torch
from labeller_helpers import create_config

from fewbox_common.config.devices import enable_autocast
from fewbox_common.errors import UserError


@pytest.mark.parametrize(
    ("has_bf16", "amp", "expected"),
    [(False, False, torch.float32), (False, True, torch.bfloat16), (True, False, torch.bfloat16)],
)
def test_amp_or_native_bf16_reduces_the_automatic_precision(monkeypatch, has_bf16, amp, expected):
    monkeypatch.setattr("fewbox_common.config.devices._has_native_bf16", lambda _: has_bf16)
    with enable_autocast(create_config("MODEL.PRECISION", "auto", "SOLVER.AMP.ENABLED", amp)):
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == expected


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("SOLVER.AMP.ENABLED True", "contradicts MODEL.PRECISION fp32"),
        ("MODEL.PRECISION int8", "one of auto, fp32"),
        ("MODEL.DEVICE cuda:99", "no device 'cuda:99'"),
    ],
)
def test_an_unusable_device_or_precision_is_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        create_config(*overrides.split())
