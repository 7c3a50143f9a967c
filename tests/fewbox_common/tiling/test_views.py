import numpy as np

from fewbox_common.tiling.views import View


def test_points_and_boxes_follow_a_crop_a_resize_and_a_flip():
    view = View(region=(100, 50, 700, 350), core=(100, 50, 700, 350), scale=1 / 6, variation=1)
    assert view.size == (300, 150)
    np.testing.assert_allclose(view.transform_points(np.array([[160, 250]])), [[300 - 30, 100]])
    np.testing.assert_allclose(
        view.transform_boxes(np.array([[160, 50, 700, 250]])), [[0, 0, 270, 100]]
    )
