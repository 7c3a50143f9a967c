from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from fewbox_common.annotations import Box, Object


@dataclass(frozen=True, eq=False)
class Boxes:
    """A model's predictions for one image. It iterates as (box, label, score)."""

    xyxy: np.ndarray  # (N, 4): x1, y1, x2, y2 in pixels
    labels: list[str]
    scores: np.ndarray  # (N,) from 0 to 1

    @classmethod
    def from_objects(cls, objects: Collection[Object]) -> Boxes:
        boxes = np.array([item.box for item in objects], float).reshape(-1, 4)
        return cls(boxes, [o.label for o in objects], np.array([o.score for o in objects], float))

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[tuple[Box, str, float]]:
        boxes = ((x1, y1, x2, y2) for x1, y1, x2, y2 in self.xyxy.tolist())
        return zip(boxes, self.labels, self.scores.tolist(), strict=True)
