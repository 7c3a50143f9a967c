"""napari's CSV of a points or a shapes layer. Its last two axes are y and x."""

import math
import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from fewbox_common.annotations import Box, Image, Point
from fewbox_common.formats import shapes
from fewbox_common.formats.columns import CORNERS, SIZE
from fewbox_common.formats.reading import Reading
from fewbox_common.formats.table import Table
from fewbox_common.formats.table_objects import ObjectReader
from fewbox_common.formats.values import parse_id


def matches_table(table: Table) -> bool:
    return {"axis0", "axis1"} <= set(table.fields)


def read_table(table: Table, reading: Reading) -> None:
    axes = sorted(field for field in table.fields if re.fullmatch(r"axis\d", field))
    *planes, y, x = (table.claim_column(axis) or 0 for axis in axes)
    shape_column, index_column = table.claim_column("shapetype"), table.find_column("index")
    roles: dict[str, int | None] = dict.fromkeys((*CORNERS, *SIZE, "shape"))
    if shape_column is not None:  # each vertex is read as a point, with its shape's index as id
        roles |= {"id": index_column, "vertex": table.find_column("vertexindex")}
    reader = ObjectReader(table, reading, x=x, y=y, **roles)
    reader.planes |= dict.fromkeys(planes, "plane")
    ids = map(parse_id, table.get_cells(index_column))
    shape_types = dict(zip(ids, table.get_cells(shape_column), strict=True))
    for image in reader.read_objects():
        for item in image.objects:  # napari's integers are pixel centers
            item.point = item.point and (item.point[0] + 0.5, item.point[1] + 0.5)
        if shape_column is not None:
            _join_vertices(image, shape_types, reading)


def _join_vertices(image: Image, shape_types: dict[Any, str], reading: Reading) -> None:
    groups = defaultdict(list)
    for item in image.objects:
        groups[item.id].append(item)
    image.objects = []
    for index, items in groups.items():
        with reading.enter_location(f"shape {index}"):
            shape, vertices = shape_types[index].lower(), [i.point for i in items if i.point]
            if shape in ("rectangle", "polygon", "ellipse"):
                enclose = _enclose_ellipse if shape == "ellipse" else shapes.enclose_points
                image.objects.append(replace(items[0], box=enclose(vertices), point=None, id=None))
            else:
                reading.count_skipped(f"{shape} shapes")


def _enclose_ellipse(corners: list[Point]) -> Box:
    """An ellipse is saved as the corners of its bounding rectangle, which may be rotated."""
    a, b, c = corners[0], corners[1], corners[2]
    width, height = (math.hypot(b[axis] - a[axis], c[axis] - b[axis]) for axis in (0, 1))
    return shapes.convert_cxcywh((a[0] + c[0]) / 2, (a[1] + c[1]) / 2, width, height)
