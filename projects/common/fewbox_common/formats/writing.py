"""Utilities that the writers share."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from xml.etree import ElementTree

from fewbox_common.annotations import AnnotationSet, Image
from fewbox_common.diagnostics import Diagnostics
from fewbox_common.files import write_text
from fewbox_common.images.names import split_name, strip_image_suffix

MAX_STEM_BYTES = 200  # file systems allow 255, and a suffix follows


def format_decimal(value: float, digits: int = 4) -> str:
    return f"{value:z.{digits}f}".rstrip("0").rstrip(".")


def assign_file_stems(annotations: AnnotationSet) -> Iterator[tuple[Image, str]]:
    """Yield each image with a unique relative path that has no `..` and no suffix."""
    used: set[str] = set()
    counter = count(2)
    for image in annotations.images:
        name = "/".join(map(_sanitize_name, split_name(strip_image_suffix(image.file_name))))
        if name.casefold() in used:  # a.png after a.jpg: a_2 could be another image's stem
            name += image.file_name.removeprefix(strip_image_suffix(image.file_name))
        while name.casefold() in used:
            name += f"_{next(counter)}"
        used.add(name.casefold())
        yield image, name


def _sanitize_name(part: str) -> str:
    part = re.sub(r'^\.|[<>:"|?*\s](?<! )', "_", part)
    return part.encode()[:MAX_STEM_BYTES].decode(errors="ignore")


def count_clicks_and_tags(annotations: AnnotationSet, diagnostics: Diagnostics, title: str) -> None:
    clicks = sum(item.box is None for _, item in annotations.iter_objects())
    diagnostics.add_count(f"clicks without a box left out, as {title} holds only boxes", clicks)
    tags = sum(len(image.tags) for image in annotations.images)
    diagnostics.add_count(f"tags left out, as {title} holds only boxes", tags)


def add_text_elements(parent: ElementTree.Element, **texts: object) -> None:
    for tag, value in texts.items():
        ElementTree.SubElement(parent, tag).text = str(value)


def write_xml(path: Path, root: ElementTree.Element) -> None:
    ElementTree.indent(root)
    write_text(path, ElementTree.tostring(root, encoding="unicode") + "\n")
