"""Which clicks a review offers, and in what order."""

import random
from collections import Counter

from fewbox.storage.corrections import is_reviewable
from fewbox_common.annotations import AnnotationSet, Image, Object
from fewbox_common.balancing import balance_classes

FIRST_BOXES_PER_CLASS = 36

Entry = tuple[Image, Object]


def sort_by_uncertainty(annotations: AnnotationSet) -> list[Entry]:
    entries = (entry for entry in annotations.iter_objects() if is_reviewable(entry[1]))
    return sorted(entries, key=lambda entry: entry[1].score or 0)


def sample_diverse_clicks(annotations: AnnotationSet) -> list[Entry]:
    """Sample clicks of each class from as many images as possible, in round-robin class order.

    The sample is otherwise random, so an estimate that is based on it holds for the other clicks.
    """
    shuffle, entries = random.Random(0).sample, list[tuple[int, Entry]]()
    for image in shuffle(annotations.images, len(annotations.images)):
        counts: Counter[str] = Counter()
        for item in filter(is_reviewable, shuffle(image.objects, len(image.objects))):
            entries.append((counts[item.label], (image, item)))
            counts[item.label] += 1
    order = {name: index for index, name in enumerate(annotations.classes)}
    entries.sort(key=lambda pair: (order[pair[1][1].label], pair[0]))
    return balance_classes(
        [entry for _, entry in entries], lambda entry: [entry[1].label], FIRST_BOXES_PER_CLASS
    )
