from dataclasses import replace

import numpy as np
import pytest
from labeller_helpers import (
    build_tiny_bundle,
    compute_click_ious,
    create_box,
    create_click,
    create_clicks,
    create_config,
    create_noise,
    predict_objects,
    stack_boxes,
    write_sample,
)

from fewbox.api.labeller import Labeller
from fewbox_common.data.cache import DiskCache
from fewbox_common.data.samples import Objects
from fewbox_common.geometry import compute_iou
from group_rcnn.data.mappers import build_mapper
from group_rcnn.predictor import ClickPredictor


def test_a_tiny_model_overfits(trained, boxed):
    assert np.concatenate([compute_click_ious(trained, s) for s in boxed[:3]]).mean() > 0.7


def test_overlapping_objects_of_one_class_get_their_own_boxes(trained, overlapping):
    (objects,) = predict_objects(trained, [create_clicks(overlapping)])
    assert (compute_iou(stack_boxes(objects), overlapping.objects.boxes) > 0.7).all()
    assert (compute_iou(stack_boxes(objects), overlapping.objects.boxes[::-1]) < 0.3).all()


@pytest.mark.parametrize(
    ("size", "count"),
    [((128, 96), 1), ((128, 96), 15), ((700, 500), 1000), ((1, 1), 2), ((900, 3), 40)],
)
def test_every_click_gets_one_box_inside_the_image_and_around_it(trained, tmp_path, size, count):
    points = np.random.default_rng(count).random((count, 2)) * size
    points[:3] = np.array([size, (0, 0), (0, 0)])[:count]  # corners, and one click twice
    clicks = [create_click(*point, index % 3) for index, point in enumerate(points)]
    sample = write_sample(tmp_path / "a.png", create_noise(*size), clicks)
    (objects,) = predict_objects(trained, [sample])
    assert list(objects) == list(range(count))
    boxes = stack_boxes(objects)
    assert (boxes[:, :2] >= 0).all() and (boxes[:, 2:] <= size).all()
    assert (boxes[:, :2] <= points).all() and (points <= boxes[:, 2:]).all()
    assert (boxes[:, :2] < boxes[:, 2:]).all()
    assert all(0 < item.score < 1 for item in objects.values())


def test_boxed_objects_are_neighbours_and_get_no_prediction(trained, overlapping):
    objects = Objects.from_dicts([create_box(30, 20, 70, 60), create_click(72, 55)])
    results = predict_objects(trained, [overlapping, replace(overlapping, objects=objects)])
    assert list(map(list, results)) == [[], [1]]


def test_a_wide_field_is_tiled_and_keeps_its_accuracy(trained, boxed, tmp_path):
    objects = boxed[0].objects
    annotations = [
        create_box(*box + np.tile([128 * column, 96 * row], 2), label=label)
        for row, column in np.ndindex(5, 5)
        for box, label in zip(objects.boxes, objects.classes, strict=True)
    ]
    wide = write_sample(tmp_path / "a.png", np.tile(boxed[0].read_pixels(), (5, 5, 1)), annotations)
    assert len(build_mapper(trained.cfg, False).split_samples([create_clicks(wide)])) > 4
    assert compute_click_ious(trained, wide).mean() > 0.6


def test_flipped_and_rescaled_views_are_fused_on_the_same_objects(trained, boxed):
    predictor, samples = ClickPredictor(trained), [create_clicks(boxed[0])]
    predictor.view_count = 2  # the second is flipped
    (fused,) = predictor.predict(samples)
    assert [fused] != predict_objects(trained, samples)
    assert compute_iou(stack_boxes(fused), boxed[0].objects.boxes).mean() > 0.7


def test_cached_and_uncached_features_agree(trained, clicked, tmp_path):
    cache, expected = (
        DiskCache(create_config("OUTPUT_DIR", tmp_path)),
        predict_objects(trained, clicked),
    )
    assert predict_objects(trained, clicked, cache) == expected
    assert len(list(cache.directory.glob("*.safetensors"))) == 2 * len(clicked)  # pixels, features
    assert predict_objects(trained, clicked, cache) == expected


def test_the_saved_model_gives_the_same_boxes_through_the_api(trained, overlapping):
    (expected,) = predict_objects(trained, [create_clicks(overlapping)])
    labeller = Labeller(trained.cfg.OUTPUT_DIR, device="cpu", opts={"MODEL.PRECISION": "fp32"})
    clicks = [(*item.point, item.label) for item in expected.values()]
    assert (
        labeller.label(overlapping.source, clicks).xyxy.tolist() == stack_boxes(expected).tolist()
    )


@pytest.mark.parametrize(
    "name",
    [
        "test_resnet",
        "test_convnext",
        "test_efficientnet",
        "test_vit3",
        "swin_tiny_patch4_window7_224",
    ],
)
def test_any_timm_backbone_labels(clicked, name):
    (result,) = ClickPredictor(build_tiny_bundle("MODEL.TRUNK.NAME", name)).predict_views(
        clicked[:1]
    )
    boxes = result.uncalibrated.boxes
    assert len(boxes) == len(clicked[0].objects) and (boxes[:, 2:] > boxes[:, :2]).all()
