"""Several networks of one design that run as one, each on its own rows of a batch.

Most operators of a stage have no weights, and cost little more on more rows. So this is much
faster than running the networks one after another.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class ParallelLayers(nn.ModuleList):
    """The rows are split evenly between the layers, in order."""

    def forward(self, rows: Tensor) -> Tensor:
        parts = rows.unflatten(0, (len(self), -1))
        return torch.cat([layer(part) for layer, part in zip(self, parts, strict=True)])


def build_ensemble[Network: nn.Module](build: Callable[[], Network], member_count: int) -> Network:
    """All weights of the network must lie in child layers that map rows to rows."""
    networks = [build() for _ in range(member_count)]
    if member_count > 1:
        for name, _ in list(networks[0].named_children()):
            layers = ParallelLayers(network.get_submodule(name) for network in networks)
            setattr(networks[0], name, layers)
    return networks[0]
