"""Plain tables of points, boxes and tags, with columns identified by their headings."""

import csv
import io
from pathlib import Path

from fewbox_common.annotations import AnnotationSet
from fewbox_common.diagnostics import Diagnostics
from fewbox_common.files import write_text
from fewbox_common.formats import columns
from fewbox_common.formats.columns import CORNERS, IMAGE_SIZE
from fewbox_common.formats.fields import format_marks
from fewbox_common.formats.reading import Reading
from fewbox_common.formats.table import Table
from fewbox_common.formats.table_objects import ObjectReader
from fewbox_common.formats.table_tags import read_tags
from fewbox_common.formats.units import convert_to_pixels
from fewbox_common.formats.values import escape_formula
from fewbox_common.formats.writing import format_decimal

HEADER = ("image", "class", *CORNERS, "x", "y", "score", "origin", "crowd", "id", *IMAGE_SIZE)


def has_coordinates(table: Table) -> bool:
    found = {role for role, names in columns.ROLES.items() if table.find_column(*names) is not None}
    return {"x", "y"} <= found or {"xmin", "ymin"} <= found


def has_image_column(table: Table) -> bool:
    return table.find_column(*columns.IMAGE) is not None


def read_table(table: Table, reading: Reading) -> None:
    reader = ObjectReader(table, reading)
    if not reader.has_geometry:
        return read_tags(reader)
    images = reader.read_objects()
    convert_to_pixels(images, reader.unit, reading)
    if reader.has_center:
        for item in (item for image in images for item in image.objects if item.box):
            item.point = None  # a computed center is no click


def write(annotations: AnnotationSet, path: Path, diagnostics: Diagnostics) -> list[Path]:
    """Write one row per object or tag, or one for an image that has neither."""
    text = io.StringIO()
    writer = csv.DictWriter(text, HEADER)
    writer.writeheader()
    for image in annotations.images:
        rows: list[dict[str, object]] = [{"class": escape_formula(tag)} for tag in image.tags]
        for item in image.objects:
            row = {"class": escape_formula(item.label), **format_marks(item)}
            row |= {} if item.id is None else {"id": escape_formula(str(item.id))}
            row |= {"origin": item.origin.value} if item.box else {}
            row |= zip(CORNERS, map(format_decimal, item.box or ()), strict=False)
            row |= zip("xy", map(format_decimal, item.point or ()), strict=False)
            rows.append(row)
        shared = {"image": escape_formula(image.file_name)}
        shared |= zip(IMAGE_SIZE, (str(image.width or ""), str(image.height or "")), strict=True)
        writer.writerows(shared | row for row in rows or [{}])
    write_text(path, "\ufeff" + text.getvalue())  # Excel detects UTF-8 by the BOM
    return [path]
