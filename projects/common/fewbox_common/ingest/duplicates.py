"""Merging the records of one object, which agree in their class and coordinates."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

from fewbox_common.annotations import Object, Origin

TOLERANCE = 0.02  # pixels; exports round coordinates to two decimals or more
PRIORITY = {Origin.PREDICTED: 0, Origin.ANNOTATED: 1, Origin.CORRECTED: 2}


def merge_duplicates(object_lists: Sequence[list[Object]]) -> list[list[Object]]:
    """Take one image's objects per file, and return the lists with each object only once."""
    if len(object_lists) == 1 and not _may_have_duplicates(object_lists[0]):
        return list(object_lists)
    records = [(index, item) for index, objects in enumerate(object_lists) for item in objects]
    # A record with a box and a point links the records that have only one of them.
    records.sort(key=lambda record: not (record[1].box and record[1].point))
    grid: dict[tuple, list[tuple[Object, dict]]] = defaultdict(list)
    removed = set()
    for file_index, item in records:
        shapes = [shape for shape in (item.point, item.box) if shape]
        nearby = (entry for s in shapes for entry in grid.get((item.label, *map(round, s)), ()))
        for kept, ids in nearby:
            # Within one file, different ids mean different objects.
            if _is_same_object(kept, item) and ids.setdefault(file_index, item.id) == item.id:
                merge_objects(kept, item)
                removed.add(id(item))
                break
        else:
            entry = item, {file_index: item.id}
            for shape in shapes:
                for cell in product(*({round(v - TOLERANCE), round(v + TOLERANCE)} for v in shape)):
                    grid[item.label, *cell].append(entry)
    return [[item for item in objects if id(item) not in removed] for objects in object_lists]


def merge_objects(kept: Object, other: Object) -> None:
    """Give `kept` the box of higher priority, the point, and the id of the point's record."""
    if other.box and (not kept.box or PRIORITY[other.origin] > PRIORITY[kept.origin]):
        kept.box, kept.origin = other.box, other.origin
        kept.score, kept.crowd = other.score, other.crowd
    if other.id is not None and (kept.id is None or (other.point and not kept.point)):
        kept.id = other.id
    kept.point = kept.point or other.point


def _may_have_duplicates(objects: list[Object]) -> bool:
    return len({item.id for item in objects}) < len(objects) and (
        len({item.point or item.box for item in objects}) < len(objects)
        or any(item.point and item.box for item in objects)
    )


def _is_same_object(first: Object, second: Object) -> bool:
    """Equal points do not merge two annotated boxes, nor equal predicted boxes two points."""
    has_same_box = _are_close(first.box, second.box)
    are_ground_truth = first.has_ground_truth and second.has_ground_truth
    if are_ground_truth and first.origin is second.origin:
        return has_same_box
    return _are_close(first.point, second.point) if first.point and second.point else has_same_box


def _are_close(first: Sequence[float] | None, second: Sequence[float] | None) -> bool:
    if not (first and second):
        return False
    return all(abs(a - b) <= TOLERANCE for a, b in zip(first, second, strict=True))
