from dataclasses import replace

import pytest
from labeller_helpers import create_box, create_sample

from fewbox_common.data.validation_split import choose_validation_split


def create_images(labels, object_count=1):
    return [create_sample(8, 8, [create_box(0, 0, 1, 1, label=k)] * object_count) for k in labels]


@pytest.mark.parametrize("seed", range(10))
def test_a_class_with_one_example_stays_in_training(seed):
    chosen = choose_validation_split(create_images([1, *[0] * 9]), 0.4, seed, lambda i: {i})
    assert len(chosen) == 4 and 0 not in chosen


@pytest.mark.parametrize(("object_count", "expected"), [(1, 20), (10, 15), (20, 12)])
def test_the_split_has_more_images_where_they_have_few_objects(object_count, expected):
    samples = create_images([0] * 60, object_count)
    assert len(choose_validation_split(samples, 0.2, 0, lambda i: {i}, 150)) == expected


@pytest.mark.parametrize("seed", range(5))
def test_no_validation_frame_has_a_neighbour_in_training(seed):
    def find_neighbours(index):
        return {index - 1, index, index + 1} & set(range(60))

    frames = [replace(s, can_validate=i % 2 == 1) for i, s in enumerate(create_images([0] * 60))]
    groups = choose_validation_split(frames, 0.2, seed, find_neighbours)
    excluded = set().union(*groups.values())
    assert len(groups) >= 5 and len(excluded) <= 18
    assert all(index % 2 and find_neighbours(index) <= excluded for index in groups)
