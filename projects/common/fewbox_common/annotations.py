"""The annotation set: what every format is read into and written from.

Coordinates are continuous pixels of the image as displayed (after EXIF rotation), with the
origin at the top left corner of the top left pixel.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import count
from pathlib import Path
from typing import Any

type Box = tuple[float, float, float, float]  # x1, y1, x2, y2
type Point = tuple[float, float]  # x, y


class Origin(StrEnum):
    """The source of a box, with the value that files store. A prediction is never ground truth."""

    ANNOTATED = "given"
    PREDICTED = "made"
    CORRECTED = "corrected"


@dataclass(slots=True)
class Object:
    """One object, with a box, a point or both."""

    label: str
    box: Box | None = None
    point: Point | None = None
    origin: Origin = Origin.ANNOTATED
    score: float | None = None
    crowd: bool = False  # a region of many objects, or a difficult one: ignored by losses and AP
    id: int | str | None = None  # from the user's file
    unique_id: int | None = None  # within a merged set; equal to `id` where possible
    location: str = field(default="", compare=False)  # in its file, for error messages

    @property
    def has_ground_truth(self) -> bool:
        return self.box is not None and self.origin is not Origin.PREDICTED

    @property
    def is_example(self) -> bool:
        """Whether a model may train on this object's box."""
        return self.has_ground_truth and not self.crowd

    @property
    def needs_box(self) -> bool:
        """Whether this is a click to label. An earlier run's prediction is recomputed."""
        return self.point is not None and not self.has_ground_truth


@dataclass(slots=True)
class Image:
    file_name: str  # as in the user's file
    width: int = 0  # 0 until known
    height: int = 0
    objects: list[Object] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    id: int | str | None = None  # from the user's file
    path: Path | None = None  # set once `file_name` is resolved
    unique_id: int | None = None  # within a merged set; equal to `id` where possible
    extras: dict[str, Any] = field(default_factory=dict)  # format -> metadata for its writer
    is_known_empty: bool = field(default=False, compare=False)  # marked as complete, no objects


@dataclass(slots=True)
class AnnotationSet:
    images: list[Image] = field(default_factory=list)
    classes: dict[str, int | None] = field(default_factory=dict)  # name -> id in the user's file

    def iter_objects(self) -> Iterator[tuple[Image, Object]]:
        return ((image, item) for image in self.images for item in image.objects)

    def select_objects(self, predicate: Callable[[Object], bool]) -> AnnotationSet:
        """Return the matching objects (shared, not copied), on the images that have any."""
        images = (replace(i, objects=list(filter(predicate, i.objects))) for i in self.images)
        return replace(self, images=[image for image in images if image.objects])


def assign_unique_ids(ids: Sequence[int | str | None]) -> list[int]:
    """Return one integer per id. An integer's first occurrence is kept; others get unused ones."""
    unclaimed = {value for value in ids if isinstance(value, int)}
    unused = count(max(unclaimed, default=0) + 1)
    unique_ids = []
    for value in ids:
        if isinstance(value, int) and value in unclaimed:
            unclaimed.remove(value)
            unique_ids.append(value)
        else:
            unique_ids.append(next(unused))
    return unique_ids
