import timm
import torch
from detector_helpers import PRESETS, create_config
from detectron2.modeling import build_backbone


def test_the_deformable_res5_starts_as_the_plain_one_dilated():
    overrides = ["MODEL.TRUNK.NAME", "resnet26", "MODEL.TRUNK.TUNED_LEVELS", 0]
    backbone = build_backbone(create_config(PRESETS / "paper.yaml", *overrides)).eval()
    for module in backbone.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.fill_(1)  # timm starts the last of each block at zero
    dilated = timm.create_model("resnet26", features_only=True, output_stride=16).eval()
    dilated.layer4[0].conv2.dilation = dilated.layer4[0].conv2.padding = (2, 2)
    dilated.load_state_dict(backbone.network.state_dict(), strict=False)
    images = 255 * torch.rand(1, 3, 64, 64)
    assert {shape.stride for shape in backbone.output_shape().values()} == {16}
    expected = dilated(backbone.normalize(images))[-1]
    torch.testing.assert_close(backbone(images)["level4"], expected, atol=1e-3, rtol=1e-3)
