import pytest
from labeller_helpers import create_box, create_click, create_config, create_sample
from paper_helpers import CONFIGS

from fewbox_common.errors import UserError
from group_rcnn.data.mappers import build_mapper
from group_rcnn.resolution import measure_nesting, resolve_config


def create_squares(sides):
    """Return an image that the backbone sees at half its size, and so with boxes of `sides`."""
    return create_sample(776, 776, [create_box(0, 0, 2 * side, 2 * side) for side in sides])


def resolve_default(sides, *overrides):
    cfg = create_config(*overrides, path=CONFIGS / "default.yaml")
    return resolve_config(cfg, [create_squares(sides)], 3)


@pytest.mark.parametrize(
    ("side", "overrides", "maps"),
    [
        (90, (), 1),
        (100, (), 3),
        (100, ("MODEL.NECK.MAPS", 1), 1),
        (100, ("MODEL.SIZE_PROPOSALS.GROUP_SIZE", 2), 2),
        (100, ("MODEL.ROI_HEADS.NAME", "UsersOwnHeads"), 1),
    ],
)
def test_large_objects_get_an_ensemble(side, overrides, maps):
    assert maps == resolve_default([side], *overrides).MODEL.NECK.MAPS


@pytest.mark.parametrize(
    ("sides", "configured", "expected"),
    [
        ([20, 40, 60, 120], 0, (546, 909)),
        ([20, 40, 60, 120], 388, (388, 1800)),
        ([10, 20, 30, 60], 0, (388, 1800)),
        ([50, 60, 70, 120], 0, (388, 1800)),
        ([20, 20, 120, 120, 120], 0, (388, 1800)),
    ],
)
def test_small_objects_among_large_ones_get_fewer_and_finer_views(sides, configured, expected):
    views = resolve_default(sides, "INPUT.VIEWS.SIDE", configured).INPUT.VIEWS
    assert expected == (views.SIDE, views.MAX_TOTAL)


@pytest.mark.parametrize(("small_count", "backbone_side"), [(0, 339.5), (7, 339.5), (9, 388)])
def test_large_objects_are_labelled_at_a_lower_resolution(small_count, backbone_side):
    sides = [95] * small_count + [100] * 8
    cfg, clicked = resolve_default(sides), create_sample(776, 776, [create_click(5, 5)])
    (labelling,) = build_mapper(cfg, is_train=False).split_samples([clicked])
    assert labelling.view.backbone_size == (backbone_side, backbone_side)
    training = build_mapper(cfg, is_train=True).split_samples([create_squares(sides)])[0]
    assert training.view.backbone_size == (388, 388)
    assert training.view.size == labelling.view.size


def test_nesting_counts_boxes_around_the_center_of_another_of_their_class():
    rows = [((0, 0, 100, 100), 0), ((20, 20, 30, 30), 0), ((0, 0, 90, 90), 1), ((99, 0, 199, 9), 0)]
    boxes = [create_box(*box, label=label) for box, label in rows]
    assert measure_nesting([create_sample(200, 200, part) for part in (boxes, boxes[:1])]) == 1 / 5


def test_resolving_returns_a_frozen_copy_and_is_idempotent():
    cfg, samples = create_config("INPUT.VIEWS.SIDE", 0), [create_squares([20, 40, 60, 120])]
    original, resolved = cfg.clone(), resolve_config(cfg, samples, 3)
    assert cfg == original and resolved != cfg and resolved.is_frozen()
    assert resolve_config(resolved, samples, 3) == resolved


def test_a_class_count_that_contradicts_the_data_is_refused():
    with pytest.raises(UserError, match="NUM_CLASSES is 7, but the data makes it 3"):
        resolve_default([50], "MODEL.ROI_HEADS.NUM_CLASSES", 7)
