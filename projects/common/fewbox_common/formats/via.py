"""The VGG Image Annotator, versions 1 and 2: JSON exports, saved projects and CSV."""

import math
from typing import Any

from fewbox_common.formats import columns, shapes
from fewbox_common.formats.columns import CORNERS, POINT, SIZE
from fewbox_common.formats.fields import normalize_field_name
from fewbox_common.formats.parsing import Record, parse_json
from fewbox_common.formats.reading import Reading
from fewbox_common.formats.table import Row, Table
from fewbox_common.formats.table_objects import ObjectReader
from fewbox_common.formats.values import is_true, parse_number

SHAPE_ROLES = ("image", *POINT, *CORNERS)


def matches_format(data: Any) -> bool:
    if not isinstance(data, dict):
        return False
    first = next(iter(data.values()), None)
    return "_via_img_metadata" in data or (isinstance(first, dict) and "regions" in first)


def read(data: Record, reading: Reading) -> None:
    """Read the regions as a table with a column per attribute."""
    files = list(data.get("_via_img_metadata", data).values())
    regions = []
    for file in files:
        items = file.get("regions") or []
        for index, region in enumerate(items.values() if isinstance(items, dict) else items, 1):
            with reading.enter_location(
                position := f"image {file.get('filename')}, region {index}"
            ):
                if geometry := _convert_shape(shape := region["shape_attributes"]):
                    attributes = dict(region.get("region_attributes") or {})
                    regions.append((position, [file["filename"], *map(str, geometry)], attributes))
                else:
                    reading.count_skipped(f"{shape['name']} shapes")
    keys = _get_filled_keys([attributes for *_, attributes in regions])
    rows = []
    for position, cells, attributes in regions:
        values = [_get_names(attributes.get(key)) for key in keys]
        reading.count_skipped("further labels of a region", sum(len(names[1:]) for names in values))
        rows.append((position, cells + [names[0] if names else "" for names in values]))
    table = Table([""] * len(SHAPE_ROLES) + keys, rows)
    table.position_prefix = ""
    roles: dict[str, int | None] = dict.fromkeys((*SIZE, "angle", "shape"))
    reader = ObjectReader(table, reading, **roles, **{r: i for i, r in enumerate(SHAPE_ROLES)})
    if len(table.unused_columns) == 1 and "class" not in reader.roles:
        reader.roles["class"] = table.unused_columns[0]
        table.claimed.add(reader.roles["class"])
    tag_key = _select_tag_key([file.get("file_attributes") or {} for file in files], reading)
    for file in files:
        with reading.enter_location(f"image {file.get('filename')}"):
            image = reader.get_image(file["filename"])
            for key, value in (file.get("file_attributes") or {}).items():
                for name in _get_names(value):
                    is_answer = name.lower() in ("yes", "no", "true", "false")
                    if isinstance(value, dict) or (key == tag_key and not is_answer):
                        reading.add_tag(image, name)
                    else:
                        reading.count_skipped(f"'{key}' attributes of images")
    reader.read_objects()


def _get_names(value: Any) -> list[str]:
    if isinstance(value, dict):  # checkboxes
        return [name for name, is_checked in value.items() if is_true(is_checked)]
    return [] if value is None or not str(value).strip() else [str(value).strip()]


def _get_filled_keys(records: list[Record]) -> list[str]:
    return sorted({key for record in records for key, value in record.items() if _get_names(value)})


def _select_tag_key(records: list[Record], reading: Reading) -> str | None:
    """Return the file attribute of --class-field, the only one, or the likeliest by its name."""
    keys = {normalize_field_name(key): key for key in _get_filled_keys(records)}
    if (requested := normalize_field_name(reading.options.class_field or "")) and requested in keys:
        reading.use_option("class_field")
        return keys[requested]
    names = keys.keys() - {*columns.BOOKKEEPING, *columns.IMAGE}
    candidates = names if len(names) == 1 else (n for tier in columns.CLASS_TIERS for n in tier)
    return next((keys[name] for name in candidates if name in keys), None)


def _convert_shape(shape: Record) -> tuple[float | str, ...]:
    """Return the cells of POINT and CORNERS, or none for a line."""
    match shape["name"]:
        case "point":
            return *shapes.parse_point([shape["cx"], shape["cy"]]), "", "", "", ""
        case "rect":
            box = shapes.parse_xywh([shape[key] for key in ("x", "y", "width", "height")])
        case "polygon":
            vertices = zip(shape["all_points_x"], shape["all_points_y"], strict=True)
            box = shapes.enclose_points(vertices)
        case "circle" | "ellipse":
            radii = [shape["r"]] * 2 if "r" in shape else [shape["rx"], shape["ry"]]
            degrees = math.degrees(parse_number(shape.get("theta") or 0))
            box = shapes.enclose_ellipse((shape["cx"], shape["cy"]), radii, degrees)
        case _:
            return ()
    return "", "", *box


def matches_table(table: Table) -> bool:
    return "regionshapeattributes" in table.fields


def read_table(table: Table, reading: Reading) -> None:
    files: dict[str, Record] = {}
    table.drop_summaries(reading, 0)

    def read_row(row: Row) -> None:
        cells = dict(zip(table.fields, row, strict=False))
        tags, shape, attributes = (
            dict(parse_json(cells.get(name) or "{}"))
            for name in ("fileattributes", "regionshapeattributes", "regionattributes")
        )
        name = cells["filename"]
        file = files.setdefault(name, {"filename": name, "file_attributes": tags, "regions": []})
        if shape:
            file["regions"].append({"shape_attributes": shape, "region_attributes": attributes})

    table.read_rows(reading, read_row)
    read(files, reading)
