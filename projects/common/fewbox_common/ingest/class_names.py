"""Detecting near-duplicate class names."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from shlex import quote

from fewbox_common.annotations import AnnotationSet
from fewbox_common.diagnostics import MAX_MESSAGES_PER_KIND, Problem
from fewbox_common.formats.reading import Reading

TYPO_LENGTHS = range(5, 41)  # distinct shorter words often differ by one letter


def check_class_names(annotations: AnnotationSet, readings: list[Reading]) -> None:
    """Report names that differ in case, spaces or accents as problems; typos as warnings."""
    options, diagnostics = readings[0].options, readings[0].diagnostics
    counts = Counter(item.label for _, item in annotations.iter_objects())
    counts.update(tag for image in annotations.images for tag in image.tags)
    files = {name: r.path for r in reversed(readings) for name in r.annotations.classes}
    distinct_names = {old for old, new in options.rename.items() if old == new}

    def format_message(common: str, rare: str) -> str:
        return (
            f"{files[rare]}: the class '{rare}' ({counts[rare]:,}) looks like '{common}' "
            f"({counts[common]:,}). Join them with --rename {quote(f'{rare}={common}')}, "
            f"or keep both with --rename {quote(f'{rare}={rare}')}."
        )

    names_by_key: dict[str, str] = {}
    for name, _ in counts.most_common():
        first = names_by_key.setdefault(_normalize_name(name), name)
        if first != name and not (name in distinct_names or first in distinct_names):
            diagnostics.add_problem(Problem.CLASS_NAME, format_message(first, name))
    names_by_variant = defaultdict(list)
    for key, name in names_by_key.items():
        for variant in set(_generate_variants(key)):
            names_by_variant[variant].append(name)
    pairs = dict.fromkeys(pair for names in names_by_variant.values() for pair in pairwise(names))
    warnings = [format_message(*pair) for pair in pairs if distinct_names.isdisjoint(pair)]
    for warning in sorted(warnings)[:MAX_MESSAGES_PER_KIND]:
        diagnostics.add_warning(warning)
    known = set(options.rename.values()).union(*(reading.class_names for reading in readings))
    for name in sorted({*options.rename, *options.ignore} - known):
        diagnostics.add_warning(f"No file has '{name}' to rename or ignore.")


def _normalize_name(name: str) -> str:
    if len(name) == 1:  # single characters are case-sensitive
        return name
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.casefold()))
    return re.sub(r"(?<!\d)[\s_]+|[\s_]+(?!\d)|(?<=\w)-(?=[^\W\d])|\.0*$", "", letters)


def _generate_variants(key: str) -> Iterator[str]:
    """Yield strings that `key` shares with its plural and with names one edit away."""
    yield from (key, key.removesuffix("s"), key.removesuffix("es"), re.sub("ies$", "y", key))
    if len(key) in TYPO_LENGTHS and not re.search(r"\d", key):
        yield from (key[:index] + key[index + 1 :] for index in range(1, len(key)))
