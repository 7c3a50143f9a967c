"""Merging the files' annotations into one set. How objects are split over files has no effect."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path

from fewbox_common.annotations import AnnotationSet, Image, Object, assign_unique_ids
from fewbox_common.diagnostics import Diagnostics, Problem
from fewbox_common.formats.reading import Reading
from fewbox_common.images.names import split_name, strip_image_suffix
from fewbox_common.ingest import matching
from fewbox_common.ingest.duplicates import merge_duplicates, merge_objects

MAX_CENTRAL_OFFSET = 0.5  # a click in the middle half of a box's width and height
PRIOR_BOX_COUNT = 4  # the weight of the whole set's clicked fraction in one image's

type Entry = tuple[Path, Image]  # an annotation file, and its record of an image


def merge_readings(readings: Sequence[Reading], diagnostics: Diagnostics) -> AnnotationSet:
    """Join classes by name and images by file. The readings' images and objects are reused."""
    merged = AnnotationSet()
    for reading in readings:
        for name, class_id in reading.annotations.classes.items():
            if merged.classes.get(name) is None:
                merged.classes[name] = class_id
    groups = _group_by_image([(r.path, i) for r in readings for i in r.annotations.images])
    for entries in groups:
        object_lists = merge_duplicates([image.objects for _, image in entries])
        for (_, image), objects in zip(entries, object_lists, strict=True):
            duplicate_count = len(image.objects) - len(objects)
            diagnostics.add_count("objects that were given twice, kept once", duplicate_count)
            image.objects = objects
    _report_second_annotators((entries for entries in groups if len(entries) > 1), diagnostics)
    merged.images = [_merge_images([i for _, i in entries], diagnostics) for entries in groups]
    _merge_clicks_into_boxes(merged.images, diagnostics)
    # On an id collision the click keeps its id, because its predicted box is exported under it.
    objects = [item for image in merged.images for item in image.objects]
    _set_unique_ids(sorted(objects, key=lambda item: not item.needs_box))
    _set_unique_ids(sorted(merged.images, key=lambda image: not _select_clicks(image)))
    return merged


def _select_clicks(image: Image) -> list[Object]:
    return [item for item in image.objects if item.needs_box]


def _select_boxes(image: Image) -> list[Object]:
    return [item for item in image.objects if item.is_example]


def _set_unique_ids(items: Sequence[Image | Object]) -> None:
    for item, unique_id in zip(items, assign_unique_ids([i.id for i in items]), strict=True):
        item.unique_id = unique_id


def _group_by_image(entries: list[Entry]) -> list[list[Entry]]:
    """Group by path, or by name without one. A bare stem joins the only name that has it."""
    names = ["" if image.path else "/".join(split_name(image.file_name)) for _, image in entries]
    names_by_stem = defaultdict(set)
    for name in set(names):
        if strip_image_suffix(name) != name:
            names_by_stem[strip_image_suffix(name.rpartition("/")[2])].add(name)
    groups = defaultdict(list)
    for (path, image), name in zip(entries, names, strict=True):
        if len(names_by_stem.get(name, ())) == 1:
            name = image.file_name = min(names_by_stem[name])
        groups[image.path or name].append((path, image))
    return list(groups.values())


def _merge_images(images: list[Image], diagnostics: Diagnostics) -> Image:
    """Merge several records of one image into the first."""
    image, *others = images
    if others and (identified := [other for other in images if other.id is not None]):
        image.id = next(filter(_select_clicks, identified), identified[0]).id
    for other in others:
        if not image.width:
            image.width, image.height = other.width, other.height
        elif other.width and (image.width, image.height) != (other.width, other.height):
            message = (
                f"{image.file_name} is recorded as {image.width}x{image.height} and as "
                f"{other.width}x{other.height}. If these are two images, give --images."
            )
            diagnostics.add_problem(Problem.AMBIGUOUS, message)
        image.extras = other.extras | image.extras
        image.objects += other.objects
        image.tags += other.tags
        image.is_known_empty |= other.is_known_empty
    image.tags = list(dict.fromkeys(image.tags))
    return image


def _merge_clicks_into_boxes(images: list[Image], diagnostics: Diagnostics) -> None:
    """Merge an off-center click only if most boxes are clicked: it may be on another object."""
    results = []
    for image in images:
        if clicks := _select_clicks(image):
            labels = {click.label for click in clicks}
            boxes = [item for item in _select_boxes(image) if item.label in labels]
            if unclicked := [item for item in boxes if not item.point]:
                matches = matching.match_clicks(unclicked, clicks)
                clicked_count = len(boxes) - len(unclicked) + len(matches)
                results.append((image, matches, clicked_count, len(boxes)))
    prior = sum(result[2] for result in results) / max(1, sum(result[3] for result in results))
    for image, matches, clicked_count, box_count in results:
        fraction = (clicked_count + PRIOR_BOX_COUNT * prior) / (box_count + PRIOR_BOX_COUNT)
        max_offset = math.inf if fraction > 0.5 else MAX_CENTRAL_OFFSET
        pairs = [(box, click) for box, click, offset in matches if offset <= max_offset]
        for box, click in pairs:
            merge_objects(box, click)
        merged_ids = {id(click) for _, click in pairs}
        image.objects = [item for item in image.objects if id(item) not in merged_ids]
        diagnostics.add_count(
            "clicks inside a box of their class, taken as that object", len(pairs)
        )


def _report_second_annotators(groups: Iterable[list[Entry]], diagnostics: Diagnostics) -> None:
    """Compare each image's objects with those of the file that has the most of their kind."""
    totals: Counter[Path] = Counter()
    similar: Counter[Path] = Counter()
    for entries in groups:
        image_side = max(max(image.width, image.height) for _, image in entries)
        for select in (_select_boxes, _select_clicks):
            selections = [(path, select(image)) for path, image in entries]
            (_, references), *others = sorted(selections, key=lambda pair: -len(pair[1]))
            paths = [path for path, objects in others for _ in objects]
            if objects := [item for _, objects in others for item in objects]:
                flags = matching.find_similar_objects(objects, references, image_side)
                totals.update(paths)
                similar.update(compress(paths, flags))
    for path, count in similar.items():
        if 2 * count >= totals[path]:
            diagnostics.add_note(
                "second annotators",
                f"{path}: {count:,} objects nearly coincide with another file's, as a second "
                "annotator's would. All were kept. If they are the same objects, give one file.",
            )
