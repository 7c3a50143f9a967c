"""One review of one run: the page's queries and edits."""

import heapq
import math
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import PIL.Image

from fewbox.pipelines.outputs import publish_corrections
from fewbox.server.order import sample_diverse_clicks, sort_by_uncertainty
from fewbox.storage.corrections import Corrections
from fewbox.storage.run_directory import RunDirectory
from fewbox.storage.snapshot import Snapshot
from fewbox_common.annotations import Box, Image, Object
from fewbox_common.errors import UserError
from fewbox_common.images import read_image
from fewbox_common.report.pictures import assign_class_hues, encode_jpeg

CROP_SIDE = 2048  # a larger image is downscaled, plus a full-resolution crop at the click
JPEG_QUALITY = 95
MAX_NEIGHBOURS = 200


class Session:
    """The caller holds the directory's lock. Any thread may call any method."""

    def __init__(self, directory: RunDirectory, images: Path | None) -> None:
        self.directory, self.images = directory, images
        self.is_initial = not directory.is_used  # no model has been trained yet
        self.annotations = Snapshot.load(directory.path, images).inputs.annotations
        select_clicks = sample_diverse_clicks if self.is_initial else sort_by_uncertainty
        self.queue = select_clicks(self.annotations)
        if not self.queue:
            raise UserError(f"{directory.path} has no clicks, so there is nothing to review.")
        for image in self.annotations.images:
            if not (image.path and image.path.is_file()):
                raise UserError(f"{image.path} is missing. If it moved, add --images DIR.")
        directory.check_plan([image.path for image in self.annotations.images if image.path])
        self.corrections = Corrections(directory.path)
        self._edit_lock, self._publish_lock = threading.Lock(), threading.Lock()

    def get_overview(self) -> dict[str, Any]:
        hues = assign_class_hues(self.annotations.classes)
        indices = {name: index for index, name in enumerate(hues)}
        return {
            "run": self.directory.path.resolve().name,
            "isInitial": self.is_initial,
            "classes": list(hues.items()),
            "queue": [
                (indices[item.label], self._is_done(image, item)) for image, item in self.queue
            ],
        }

    def describe_click(self, index: int) -> dict[str, Any]:
        image, item = self.queue[index]
        center, others = _compute_center(item), (o for o in image.objects if o is not item)
        neighbours = heapq.nsmallest(
            MAX_NEIGHBOURS, others, key=lambda other: math.dist(_compute_center(other), center)
        )
        return {
            "name": image.file_name,
            "size": (image.width, image.height),
            "crops": _list_crops(image, item),
            "point": item.point,
            "score": item.score,
            "predicted": item.box,
            "saved": self._get_saved_box(image, item),
            "others": [
                {"point": other.point, "box": self._get_saved_box(image, other) or other.box}
                for other in neighbours
            ],
        }

    def encode_crop(self, index: int, layer: int) -> bytes:
        image, item = self.queue[index]
        crop = _decode_image(image.path).crop(_list_crops(image, item)[layer])
        return encode_jpeg(crop, CROP_SIDE, JPEG_QUALITY)

    def save_box(self, index: int, box: Box | None) -> None:
        """Save a box, or with None restore the prediction."""
        image, item = self.queue[index]
        if box and (box[2] > image.width or box[3] > image.height):
            raise ValueError("the box leaves its image")
        with self._edit_lock:
            self.corrections.save_box(image, item, box)

    def publish(self) -> None:
        """Update the run's outputs with the saved corrections."""
        with self._publish_lock:
            for note in [] if self.is_initial else publish_corrections(self.directory, self.images):
                print(f"Note: {note}")

    def _get_saved_box(self, image: Image, item: Object) -> Box | None:
        with self._edit_lock:
            correction = self.corrections.find_correction(image, item)
        return correction.box if correction else None

    def _is_done(self, image: Image, item: Object) -> bool:
        return item.has_ground_truth or self._get_saved_box(image, item) is not None


def _compute_center(item: Object) -> tuple[float, float]:
    x1, y1, x2, y2 = item.box or (item.point or (0, 0)) * 2
    return (x1 + x2) / 2, (y1 + y2) / 2


def _list_crops(image: Image, item: Object) -> list[Box]:
    full_image = (0, 0, image.width, image.height)
    if max(full_image) <= CROP_SIDE:
        return [full_image]
    x, y = (max(0, int(value) - CROP_SIDE // 2) for value in _compute_center(item))
    crop = (x, y, min(image.width, x + CROP_SIDE), min(image.height, y + CROP_SIDE))
    return [full_image, crop]


@lru_cache(maxsize=2)
def _decode_image(path: Path) -> PIL.Image.Image:
    return PIL.Image.fromarray(read_image(path))
