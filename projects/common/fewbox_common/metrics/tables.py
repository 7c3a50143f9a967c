"""Boxes in columnar arrays, for scoring millions of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass
class BoxTable:
    images: np.ndarray  # (N,) indices; of two equal scores, that in the earlier image ranks first
    classes: np.ndarray  # (N,) indices
    boxes: np.ndarray  # (N, 4) continuous x1, y1, x2, y2
    values: np.ndarray  # (N,) a prediction's score; for ground truth, 1 if crowd or difficult

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[float]]) -> BoxTable:
        """Each row is image, class, x1, y1, x2, y2, value."""
        table = np.fromiter(rows, np.dtype((float, 7)))
        return cls(table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:6], table[:, 6])

    @classmethod
    def join(cls, tables: Sequence[BoxTable]) -> BoxTable:
        parts = (vars(table).values() for table in [cls.from_rows([]), *tables])
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: np.ndarray) -> BoxTable:
        return BoxTable(self.images[rows], self.classes[rows], self.boxes[rows], self.values[rows])

    def exclude_pairs(self, pairs: Sequence[tuple[int, int]]) -> BoxTable:
        """Return all but the boxes of these (image, class) pairs."""
        keys = [image << 32 | label for image, label in pairs]
        return self[~np.isin(self.images << 32 | self.classes, keys)]


def group_rows(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each distinct key with its row indices, in ascending order."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts)[1:], strict=True)
