"""Choosing the boxed images that a model is validated on before it trains on them."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from fewbox_common.data.samples import Sample

MAX_IMAGES, MAX_OBJECTS = 80, 500  # more would cost time and add little certainty
MAX_GROWTH_FOR_OBJECTS = 5 / 3  # of the split's fraction, in order to reach `min_objects`
MAX_GROWTH_FOR_DUPLICATES = 1.5


def choose_validation_split(
    samples: Sequence[Sample],
    fraction: float,
    seed: int,
    find_duplicates: Callable[[int], set[int]],
    min_objects: int = 0,
) -> dict[int, set[int]]:
    """Map each index to validate on to the indices that must stay out of training with it.

    They come to about `fraction` of the samples, or more to reach `min_objects`. Every class
    keeps at least half of its boxes for training.
    """
    counts = [Counter(s.objects.classes[s.objects.is_example].tolist()) for s in samples]
    total = Counter(label for count in counts for label in count.elements())
    excluded_counts: Counter[int] = Counter()
    groups: dict[int, set[int]] = {}
    excluded: set[int] = set()
    grown = min(max(fraction, min_objects / total.total()), MAX_GROWTH_FOR_OBJECTS * fraction)
    target_count = round(grown * len(samples))
    max_count = max(target_count, MAX_GROWTH_FOR_DUPLICATES * round(fraction * len(samples)))
    for index in np.random.default_rng(seed).permutation(len(samples)).tolist():
        object_count = sum(counts[chosen].total() for chosen in groups)
        if object_count > MAX_OBJECTS or len(groups) >= min(target_count, MAX_IMAGES):
            break
        if index in excluded or not samples[index].can_validate:
            continue
        group = find_duplicates(index) - excluded
        added = sum((counts[member] for member in group), Counter[int]())
        if len(excluded) + len(group) <= max_count and all(
            2 * (excluded_counts[label] + count) <= total[label] for label, count in added.items()
        ):
            excluded_counts += added
            excluded |= group
            groups[index] = group
    return groups
