import shutil
from dataclasses import replace

import pytest
import torch
from labeller_helpers import (
    build_tiny_bundle,
    create_click,
    create_clicks,
    create_noise,
    map_samples,
    write_sample,
)

from fewbox_common.data.cache import DiskCache, MemoryCache
from fewbox_common.engine.features import ImageCollator


def load_features(bundle, sample, cache):
    image = map_samples(bundle.cfg, [sample], cache=cache)[0].image
    (levels,) = ImageCollator(bundle.model.encoder, cache).load_features([image])
    return torch.cat(list(levels.values()))


def test_features_are_not_reused_for_other_weights_or_pixels(samples, tmp_path):
    path = shutil.copy(samples[0].source, tmp_path / "a.png")
    first, second = (build_tiny_bundle("SEED", seed, "OUTPUT_DIR", tmp_path) for seed in (0, 1))
    sample, cache = replace(create_clicks(samples[0]), source=str(path)), DiskCache(first.cfg)
    before = load_features(first, sample, cache)
    with first.model.encoder.backbone.register_forward_hook(lambda *_: pytest.fail("not cached")):
        assert torch.equal(load_features(first, sample, cache), before)
    assert not torch.equal(load_features(second, sample, cache), before)
    shutil.copy(samples[1].source, path)
    assert not torch.equal(load_features(first, sample, cache), before)


def test_features_that_were_pruned_for_other_clicks_are_not_reused(tmp_path):
    bundle = build_tiny_bundle("INPUT.VIEWS.TILE_SCALE", 0.6, "INPUT.VIEWS.TILE_MARGIN", 10)
    earlier, later = (
        write_sample(tmp_path / "a.png", create_noise(400, 400), [create_click(*point)])
        for point in ((50, 30), (150, 170))
    )
    cache, expected = MemoryCache(), load_features(bundle, later, None)
    assert not torch.equal(load_features(bundle, earlier, cache), expected)
    assert torch.equal(load_features(bundle, later, cache), expected)
