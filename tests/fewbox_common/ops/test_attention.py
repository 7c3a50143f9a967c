import pytest
import torch
import torch.nn.functional as F

from fewbox_common.ops.attention import PerHeadAttention


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.mark.parametrize("tokens", [10, 300])
@pytest.mark.parametrize("options", [{"dropout_p": 0.0}, {"scale": 0.5}, {"is_causal": True}])
def test_per_head_attention_equals_pytorchs(tokens, options):
    parts = torch.randn(3, 2, 4, tokens, 8)
    with PerHeadAttention():
        actual = F.scaled_dot_product_attention(*parts, **options)
    torch.testing.assert_close(actual, F.scaled_dot_product_attention(*parts, **options))


@pytest.mark.parametrize("sharpness, shift", [(1, 100), (1, -100), (15, 0), (1000, 0)])
def test_attention_and_its_gradient_survive_large_logits(sharpness, shift):
    parts = torch.randn(3, 1, 2, 300, 8, dtype=torch.float64, requires_grad=True)
    inputs = (sharpness * parts[0].abs(), parts[1] + shift, parts[2])
    with PerHeadAttention():
        actual = F.scaled_dot_product_attention(*(part.float() for part in inputs))
    expected = F.scaled_dot_product_attention(*inputs)
    for pair in (
        (actual.double(), expected),
        [torch.autograd.grad(y.sum(), parts, retain_graph=True)[0] for y in (actual, expected)],
    ):
        assert (pair[0] - pair[1]).norm() < 1e-3 * pair[1].norm()


def test_attention_in_bf16_is_as_exact_whatever_all_keys_share():
    queries, keys, values = torch.randn(3, 1, 2, 300, 64).bfloat16()
    keys = keys + 20
    with PerHeadAttention():
        actual = F.scaled_dot_product_attention(queries, keys, values).float()
    expected = F.scaled_dot_product_attention(queries.float(), keys.float(), values.float())
    assert (actual - expected).norm() < 0.015 * expected.norm()
