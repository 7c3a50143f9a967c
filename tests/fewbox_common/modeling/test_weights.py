"""Pretrained weights from this machine, with no network request."""

import socket

import pytest
import timm
import torch
from labeller_helpers import build_tiny_bundle
from safetensors.torch import save_file

from fewbox_common.errors import UserError
from fewbox_common.modeling.backbone import create_timm_features


@pytest.fixture(autouse=True)
def isolate_machine(monkeypatch, tmp_path):
    for owner, name in ((socket, "getaddrinfo"), (socket.socket, "connect")):
        monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail("a network request"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))


def save_network(name, directory):
    directory.mkdir(parents=True)
    save_file((network := timm.create_model(name)).state_dict(), directory / "model.safetensors")
    return network


def test_weights_come_from_the_configured_directories(tmp_path):
    options = ["MODEL.PRETRAINED", True, "MODEL.TRUNK.WEIGHTS", tmp_path / "test_vit"]
    options += ["MODEL.PIXEL_NET.WEIGHTS", tmp_path / "test_resnet"]
    networks = []
    for name in ("test_vit", "test_resnet"):
        with pytest.raises(UserError, match=rf"{name}/model\.safetensors is missing"):
            build_tiny_bundle(*options)
        networks.append(save_network(name, tmp_path / name))
    model, (vit, resnet) = build_tiny_bundle(*options).model, networks
    loaded = model.encoder.backbone.network.model
    assert torch.equal(loaded.blocks[0].attn.qkv.weight, vit.blocks[0].attn.qkv.weight)
    assert torch.equal(
        model.roi_heads.pixel.pixel_encoder.network.conv1[0].weight, resnet.conv1[0].weight
    )


@pytest.mark.parametrize(
    "directory",
    [
        ".cache/fewbox/timm/test_resnet.r160_in1k",
        "hub/models--timm--test_resnet.r160_in1k/snapshots/abc",
    ],
)
def test_weights_come_from_the_default_directory_or_the_hubs_cache(tmp_path, write_file, directory):
    write_file("hub/models--timm--test_resnet.r160_in1k/refs/main", "abc")
    expected = save_network("test_resnet", tmp_path / directory)
    loaded = create_timm_features("test_resnet.r160_in1k", "", True, [1])
    assert torch.equal(loaded.layer1[0].conv1.weight, expected.layer1[0].conv1.weight)
