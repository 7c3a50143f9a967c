from dataclasses import replace

import numpy as np
import pytest
from labeller_helpers import (
    create_box,
    create_click,
    create_config,
    create_noise,
    create_sample,
    map_samples,
    write_sample,
)
from paper_helpers import create_paper_config

from fewbox_common.data.batch import ImageInput
from fewbox_common.data.randomness import seed_generators
from fewbox_common.geometry import contains_points
from fewbox_common.tiling.views import VARIATIONS, View
from group_rcnn.data.clicks import simulate_clicks
from group_rcnn.data.mappers import build_mapper


def write_white_box(path, size, box):
    pixels = np.zeros((*size[::-1], 3), np.uint8)
    pixels[box[1] : box[3], box[0] : box[2]] = 255
    return write_sample(path, pixels, [create_box(*box)])


def find_white_box(pixels, threshold):
    ys, xs = np.nonzero(pixels[..., 0] > threshold)
    return [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


@pytest.mark.parametrize("variation", range(len(VARIATIONS)))
def test_boxes_and_clicks_stay_on_their_pixels(tmp_path, variation):
    mapper = build_mapper(create_config(), is_train=True)
    sample = write_white_box(tmp_path / "a.png", (1200, 900), (700, 300, 800, 500))
    view = View((600, 200, 1200, 800), (600, 200, 1200, 800), 1 / 6, variation)
    entry = mapper(replace(mapper.split_samples([sample])[0], view=view))
    np.testing.assert_allclose(entry.objects.boxes, [find_white_box(entry.image.pixels, 0)])
    x, y = entry.objects.points[0].astype(int)
    assert entry.image.pixels[y, x, 0] == 255


def test_boxes_and_clicks_follow_the_papers_augmentation(tmp_path):
    mapper, shapes = build_mapper(create_paper_config(), is_train=True), set()
    (sample,) = mapper.split_samples(
        [write_white_box(tmp_path / "a.png", (160, 120), (20, 30, 70, 90))]
    )
    for seed in range(30):
        seed_generators(seed)
        entry = mapper(sample)
        shapes.add(entry.image.size)
        for box in entry.objects.boxes:
            np.testing.assert_allclose(box, find_white_box(entry.image.pixels, 100), atol=1.1)
        assert contains_points(entry.objects.boxes, entry.objects.points).all()
    assert set(map(min, shapes)) == {80, 96} and len(shapes) > 5


def test_the_papers_mapper_draws_no_random_number_outside_training(clicked):
    cfg, expected = create_paper_config(), str(np.random.get_state())
    assert min(map_samples(cfg, clicked[:1])[0].image.size) == cfg.INPUT.MIN_SIZE_TEST
    assert str(np.random.get_state()) == expected


def test_a_crop_drops_what_it_removes_and_clicks_what_is_left():
    mapper = build_mapper(create_paper_config(), is_train=True)
    crop = ImageInput(create_noise(50, 20), (50, 0, 100, 20))
    mapper.render = lambda _, boxes: (crop, boxes - [50, 0, 50, 0])
    annotations = [create_box(0, 0, 10, 10), create_box(40, 0, 60, 10), create_click(5, 5)]
    objects = mapper(*mapper.split_samples([create_sample(100, 20, annotations)])).objects
    assert objects.indices.tolist() == [1] and objects.boxes.tolist() == [[0, 0, 10, 10]]
    assert ((objects.points > 0) & (objects.points < 10)).all()


def test_training_clicks_are_mostly_central_and_sometimes_far_off():
    seed_generators(0)
    options = create_config().INPUT
    boxes = np.tile([0.0, 0, 1, 1], (4000, 1))
    points = simulate_clicks(boxes, options.CLICK_DEVIATION, options.UNIFORM_CLICK_SHARE)
    distances = np.abs(points - 0.5).max(1)
    assert distances.max() <= 0.5
    assert (distances < 0.25).mean() > 0.5
    assert (distances > 0.4).mean() > 0.05


def test_crowds_are_left_out_of_training():
    sample = create_sample(99, 99, [create_box(0, 0, 50, 50, iscrowd=1), create_box(5, 5, 9, 9)])
    view = build_mapper(create_config(), is_train=True).split_samples([sample])[0]
    assert view.objects.indices.tolist() == [1]


def test_a_limit_on_views_keeps_rare_classes():
    samples = [create_sample(99, 99, [create_box(5, 5, 50, 50, label=i == 70)]) for i in range(100)]
    views = build_mapper(create_config("INPUT.VIEWS.MAX_TOTAL", 2), True).split_samples(samples)
    assert sorted(view.objects.classes[0] for view in views) == [0, 1]


def test_a_tile_is_exact_around_its_clicks_unless_pruning_is_off(tmp_path):
    cfg = create_config("INPUT.VIEWS.TILE_SCALE", 0.6, "INPUT.VIEWS.TILE_MARGIN", 10)
    mapper = build_mapper(cfg, is_train=False)
    sample = write_sample(tmp_path / "a.png", create_noise(400, 400), [create_click(50, 30)])
    (tile,) = mapper.split_samples([sample])
    image = mapper(tile).image
    assert image.region == (0, 0, 210, 210)
    np.testing.assert_allclose(210 * image.exact_regions, [[40, 20, 60, 40]])
    mapper.prunes_tokens = False
    assert mapper(tile).image.exact_regions is None
