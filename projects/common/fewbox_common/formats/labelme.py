"""LabelMe JSON: one file per image."""

import math
import os
from pathlib import Path
from typing import Any

from fewbox_common.annotations import AnnotationSet, Image, Object, Origin
from fewbox_common.diagnostics import Diagnostics
from fewbox_common.files import write_json
from fewbox_common.formats import shapes
from fewbox_common.formats.fields import format_marks
from fewbox_common.formats.parsing import Record
from fewbox_common.formats.reading import Reading
from fewbox_common.formats.values import is_true, parse_id
from fewbox_common.formats.writing import assign_file_stems
from fewbox_common.images.names import split_name

POINT_TYPES = ("point", "points")
BOX_TYPES = ("rectangle", "polygon", "oriented_rectangle", "rotation", "quadrilateral", "mask")
# X-AnyLabeling's `direction` is an angle that `points` already includes.
KNOWN_FIELDS = {
    *("label", "points", "shape_type", "group_id", "flags", "attributes", "description", "mask"),
    *("line_color", "fill_color", "direction", "kie_linking", "fewbox"),
}


def matches_format(data: Any) -> bool:
    return isinstance(data, dict) and "shapes" in data


def read(data: Record, reading: Reading) -> None:
    name = reading.select_image_name(data.get("imagePath"), is_strict=True)
    image = reading.add_image(name, (data.get("imageWidth"), data.get("imageHeight")))
    for flag, value in (data.get("flags") or {}).items():
        if is_true(value) and flag != "__ignore__":
            reading.add_tag(image, flag)
    entries = [(_get_type(shape), index, shape) for index, shape in enumerate(data["shapes"], 1)]
    scores = (shape.get("score") for shape in data["shapes"] if type(shape) is dict)
    reading.has_model_scores = any(score not in (None, 1) for score in scores)
    # Points are read last, after the box of their group.
    for shape_type, index, shape in sorted(entries, key=lambda entry: entry[0] in POINT_TYPES):
        with reading.enter_location(f"shape {index}"):
            _read_shape(shape, shape_type, image, reading)


def _get_type(shape: Any) -> str:
    return str((isinstance(shape, dict) and shape.get("shape_type")) or "polygon").strip().lower()


def _read_shape(shape: Record, shape_type: str, image: Image, reading: Reading) -> None:
    label, group, points = shape.get("label"), parse_id(shape.get("group_id")), shape["points"]
    if label == "__ignore__":
        return reading.count_skipped("__ignore__ shapes")
    details = reading.read_fields(image, shape, KNOWN_FIELDS)
    for key in ("flags", "attributes", "fewbox"):
        if shape.get(key):
            details |= reading.read_fields(image, shape[key], {"points"})
    # LabelMe preserves our fields after the box has been moved.
    is_predicted = details and details.get("origin") is Origin.PREDICTED
    if is_predicted and (shape.get("fewbox") or shape).get("points") != points:
        details |= {"origin": Origin.CORRECTED, "score": None}
    if shape_type in POINT_TYPES:
        for point in map(shapes.parse_point, points):
            reading.add_object(image, label, point=point, group=group, crowd="crowd" in details)
    elif shape_type == "circle":
        center, rim = map(shapes.parse_point, points[:2])
        box = shapes.enclose_ellipse(center, [math.dist(center, rim)] * 2)
        reading.add_object(image, label, box, group=group, **details)
    elif shape_type in BOX_TYPES:
        reading.add_object(image, label, shapes.enclose_points(points), group=group, **details)
    else:
        reading.count_skipped(f"{shape_type} shapes")


def write(annotations: AnnotationSet, path: Path, diagnostics: Diagnostics) -> list[Path]:
    for image, stem in assign_file_stems(annotations):
        file = path / f"{stem}.json"
        name = split_name(image.file_name)[-1]
        if image.path:
            directory = os.path.relpath(image.path.parent.resolve(), file.parent.resolve())
            name = Path(directory, image.path.name).as_posix()
        groups = enumerate(image.objects, 1)
        record = {
            "version": "5.2.1",
            "flags": dict.fromkeys(image.tags, True),
            "shapes": [shape for group, item in groups for shape in _format_shapes(item, group)],
            "imagePath": name,
            "imageData": None,
            "imageHeight": image.height,
            "imageWidth": image.width,
        }
        write_json(file, record, indent=2)
    return [path]


def _format_shapes(item: Object, group: int) -> list[Record]:
    records: list[Record] = []
    if item.box:
        x1, y1, x2, y2 = map(float, item.box)
        points = [[x1, y1], [x2, y2]]
        extra = {"fewbox": format_marks(item) | {"points": points}} if format_marks(item) else {}
        records.append({"shape_type": "rectangle", "points": points, **extra})
    if item.point:
        records.append({"shape_type": "point", "points": [list(item.point)]})
    group_id = group if len(records) == 2 else None
    return [{"label": item.label, "group_id": group_id, "flags": {}, **shape} for shape in records]
