"""Splitting a COCO data set into a fraction with boxes and a remainder with points."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask

from fewbox_common.files import write_json

COCO_PERCENTS = (5, 10, 20, 30, 40, 50)

type Coco = dict[str, Any]


def get_datasets_root() -> Path:
    return Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser()


def convert_to_points(boxed: Coco, seed: int = 0) -> Coco:
    """Replace each object except crowds by one point, with no field that reveals its extent."""
    rng = np.random.default_rng(seed)
    images = {image["id"]: image for image in boxed["images"]}
    annotations = [
        {
            **{key: entry[key] for key in ("id", "image_id", "category_id") if key in entry},
            "point": _sample_point(entry, images[entry["image_id"]], rng),
        }
        for entry in boxed["annotations"]
        if entry.get("bbox") and not entry.get("iscrowd")
    ]
    return {**boxed, "annotations": annotations}


def _sample_point(
    entry: dict[str, Any], image: dict[str, Any], rng: np.random.Generator
) -> list[float]:
    """Sample uniformly from the mask's pixels or, if it has none, from the box."""
    x, y, width, height = entry["bbox"]
    size = [image.get("width") or np.inf, image.get("height") or np.inf]
    low, high = np.clip([[x, y], [x + width, y + height]], 0, size)
    if (pixels := _decode_mask(entry.get("segmentation"), image)) is not None:
        (left, top), (right, bottom) = np.rint([low, high]).astype(int)
        if len(inside := np.argwhere(pixels[top:bottom, left:right])):
            row, column = inside[rng.integers(len(inside))]
            return [float(left + column + 0.5), float(top + row + 0.5)]
    return rng.uniform(low, high).round(2).tolist()


def _decode_mask(segmentation: Any, image: dict[str, Any]) -> np.ndarray | None:
    if isinstance(segmentation, dict):
        is_compressed = not isinstance(segmentation["counts"], list)
        return mask.decode(
            segmentation if is_compressed else mask.frPyObjects(segmentation, *segmentation["size"])
        )
    polygons = [polygon for polygon in segmentation or () if len(polygon) >= 6]
    if not (polygons and image.get("height") and image.get("width")):
        return None
    return mask.decode(mask.merge(mask.frPyObjects(polygons, image["height"], image["width"])))


def write_split(boxed: Coco, points: Coco, percent: int, stem: Path) -> None:
    """Write STEM_boxes.json and STEM_points.json, split as Group R-CNN's authors do."""
    has_objects = {entry["image_id"] for entry in boxed["annotations"]}
    ids = [image["id"] for image in boxed["images"] if image["id"] in has_objects]
    chosen = np.random.RandomState(0).choice(len(ids), int(percent / 100 * len(ids)), replace=False)
    with_boxes = {ids[index] for index in chosen}
    write_json(Path(f"{stem}_boxes.json"), _select_images(boxed, with_boxes))
    write_json(Path(f"{stem}_points.json"), _select_images(points, has_objects - with_boxes))
    print(
        f"{stem}_*.json: {len(with_boxes)} boxed images, {len(ids) - len(with_boxes)} with points"
    )


def _select_images(dataset: Coco, ids: Collection[int]) -> Coco:
    return {
        **dataset,
        "images": [image for image in dataset["images"] if image["id"] in ids],
        "annotations": [
            {key: value for key, value in entry.items() if key != "segmentation"}
            for entry in dataset["annotations"]
            if entry["image_id"] in ids
        ],
    }
