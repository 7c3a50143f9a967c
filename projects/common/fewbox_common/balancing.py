"""Ordering items so that every prefix covers the classes evenly."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence


def balance_classes[T](
    items: Sequence[T],
    get_classes: Callable[[T], Collection[Hashable]],
    limit: float = float("inf"),
) -> list[T]:
    """Sort stably by rank: an item's lowest position among the items of any of its classes.

    Items whose rank is above `limit`, or that have no class, are left out.
    """
    counts: Counter[Hashable] = Counter()
    ranked = []
    for item in items:
        classes = get_classes(item)
        counts.update(classes)
        if classes and (rank := min(counts[label] for label in classes)) <= limit:
            ranked.append((rank, item))
    return [item for _, item in sorted(ranked, key=lambda pair: pair[0])]
