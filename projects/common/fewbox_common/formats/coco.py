"""COCO JSON, with a click as `point: [x, y]`, as keypoints, or in the papers' conventions."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from fewbox_common.annotations import AnnotationSet, Box, Image, Object, assign_unique_ids
from fewbox_common.diagnostics import Diagnostics
from fewbox_common.files import write_json
from fewbox_common.formats import shapes
from fewbox_common.formats.parsing import Record, parse_json
from fewbox_common.formats.reading import AmbiguousError, Reading
from fewbox_common.formats.sources import read_file
from fewbox_common.formats.values import parse_id, parse_number
from fewbox_common.images.names import LABEL_STUDIO, detect_renaming

KNOWN_FIELDS = {
    *("id", "source_id", "image_id", "category_id", "area", "bbox", "bbox_mode", "true_bbox"),
    *("segmentation", "point", "points", "keypoints", "num_keypoints", "attributes"),
}
PLAIN_FIELDS = KNOWN_FIELDS - {"attributes"} | {"iscrowd", "origin"}
KNOWN_ATTRIBUTES = {"occluded", "rotation", "track_id", "keyframe"}  # CVAT's


def read_coco(path: Path) -> AnnotationSet:
    """Read one COCO file without merging, clipping or opening its images."""
    reading = Reading(Path(path), format="coco")
    with reading.enter_location(""):
        read(parse_json(read_file(reading.path)), reading)
    reading.diagnostics.raise_problems()
    return reading.annotations


def matches_format(data: Any) -> bool:
    return isinstance(data, dict) and isinstance(data.get("images"), list)


def read(data: Record, reading: Reading) -> None:
    records = data.get("annotations") or ()
    valid_records = [record for record in records if type(record) is dict]
    used_ids = {parse_id(record.get("category_id")) for record in valid_records}
    categories = _read_categories(data.get("categories") or [], used_ids, reading)
    reading.has_model_scores = any(record.get("score") not in (None, 1) for record in valid_records)
    is_label_studio = "Label Studio" in str(data.get("info"))
    images: dict[Any, Image | None] = {}
    names: dict[Any, str] = {}
    for index, record in enumerate(data["images"], 1):
        with reading.enter_location(f"image {index} of the list"):
            id = parse_id(record["id"])
            name = record.get("file_name") or record.get("coco_url") or record["file_name"]
            images[id] = None  # if this entry is invalid, its annotations raise no further error
            if names.setdefault(id, name) != name:
                raise ValueError(f"{name} and {names[id]} both have the id {id}. Change one.")
            size = record.get("width"), record.get("height")
            rule = LABEL_STUDIO if is_label_studio else detect_renaming(name)
            image = images[id] = reading.add_image(name, size, id, rule=rule)
            for category_id in record.get("pos_category_ids") or ():
                reading.add_tag(image, _get_entry(categories, category_id, "categories"))
            negative_ids = record.get("neg_category_ids") or ()
            reading.count_skipped("tags of absent classes", len(negative_ids))
    for index, record in enumerate(records, 1):
        has_id = isinstance(record, dict) and "id" in record
        with reading.enter_location(f"annotation {record['id']}" if has_id else f"entry {index}"):
            if owner := _get_entry(images, record["image_id"], "images"):
                name = _get_entry(categories, record.get("category_id"), "categories")
                _read_object(record, owner, name, reading)
            else:
                reading.count_skipped("annotations of unreadable image entries")


def _read_categories(categories: list[Record], used: set, reading: Reading) -> dict[Any, Any]:
    """Declare the classes, and return their names by id."""
    parents = {category.get("supercategory") for category in categories}
    names = {} if categories else {id: id if len(used) > 1 else None for id in used}
    for category in categories:
        id, name = parse_id(category["id"]), category["name"]
        parent = category.get("supercategory")
        if names.setdefault(id, name) != name:
            raise ValueError(f"two categories have the id {id}. Change one.")
        is_roboflow_project = id not in used and parent == "none" and name in parents
        label = not is_roboflow_project and reading.declare_class(name, id)
        if label and id in used and name == parent == "default" and "keypoints" in category:
            raise AmbiguousError(
                "Label Studio's COCO export keeps one click per class and image, and may permute "
                "their classes. Export the project as JSON, or skip them with --ignore default."
            )
    duplicate_count = len(names) - len(set(names.values()))
    reading.diagnostics.add_count(
        "categories joined with another of the same name", duplicate_count
    )
    return names


def _get_entry(table: dict[Any, Any], id: Any, list_name: str) -> Any:
    if (id := parse_id(id)) not in table:
        raise ValueError(f"no entry of '{list_name}' has the id {id}. Add it, or correct the id.")
    return table[id]


def _read_object(record: Record, image: Image, name: Any, reading: Reading) -> None:
    attributes = record["attributes"] if isinstance(record.get("attributes"), dict) else {}
    box, point = _read_box(record, attributes.get("rotation")), None
    if values := record.get("point") or record.get("points"):
        # Group R-CNN writes the pair twice. Point DETR uses the first of ten, flat or nested.
        point = shapes.parse_point(values[0] if isinstance(values[0], list) else values[:2])
    elif values := record.get("keypoints"):
        point = reading.select_keypoint(values)
    if not (box or point):
        return reading.count_skipped("annotations with neither a box nor a point")
    id = parse_id(record.get("id"))
    is_plain = not record.get("iscrowd") and record.get("origin", "given") == "given"
    if is_plain and PLAIN_FIELDS.issuperset(record):  # the fast path of most annotations
        return reading.add_object(image, name, box, point, id=id)
    details = reading.read_fields(image, record, KNOWN_FIELDS)
    # CVAT, which always writes `occluded`, sets iscrowd on every mask and ellipse.
    if "occluded" in attributes and details.pop("crowd", False):
        reading.diagnostics.add_count("CVAT masks taken as single objects")
    details |= reading.read_fields(image, attributes, KNOWN_ATTRIBUTES)
    reading.add_object(image, name, box, point, id=id, **details)


def _read_box(record: Record, rotation: Any) -> Box | None:
    if values := record.get("true_bbox") or record.get("bbox"):  # P2BNet's bbox is a placeholder
        if len(values) == 5:  # detectron2's XYWHA_ABS
            *sides, angle = map(parse_number, values)
            return shapes.enclose_rotated_box(shapes.convert_cxcywh(*sides), angle)
        if (mode := record.get("bbox_mode")) not in (None, 0, 1):
            raise ValueError(f"bbox_mode is {mode}. Use 0 (XYXY_ABS) or 1 (XYWH_ABS).")
        box = shapes.parse_corners(values) if mode == 0 else shapes.parse_xywh(values)
        return shapes.enclose_rotated_box(box, rotation) if rotation else box
    polygons = record.get("segmentation")
    if isinstance(polygons, list) and any(polygons):
        return shapes.enclose_points(chain.from_iterable(map(shapes.parse_points, polygons)))
    return None


def write(annotations: AnnotationSet, path: Path, diagnostics: Diagnostics) -> list[Path]:
    write_coco(annotations, path)
    return [path]


def write_coco(annotations: AnnotationSet, path: Path) -> None:
    """Write a COCO data set. An id that is not a unique integer moves to `source_id`."""
    classes = annotations.classes
    class_ids = dict(zip(classes, assign_unique_ids(list(classes.values())), strict=True))
    object_ids = iter(_assign_ids([item for _, item in annotations.iter_objects()]))
    images, records = [], []
    for image, ids in zip(annotations.images, _assign_ids(annotations.images), strict=True):
        size = {"width": image.width, "height": image.height}
        tags = {"pos_category_ids": [class_ids[tag] for tag in image.tags]} if image.tags else {}
        images.append({**ids, "file_name": image.file_name, **size, **tags})
        for item in image.objects:
            references = {"image_id": ids["id"], "category_id": class_ids[item.label]}
            records.append({**next(object_ids), **references, **_format_object(item)})
    categories = [{**_format_ids(class_ids[name], classes[name]), "name": name} for name in classes]
    data = {"images": images, "annotations": records, "categories": categories}
    write_json(path, {"info": {"description": "Written by fewbox"}, **data})


def _assign_ids(items: Sequence[Image | Object]) -> list[Record]:
    ids = assign_unique_ids([i.id if i.unique_id is None else i.unique_id for i in items])
    return [_format_ids(id, item.id) for id, item in zip(ids, items, strict=True)]


def _format_ids(id: int, source_id: int | str | None) -> Record:
    return {"id": id} if source_id in (None, id) else {"id": id, "source_id": source_id}


def _format_object(item: Object) -> Record:
    fields: Record = {"iscrowd": int(item.crowd), "area": 0}
    if item.box:
        x1, y1, x2, y2 = (round(float(value), 4) for value in item.box)
        width, height = round(x2 - x1, 4), round(y2 - y1, 4)
        fields.update(bbox=[x1, y1, width, height], area=round(width * height, 4))
        fields["origin"] = item.origin
    if item.point:
        fields["point"] = [float(value) for value in item.point]
    if item.score is not None:
        fields["score"] = float(item.score)
    return fields
