from unittest import mock

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torchvision.ops import box_iou

from fewbox_common.geometry import compute_iou
from fewbox_common.ops.sampling import (
    apply_dynamic_kernels,
    compute_relative_coordinates,
    create_grid,
    crop_images,
    sample_grids,
)


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.fixture(params=[True, False], ids=["cpu_branch", "gpu_branch"])
def select_branch(request):
    with mock.patch.object(torch.Tensor, "is_cpu", request.param):
        yield


@pytest.mark.usefixtures("select_branch")
def test_sample_grids_equals_grid_sample_on_each_map_without_its_padding():
    features, sizes = torch.randn(2, 7, 9, 4), torch.tensor([[9, 7], [6, 4]])
    positions = torch.rand(2, 5, 2, 6) * 13 - 2  # some lie outside the map
    actual = sample_grids(features, positions, sizes)
    for index, (width, height) in enumerate(sizes):
        grid = create_grid(positions[index]) / sizes[index] * 2 - 1
        maps = features[index, :height, :width].permute(2, 0, 1).expand(5, -1, -1, -1)
        expected = F.grid_sample(maps, grid, padding_mode="border", align_corners=False)
        torch.testing.assert_close(actual[index].permute(0, 3, 1, 2), expected)


@pytest.mark.usefixtures("select_branch")
def test_crops_are_exact_flipped_and_averaged():
    pixels = torch.randint(256, (3, 40, 60)).float()
    centers, sizes = torch.tensor([[[24.0, 12]] * 3]), torch.tensor([[[8.0, 8], [-8, 8], [16, 16]]])
    plain = pixels[:, 8:16, 20:28]
    expected = torch.stack([plain, plain.flip(2), F.avg_pool2d(pixels[:, 4:20, 16:32], 2)])
    torch.testing.assert_close(
        crop_images(pixels[None], centers, sizes, 8)[0], expected, atol=0.01, rtol=0
    )


@pytest.mark.usefixtures("select_branch")
def test_crops_equal_opencvs_affine_warp():
    images, centers = 255 * torch.rand(2, 3, 40, 60), torch.rand(2, 3, 2) * torch.tensor([60, 40])
    sizes = torch.tensor([[5.3, 11.0], [-20.5, 9.0], [30.0, -50.2]]).expand(2, 3, 2)
    actual = crop_images(images, centers, sizes, 8)
    for image, row in np.ndindex(2, 3):
        count = row + 1  # samples along each side of a pixel
        steps = sizes[image, row].numpy() / (8 * count)
        origin = (centers - sizes / 2)[image, row].numpy() + steps / 2 - 0.5
        source, flags = (
            images[image].permute(1, 2, 0).numpy(),
            cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        )
        warped = cv2.warpAffine(
            source, np.c_[np.diag(steps), origin], (8 * count,) * 2, flags=flags
        )
        expected = F.avg_pool2d(torch.from_numpy(warped).permute(2, 0, 1), count)
        # OpenCV 4 rounds positions to 1/32 pixel.
        torch.testing.assert_close(actual[image, row], expected, atol=255 / 32, rtol=0)


def test_iou_equals_torchvision():
    first, second = (torch.rand(30, 2, 2).cumsum(1).flatten(1) for _ in range(2))
    torch.testing.assert_close(compute_iou(first, second), box_iou(first, second).diagonal())


def test_relative_coordinates():
    positions = torch.tensor([[[10.0, 30], [0, 8]]])
    actual = compute_relative_coordinates(
        positions, torch.tensor([[20.0, 4]]), torch.tensor([[10.0, 2]])
    )
    assert actual.tolist() == [[[[-1, -2], [1, -2]], [[-1, 2], [1, 2]]]]


@pytest.mark.parametrize("size", [1, 3])
def test_each_object_is_convolved_with_its_own_kernel(size):
    features, kernels = torch.randn(3, 5, 5, 4), torch.randn(3, 4 * size * size, 2)
    actual = apply_dynamic_kernels(features, kernels, size)
    for own, kernel, result in zip(features, kernels, actual, strict=True):
        weight = kernel.T.reshape(2, 4, size, size)
        expected = F.conv2d(own.permute(2, 0, 1), weight, padding=size // 2)
        torch.testing.assert_close(result.permute(2, 0, 1), expected)
