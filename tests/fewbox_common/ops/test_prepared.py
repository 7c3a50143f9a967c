import pytest
import torch
import torch.nn.functional as F
from paper_helpers import create_paper_config
from torch.testing import assert_close

from fewbox_common.modeling.backbone import TimmTrunk
from fewbox_common.ops.prepared import LargeLinear


@pytest.mark.parametrize("name", ["test_resnet", "resnet18"])
def test_folded_batch_norm_gives_the_same_features_and_gradients(name):
    torch.manual_seed(0)
    plain, folded = (
        TimmTrunk(
            create_paper_config("MODEL.TRUNK.NAME", name, "MODEL.TRUNK.FOLD_BATCH_NORM", fold)
        ).train()
        for fold in ("False", "True")
    )
    for key, tensor in plain.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(-0.3 if key.endswith(("bias", "mean")) else 0.5, 1)
    folded.load_state_dict(plain.state_dict())
    image = 255 * torch.rand(1, 3, 64, 64)
    results = []
    for backbone in (plain, folded):
        features = backbone(image)["level4"]
        tuned = [weight for weight in backbone.parameters() if weight.requires_grad]
        gradients = torch.autograd.grad(features.mean(), tuned)
        with torch.no_grad():
            results.append([features, gradients, backbone.eval()(image)])
    assert_close(*results, atol=1e-4, rtol=1e-3)


@torch.no_grad()
def test_cached_weights_follow_loading_and_precision():
    layer, other, inputs = LargeLinear(4, 3).eval(), LargeLinear(4, 3), torch.randn(2, 4)
    with torch.autocast("cpu"):
        layer(inputs)
        layer.load_state_dict(other.state_dict())
        assert_close(layer(inputs), F.linear(inputs, other.weight, other.bias))
    assert_close(layer(inputs), F.linear(inputs, other.weight, other.bias))
