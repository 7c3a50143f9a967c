import numpy as np
import pytest

from group_rcnn.paper.strong_augmentation import augment_strongly, warp_randomly


@pytest.mark.parametrize("seed", range(12))
def test_boxes_follow_a_warp(seed):
    np.random.seed(seed)
    image, box = np.zeros((100, 140, 3), np.uint8), np.array([[40.0, 30, 80, 60]])
    image[30:60, 40:80] = 255
    warped, moved = warp_randomly(image, box, 0.1, 30)
    ys, xs = np.nonzero(warped[..., 0] > 150)
    assert moved[0] == pytest.approx([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], abs=1.5)
    changed, _ = augment_strongly(image, box)
    assert changed.shape == image.shape and (changed != image).any()
    assert image.sum() == 255 * 3 * 30 * 40
