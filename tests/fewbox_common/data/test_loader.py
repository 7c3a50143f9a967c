from dataclasses import replace

import numpy as np
import pytest
from labeller_helpers import create_config, create_sample

from fewbox_common.data.loader import Source, StepBatches, fit_batch_sizes
from fewbox_common.errors import UserError
from fewbox_common.tiling.views import create_whole_view


@pytest.fixture
def set_rank(monkeypatch):
    def patch(rank, world_size):
        monkeypatch.setattr("detectron2.utils.comm.get_rank", lambda: rank)
        monkeypatch.setattr("detectron2.utils.comm.get_world_size", lambda: world_size)

    return patch


def create_source(names, batch_size):
    """Its mapper returns a sample's name and a random number."""
    samples = [replace(create_sample(8, 8), image_id=name) for name in names]
    return Source(samples, lambda sample: (sample.image_id, np.random.random()), batch_size)


def test_processes_split_batches_and_an_epoch_has_each_sample_once(set_rank):
    cfg, sources = create_config(), [create_source("abcdefgh", 4), create_source("XY", 2)]
    whole, halves = StepBatches(cfg, sources), []
    names = [name for step in (0, 1) for part in whole[step] for name, _ in part]
    assert "".join(sorted(names)) == "XXYYabcdefgh"
    for rank in (0, 1):
        set_rank(rank, 2)
        halves.append(StepBatches(cfg, sources)[3])
    for first, second, expected in zip(*halves, whole[3], strict=True):
        assert sorted(first + second) == sorted(expected)


def test_a_batch_grows_to_fit_the_processes_or_is_refused(set_rank):
    set_rank(0, 3)
    assert fit_batch_sizes(create_config(), [4, 2]) == [12, 6]
    with pytest.raises(UserError, match="4 \\+ 2 images cannot be shared evenly between 3"):
        fit_batch_sizes(create_config("SOLVER.GROW_BATCH", False), [4, 2])


@pytest.mark.parametrize("is_grouped", [True, False])
def test_views_of_one_shape_are_batched_together(is_grouped):
    sizes = [(200, 100), (100, 200)] * 8
    samples = [replace(create_sample(*size), view=create_whole_view(*size, 64)) for size in sizes]
    cfg = create_config("DATALOADER.ASPECT_RATIO_GROUPING", is_grouped)
    batches = StepBatches(cfg, [Source(samples, lambda sample: sample.width, 4)])
    assert all(len(set(batches[step][0])) == 1 for step in range(4)) == is_grouped
