"""Reading COCO files for scoring as pycocotools does: without clipping or merging."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from fewbox_common.formats import coco, shapes
from fewbox_common.formats.reading import Reading
from fewbox_common.formats.values import parse_class_name, parse_id, parse_number
from fewbox_common.metrics.tables import BoxTable

# fewbox's reader gives these a meaning, and pycocotools does not.
NONSTANDARD_FIELDS = ("ignore", "difficult", "rotation")


def read_dataset(
    data: dict[str, Any], reading: Reading, is_strict: bool, known_classes: Collection[str] = ()
) -> dict[Any, str]:
    """Fill `reading`, and return each category id's class name.

    With `is_strict`, only `iscrowd` marks a crowd. Categories that share a name get their id as a
    suffix, as do those that have it in `known_classes`. `data` is modified.
    """
    with reading.enter_location(""):
        used_ids = set()
        for record in filter(lambda record: type(record) is dict, data.get("annotations") or ()):
            used_ids.add(parse_id(record.get("category_id")))
            if is_strict:
                _remove_nonstandard_fields(record, reading)
        categories = {parse_id(c["id"]): c for c in data.get("categories") or ()}
        ids_by_name = defaultdict(set)
        for id in used_ids & categories.keys():
            ids_by_name[parse_class_name(categories[id]["name"])].add(id)
        for id, category in categories.items():
            name = parse_class_name(category["name"])
            if ids_by_name[name] - {id} or f"{name} (id {id})" in known_classes:
                category["name"] = f"{name} (id {id})"
        coco.read(data, reading)
    reading.diagnostics.raise_problems()
    names = {id: parse_class_name(category["name"]) for id, category in categories.items()}
    return {id: reading.options.rename.get(name, name) for id, name in names.items()}


def _remove_nonstandard_fields(record: dict[str, Any], reading: Reading) -> None:
    attributes = record["attributes"] if isinstance(record.get("attributes"), dict) else {}
    attributes.pop("occluded", None)  # by which the reader takes CVAT's crowds as single objects
    for name in NONSTANDARD_FIELDS:
        if any([record.pop(name, None), attributes.pop(name, None)]):
            reading.diagnostics.add_count(f"'{name}' fields that have no effect, as in pycocotools")


def is_results_list(data: Any) -> bool:
    return isinstance(data, list) and all(type(r) is dict and "category_id" in r for r in data[:1])


def read_results(results: list, reading: Reading, image_ids: dict, class_ids: dict) -> BoxTable:
    """Read a results list. `image_ids` and `class_ids` map the ground truth's ids to indices."""
    rows = []
    for position, result in enumerate(results, 1):
        with reading.enter_location(f"result {position}"):
            indices = []
            for key, known in (("image_id", image_ids), ("category_id", class_ids)):
                if (id := parse_id(result[key])) not in known:
                    raise ValueError(f"the ground truth has no {key} {id!r}. Check --truth.")
                indices.append(known[id])
            if None in indices:
                reading.count_skipped("results of ignored classes")
            else:
                box, score = shapes.parse_xywh(result["bbox"]), parse_number(result["score"])
                rows.append((*indices, *box, score))
    reading.diagnostics.raise_problems()
    return BoxTable.from_rows(rows)
