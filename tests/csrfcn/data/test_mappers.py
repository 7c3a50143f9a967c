from dataclasses import replace

import numpy as np
import pytest
from detector_helpers import BOX, PRESETS, create_config, create_objects, create_sample
from paths import TINY_DETECTOR_CONFIG

from csrfcn.data.mappers import build_mapper
from fewbox_common.data.samples import InMemoryImage, Sample
from fewbox_common.tiling.views import View


def test_square_boxes_follow_the_pixels_though_the_file_has_another_size():
    pixels = np.zeros((100, 100, 3), np.uint8)
    pixels[10:40, 10:40] = 255
    sample = Sample(InMemoryImage(pixels), 200, 400, create_objects((20, 40, 80, 160)))
    mapper, left_edges = build_mapper(create_config(PRESETS / "paper.yaml"), is_train=True), set()
    for _ in range(8):
        entry = mapper(sample)
        rows, columns = (entry.image.pixels[..., 0] > 127).nonzero()
        expected = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        assert entry.image.pixels.shape == (256, 256, 3)
        assert 256 * entry.objects.boxes[0] == pytest.approx(expected, abs=1)
        left_edges.add(expected[0])
    assert len(left_edges) == 2


def test_a_flipped_tile_moves_its_boxes_and_ignores_a_cut_one():
    sample = create_sample((40, 10, 60, 30), (90, 10, 120, 30), (0, 0, 20, 20), size=(128, 96))
    sample = replace(sample, view=View((30, 0, 100, 96), (40, 0, 90, 96), 1.0, variation=1))
    entry = build_mapper(create_config(TINY_DETECTOR_CONFIG), is_train=True)(sample)
    boxes = entry.objects.boxes * (entry.image.size * 2)
    assert boxes.round().tolist() == [[40, 10, 60, 30], [0, 10, 10, 30]]
    assert entry.objects.is_crowd.tolist() == [False, True]


def test_many_pseudo_labels_do_not_displace_the_views_of_annotated_images():
    cfg = create_config(TINY_DETECTOR_CONFIG)
    cfg.INPUT.VIEWS.update(VARY_UP_TO=5, PER_IMAGE=6, TILE_SCALE=0.01)
    images = [create_sample(BOX)] * 2 + [create_sample(BOX, weight=0.5)] * 8
    views = build_mapper(cfg, is_train=True).split_samples(images)
    assert [sample.view.variation for sample in views] == [0] * 10 + [1, 1, 2]
    annotated = [i for i, sample in enumerate(views) if not sample.objects.is_pseudo_label.any()]
    assert annotated == [0, 2, 10, 11, 12]
