"""Training batches that follow from the seed and the step alone, so that resuming is exact."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch.utils.data import DataLoader, Dataset

from fewbox_common.data.randomness import seed_generators
from fewbox_common.data.samples import Sample
from fewbox_common.errors import UserError


@dataclass
class Source:
    """Samples of one kind. Every batch, over all processes, holds `batch_size` of them."""

    samples: Sequence[Sample]
    mapper: Callable[[Sample], Any]
    batch_size: int


class StepBatches(Dataset):
    """Item `step` is this process's part of that step's batch: one list of inputs per source."""

    def __init__(self, cfg: CfgNode, sources: Sequence[Source]) -> None:
        self.sources, self.seed = sources, cfg.SEED
        self.groups_by_size = cfg.DATALOADER.ASPECT_RATIO_GROUPING
        self.rank, self.world_size = comm.get_rank(), comm.get_world_size()
        self.batch_sizes = fit_batch_sizes(cfg, [source.batch_size for source in sources])
        self._epochs: dict[int, tuple[int, np.ndarray]] = {}  # by source: the latest, its batches

    def __getitem__(self, step: int) -> list[list[Any]]:
        batch: list[list[Any]] = [[] for _ in self.sources]
        for index, source in enumerate(self.sources):
            epoch, row = divmod(step, math.ceil(len(source.samples) / self.batch_sizes[index]))
            if self._epochs.get(index, (None,))[0] != epoch:
                self._epochs[index] = epoch, self._draw_epoch(index, epoch)
            for column in range(self.rank, self.batch_sizes[index], self.world_size):
                seed_generators(self.seed, index, step, column, 1)
                sample = source.samples[self._epochs[index][1][row, column]]
                batch[index].append(source.mapper(sample))
        return batch

    def _draw_epoch(self, index: int, epoch: int) -> np.ndarray:
        """Return sample indices, one row per step. Views of similar size need little padding."""
        samples, size = self.sources[index].samples, self.batch_sizes[index]
        generator = np.random.default_rng((self.seed, index, epoch))
        order = np.resize(
            generator.permutation(len(samples)), math.ceil(len(samples) / size) * size
        )
        if self.groups_by_size and samples[0].view:
            sizes = np.log([sample.view.backbone_size for sample in samples if sample.view])
            bins = np.rint(8 * sizes[order]) @ [1000, 1]  # each spans an eighth, in x and in y
            order = order[bins.argsort(kind="stable")]
        return generator.permutation(order.reshape(-1, size))


def fit_batch_sizes(cfg: CfgNode, sizes: Sequence[int]) -> list[int]:
    """Return `sizes`, grown as SOLVER.GROW_BATCH allows until the processes can share them."""
    world_size = comm.get_world_size()
    factor = math.lcm(*(world_size // math.gcd(world_size, size) for size in sizes))
    if factor > 1 and not cfg.SOLVER.GROW_BATCH:
        raise UserError(
            f"A batch of {' + '.join(map(str, sizes))} images cannot be shared evenly between "
            f"{world_size} processes. Change SOLVER.IMS_PER_BATCH."
        )
    return [factor * size for size in sizes]


def load_batches(
    cfg: CfgNode, sources: Sequence[Source], steps: range
) -> Iterator[list[list[Any]]]:
    batches = StepBatches(cfg, sources)
    if cfg.MODEL.DEVICE == "cpu" or not cfg.DATALOADER.NUM_WORKERS:
        return map(batches.__getitem__, steps)  # on a CPU, workers would take the model's cores
    # The default start method would import the caller's script again, and pickle every sample.
    workers = {"num_workers": cfg.DATALOADER.NUM_WORKERS, "multiprocessing_context": "fork"}
    return iter(DataLoader(batches, None, sampler=steps, collate_fn=list, **workers))
