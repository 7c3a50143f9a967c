"""Semantic aggregation: one softmax over the leaves, and an ancestor as the sum of its own."""

from itertools import accumulate

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from torch import Tensor, nn


def get_dropped_classes(cfg: CfgNode) -> set[int]:
    """Return the ancestors, if their samples are left out of classification."""
    hierarchy = cfg.MODEL.HIERARCHY
    return set() if hierarchy.KEEP_ANCESTOR_SAMPLES else {pair[0] for pair in hierarchy.PAIRS}


class AggregatingClassifier(nn.Module):
    """A linear classifier over the leaves. With no hierarchy, every class is a leaf.

    An ancestor whose samples are kept has one more leaf, for members that are in no finer class.
    """

    members: Tensor
    offsets: Tensor
    is_trained: Tensor

    def __init__(self, cfg: CfgNode, channels: int) -> None:
        super().__init__()
        classes, dropped = range(cfg.MODEL.ROI_HEADS.NUM_CLASSES), get_dropped_classes(cfg)
        leaf_indices = {label: leaf for leaf, label in enumerate(sorted({*classes} - dropped))}
        leaves: list[set[int]] = [set() for _ in classes]
        pairs = [*zip(classes, classes, strict=True), *cfg.MODEL.HIERARCHY.PAIRS]
        for ancestor, descendant in pairs:
            if descendant in leaf_indices:
                leaves[ancestor].add(leaf_indices[descendant])
        self.linear = nn.Linear(channels, len(leaf_indices))
        nn.init.normal_(self.linear.weight, std=0.01)
        nn.init.zeros_(self.linear.bias)
        for name, values in {
            "members": [leaf for own in leaves for leaf in sorted(own)],
            "offsets": [0, *accumulate(map(len, leaves))][:-1],
            "is_trained": [label in leaf_indices for label in classes],
        }.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        """Return (B, R, classes) probabilities for (B, R, channels) features."""
        columns = features.flatten(0, 1).T
        logits = torch.addmm(self.linear.bias[:, None], self.linear.weight, columns)
        probabilities = logits.softmax(0, dtype=torch.float32)
        if not len(self.members) == len(self.offsets) == len(logits):
            probabilities = F.embedding_bag(self.members, probabilities, self.offsets, mode="sum")
        return probabilities.T.unflatten(0, features.shape[:2])

    def compute_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return the mean cross-entropy over the (B, R) `labels` that are not -1 or dropped.

        For an ancestor, it is that of the summed probability.
        """
        is_used = (labels >= 0) & self.is_trained[labels]
        probabilities = self(features).gather(2, labels.clamp(min=0)[..., None])[..., 0]
        losses = -probabilities.clamp(min=torch.finfo(probabilities.dtype).tiny).log()
        return (losses * is_used).sum() / is_used.sum().clamp(min=1)
