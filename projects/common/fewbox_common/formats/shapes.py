"""Parsing coordinates, and computing the boxes that enclose other shapes."""

import math
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Any

from fewbox_common.annotations import Box, Point
from fewbox_common.formats.values import parse_number, parse_numbers


def parse_point(values: Iterable[Any]) -> Point:
    x, y = values if type(values) is list and len(values) == 2 else parse_numbers(values, 2)
    return parse_number(x), parse_number(y)


def parse_corners(values: Iterable[Any]) -> Box:
    x1, y1, x2, y2 = (
        values if type(values) is list and len(values) == 4 else parse_numbers(values, 4)
    )
    return parse_number(x1), parse_number(y1), parse_number(x2), parse_number(y2)


def parse_xywh(values: Iterable[Any]) -> Box:
    x, y, width, height = parse_corners(values)
    return x, y, x + width, y + height


def convert_cxcywh(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def parse_points(flat: Sequence[Any]) -> list[Point]:
    return list(map(parse_point, batched(flat, 2, strict=False)))


def enclose_points(points: Iterable[Iterable[Any]]) -> Box:
    if not (vertices := list(map(parse_point, points))):
        raise ValueError("the shape has no points. Remove it.")
    xs, ys = zip(*vertices, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def enclose_rotated_box(box: Box, degrees: Any, pivot: Point | None = None) -> Box:
    """Enclose `box` after a clockwise rotation about `pivot`, by default its center."""
    if not degrees or not (angle := math.radians(parse_number(degrees))):
        return box
    x1, y1, x2, y2 = box
    px, py = pivot or ((x1 + x2) / 2, (y1 + y2) / 2)
    cos, sin = math.cos(angle), math.sin(angle)
    offsets = [(x - px, y - py) for x in (x1, x2) for y in (y1, y2)]
    return enclose_points((px + x * cos - y * sin, py + x * sin + y * cos) for x, y in offsets)


def enclose_ellipse(center: Iterable[Any], radii: Iterable[Any], degrees: Any = 0) -> Box:
    angle, (a, b) = math.radians(parse_number(degrees or 0)), parse_point(radii)
    cos, sin = math.cos(angle), math.sin(angle)
    size = 2 * math.hypot(a * cos, b * sin), 2 * math.hypot(a * sin, b * cos)
    return convert_cxcywh(*parse_point(center), *size)


def scale_box(box: Box, x_scale: float, y_scale: float) -> Box:
    return box[0] * x_scale, box[1] * y_scale, box[2] * x_scale, box[3] * y_scale
