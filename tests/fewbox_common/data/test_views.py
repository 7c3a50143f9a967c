import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from labeller_helpers import create_box, create_sample

from fewbox_common.data.views import create_views, resolve_tiling
from group_rcnn.config import PROJECT

DEFAULT_VIEWS = PROJECT.create_default_config().INPUT.VIEWS


def resolve_views(sample):
    resolve_tiling(views := DEFAULT_VIEWS.clone(), [sample])
    return views


def test_small_objects_in_a_large_image_are_tiled():
    views = resolve_views(large := create_sample(6000, 4000, [create_box(10, 10, 30, 30)]))
    assert pytest.approx(8 / 20) == views.TILE_SCALE
    assert len(create_views(large, views)) > 10
    assert len(create_views(create_sample(640, 480), views)) == 1


def test_large_objects_are_tiled_only_among_many():
    views = resolve_views(create_sample(640, 480, [create_box(100, 100, 400, 400)]))
    assert len(create_views(create_sample(6000, 4000, [{}] * 2), views)) == 1  # only more pixels
    assert len(create_views(create_sample(6000, 4000, [{}] * 50), views)) > 10  # a wider field


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(2, 200))
def test_tiles_cover_every_pixel_once(width, height, side):
    views = resolve_views(create_sample(4000, 3000, [create_box(0, 0, side, side)]))
    covered = np.zeros((height, width), np.uint8)
    for view in create_views(create_sample(width, height, [{}]), views):
        x1, y1, x2, y2 = view.core
        covered[y1:y2, x1:x2] += 1
        assert 0 <= view.region[0] <= x1 and x2 <= view.region[2] <= width
        assert 0 <= view.region[1] <= y1 and y2 <= view.region[3] <= height
    assert (covered == 1).all()
