"""Detecting the boxes that tools write around a click because a keypoint format requires one."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from fewbox_common.annotations import Image, Object
from fewbox_common.formats.shapes import convert_cxcywh
from fewbox_common.ingest.repair import clip_box

TOLERANCE = 0.1  # pixels
MIN_COUNT = 3
MIN_FREQUENCY_RATIO = 10  # of a placeholder size to the next most frequent size

type Size = tuple[float, float]


def find_placeholders(images: Iterable[Image]) -> list[Object]:
    """Return the objects whose box is empty, or is a dominant size centered on their click."""
    clicked = ((image, item) for image in images for item in image.objects if item.point)
    pairs = [(image, item) for image, item in clicked if item.has_ground_truth]
    # A set, so that an object in two files counts once.
    centered = {
        (image.file_name, item.point, item.label, size)
        for image, item in pairs
        if _is_centered(item, size := _compute_size(item))
    }
    counts: dict[str | None, Counter[Size]] = defaultdict(Counter)  # by class; None for all
    for _, _, label, size in centered:
        counts[label][size] += 1
        counts[None][size] += 1
    sizes = {label: set(_select_dominant_sizes(counter)) for label, counter in counts.items()}

    def is_placeholder(image: Image, item: Object) -> bool:
        dominant = (size for label in (None, item.label) for size in sizes.get(label, ()))
        return 0 in _compute_size(item) or any(_is_centered(item, s, image) for s in dominant)

    return [item for image, item in pairs if is_placeholder(image, item)]


def _select_dominant_sizes(counts: Counter[Size]) -> Iterator[Size]:
    """Real boxes may be centered on their clicks too, but they vary in size."""
    remaining = counts.total()
    for (size, count), (_, next_count) in pairwise([*counts.most_common(), ((0, 0), 0)]):
        if count < max(MIN_COUNT, min(remaining / 2, MIN_FREQUENCY_RATIO * next_count)):
            return
        remaining -= count
        yield size


def _compute_size(item: Object) -> Size:
    assert item.box
    x1, y1, x2, y2 = item.box
    return round(x2 - x1, 1), round(y2 - y1, 1)


def _is_centered(item: Object, size: Size, image: Image | None = None) -> bool:
    """Return whether the box is `size` around the click, once both are clipped to `image`."""
    assert item.box and item.point
    box, expected = item.box, convert_cxcywh(*item.point, *size)
    if image:
        box, expected = clip_box(box, image), clip_box(expected, image)
    return math.dist(box, expected) <= TOLERANCE
