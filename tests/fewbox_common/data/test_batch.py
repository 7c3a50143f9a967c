import numpy as np
import torch

from fewbox_common.data.batch import ImageInput, collate_column, pad_and_stack


def test_padding_follows_the_end_of_each_axis():
    stacked = pad_and_stack([np.array([[1, 2]]), np.array([[3], [4]])], fill=9)
    assert stacked.tolist() == [[[1, 2], [9, 9]], [[3, 9], [4, 9]]]


def test_a_column_of_images_without_objects_has_one_row_of_padding():
    column = collate_column([np.zeros((0, 2))] * 3, torch.float32, torch.device("cpu"), fill=-1)
    assert column.tolist() == [[[-1, -1]]] * 3


def test_boxes_map_from_a_resized_region_to_the_file():
    image = ImageInput(np.zeros((10, 20, 3)), (100, 50, 140, 80))
    assert image.map_to_file(np.array([[0, 1, 20, 10]]), image.size).tolist() == [
        [100, 53, 140, 80]
    ]
