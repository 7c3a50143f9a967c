import pytest
import torch
from labeller_helpers import create_config

from fewbox_common.modeling.backbone import TimmTrunk
from fewbox_common.ops.sampling import sample_grids
from fewbox_common.ops.token_pruning import mark_needed_patches

CORNER = torch.tensor([[0.0, 0.0, 0.05, 0.05]])


@pytest.fixture
def image():
    return 255 * torch.rand(1, 3, 96, 144, generator=torch.manual_seed(0))  # 6 x 9 patches


@pytest.mark.parametrize("seed", range(5))
def test_the_needed_patches_are_those_that_sampling_has_a_gradient_for(seed):
    regions = torch.rand(2, 2, 2, generator=torch.manual_seed(seed)).sort(1).values
    features = torch.zeros(1, 7, 9, 1, requires_grad=True)
    positions = regions[:, 0, :, None].lerp(regions[:, 1, :, None], torch.linspace(0, 1, 50))
    sizes = torch.tensor([[9, 7]])
    sample_grids(features, positions[None] * sizes.T, sizes).sum().backward()
    assert torch.equal(mark_needed_patches(regions.flatten(1), 7, 9), features.grad[0, ..., 0] > 0)


def test_an_exact_region_over_everything_gives_the_features_of_timm(image):
    backbone = TimmTrunk(create_config())
    torch.testing.assert_close(
        backbone(image, torch.tensor([[0.0, 0.0, 1.0, 1.0]])), backbone(image)
    )


def test_outside_the_exact_regions_one_patch_represents_nine(image):
    for level in TimmTrunk(create_config())(image, CORNER).values():
        assert level.shape[2:] == (6, 9)
        assert len(level[0].flatten(1).unique(dim=1).T) == 2 * 3 + 1
        assert torch.equal(level[0, :, 3, 6], level[0, :, 5, 8])


def test_other_kinds_of_backbone_are_not_pruned(image):
    backbone = TimmTrunk(create_config("MODEL.TRUNK.NAME", "test_resnet")).eval()
    torch.testing.assert_close(backbone(image, CORNER), backbone(image))
