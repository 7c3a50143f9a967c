"""The typed sample: one image, or one view of it, with its objects."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.structures import BoxMode

from fewbox_common.files import compute_file_digest
from fewbox_common.geometry import compute_centers
from fewbox_common.images.decoding import read_cached_image
from fewbox_common.metrics.tables import BoxTable
from fewbox_common.tiling.views import View

type DatasetDict = dict[str, Any]  # detectron2's standard format


@dataclass(frozen=True, slots=True)
class Objects:
    """N objects as columns, in the image's pixels. A missing value is NaN."""

    classes: np.ndarray  # (N,) indices; -1 for a class that the model lacks
    boxes: np.ndarray  # (N, 4) x1, y1, x2, y2
    points: np.ndarray  # (N, 2)
    weights: np.ndarray  # (N,) a pseudo-label's loss weight; NaN for ground truth
    areas: np.ndarray  # (N,) of the mask, where the data set gives it
    is_crowd: np.ndarray
    is_query: np.ndarray  # whether a labeller is to box the click; the others are its neighbours
    indices: np.ndarray  # (N,) positions among the image's annotations, kept under slicing
    ids: np.ndarray  # (N,) from the data set, as Python objects

    @classmethod
    def from_dicts(cls, annotations: Sequence[DatasetDict]) -> Objects:
        def get_column(key: str, default: object, dtype: type = float) -> np.ndarray:
            return np.array([entry.get(key, default) for entry in annotations], dtype)

        points = get_column("point", (np.nan,) * 2).reshape(-1, 2)
        return cls(
            get_column("category_id", -1, int),
            np.array(list(map(_convert_box, annotations)), float).reshape(-1, 4),
            points,
            get_column("weight", np.nan),
            get_column("area", np.nan),
            get_column("iscrowd", False, bool),
            ~np.isnan(points[:, 0]),
            np.arange(len(annotations)),
            get_column("id", None, object),
        )

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: np.ndarray | slice) -> Objects:
        return Objects(*(getattr(self, column.name)[rows] for column in fields(self)))

    @property
    def has_box(self) -> np.ndarray:
        return ~np.isnan(self.boxes[:, 0])

    @property
    def has_point(self) -> np.ndarray:
        return ~np.isnan(self.points[:, 0])

    @property
    def is_example(self) -> np.ndarray:
        """Whether a model may train on the box."""
        return self.has_box & ~self.is_crowd

    @property
    def is_pseudo_label(self) -> np.ndarray:
        return ~np.isnan(self.weights)

    @property
    def extents(self) -> np.ndarray:
        """(N, 4): the box, or else the point as a box of size 0."""
        return np.where(self.has_box[:, None], self.boxes, np.tile(self.points, 2))

    @property
    def positions(self) -> np.ndarray:
        """(N, 2): the point, or else the box's center."""
        return np.where(self.has_point[:, None], self.points, compute_centers(self.boxes))


def _convert_box(annotation: DatasetDict) -> Sequence[float]:
    box, mode = annotation.get("bbox", (np.nan,) * 4), annotation.get("bbox_mode")
    is_converted = mode in (None, BoxMode.XYXY_ABS)
    return box if is_converted else BoxMode.convert(list(box), mode, BoxMode.XYXY_ABS)


NO_OBJECTS = Objects.from_dicts([])


@dataclass(frozen=True, eq=False)
class InMemoryImage:
    pixels: np.ndarray  # (H, W, 3) uint8 RGB

    @cached_property
    def digest(self) -> str:
        return f"{self.pixels.shape} {hashlib.sha256(self.pixels.data).hexdigest()}"


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    source: str | InMemoryImage  # a file's path, or pixels
    width: int
    height: int
    objects: Objects = NO_OBJECTS
    tags: tuple[int, ...] = ()  # class indices
    image_id: int | str | None = None
    is_complete: bool = True  # whether everything without a box is background
    can_validate: bool = True  # False if a model influenced the boxes
    index: int = 0  # of the image in the list that a view was derived from
    view: View | None = None

    @classmethod
    def from_dict(cls, record: DatasetDict) -> Sample:
        annotations = record.get("annotations")
        objects = Objects.from_dicts(annotations) if annotations else NO_OBJECTS
        size, tags = (record["width"], record["height"]), tuple(record.get("pos_category_ids", ()))
        return cls(record["file_name"], *size, objects, tags, record.get("image_id"))

    def read_pixels(self) -> np.ndarray:
        """Return the whole image as (H, W, 3) uint8 RGB, which must not be modified."""
        source = self.source
        return read_cached_image(Path(source)) if isinstance(source, str) else source.pixels

    def compute_digest(self) -> str:
        source = self.source
        return compute_file_digest(Path(source)) if isinstance(source, str) else source.digest

    def remap_classes(self, new_indices: Mapping[int, int] | Sequence[int]) -> Sample:
        classes = np.array([new_indices[label] for label in self.objects.classes.tolist()], int)
        objects = replace(self.objects, classes=classes) if len(classes) else self.objects
        return replace(self, objects=objects, tags=tuple(new_indices[tag] for tag in self.tags))


def tabulate_ground_truth(images: Sequence[Objects]) -> BoxTable:
    """Return the boxes of each image's objects, as the metrics take them."""
    boxed = [objects[objects.has_box] for objects in images]
    return BoxTable.join(
        [
            BoxTable(np.full(len(o), i), o.classes, o.boxes, 1.0 * o.is_crowd)
            for i, o in enumerate(boxed)
        ]
    )
