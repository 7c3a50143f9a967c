"""Repairing coordinates that are slightly invalid, and rejecting the other invalid ones."""

import math

from fewbox_common.annotations import Box, Image, Object
from fewbox_common.diagnostics import Problem
from fewbox_common.formats.reading import Reading

MAX_CLICK_OVERHANG = 1.0  # pixels outside the image, from rounding or 1-based coordinates
MIN_FRACTION_INSIDE = 0.25  # of a box's area


def repair_objects(reading: Reading) -> None:
    for image in reading.annotations.images:
        size = f" ({image.width}x{image.height})" if image.width else ""
        objects, image.objects = image.objects, []
        for item in objects:
            if problem := _repair_object(item, image, reading):
                cause = f"{problem[1]} the image {image.file_name}{size}. Correct or remove it."
                reading.report_problem(problem[0], item.location, cause)
            else:
                image.objects.append(item)


def order_corners(box: Box) -> Box:
    x1, y1, x2, y2 = box
    return min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)


def clip_box(box: Box, image: Image) -> Box:
    x1, y1, x2, y2 = box
    return max(x1, 0), max(y1, 0), min(x2, image.width or x2), min(y2, image.height or y2)


def _repair_object(item: Object, image: Image, reading: Reading) -> tuple[Problem, str] | None:
    """Clip `item` to `image`. If that is impossible, return the kind of problem and its cause."""
    width, height = image.width or math.inf, image.height or math.inf
    if item.point and not (0 <= item.point[0] <= width and 0 <= item.point[1] <= height):
        x, y = item.point
        item.point = min(max(x, 0), width), min(max(y, 0), height)
        overhang = max(abs(x - item.point[0]), abs(y - item.point[1]))
        if overhang <= MAX_CLICK_OVERHANG and (x, y) != (-1, -1):  # which stands for no object
            reading.diagnostics.add_count("clicks moved onto the image's edge")
        elif item.box:
            item.point = None
            reading.count_skipped("landmarks outside their image")
        else:
            return Problem.OUTSIDE, f"the click ({x:g}, {y:g}) is outside"
    if not item.box:
        return None
    x1, y1, x2, y2 = item.box
    if 0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height:
        return None
    x1, y1, x2, y2 = ordered = order_corners(item.box)
    subject = f"the box ({x1:g}, {y1:g}, {x2:g}, {y2:g})"
    if not (area := (x2 - x1) * (y2 - y1)):
        return Problem.EMPTY_BOX, f"{subject} has no size, on"
    reading.diagnostics.add_count("boxes with reversed corners put in order", ordered != item.box)
    left, top, right, bottom = item.box = clip_box(ordered, image)
    if max(0, right - left) * max(0, bottom - top) < MIN_FRACTION_INSIDE * area:
        return Problem.OUTSIDE, f"most of {subject} is outside"
    reading.diagnostics.add_count(
        "boxes clipped to their image", math.dist(ordered, item.box) > 0.01
    )
    return None
