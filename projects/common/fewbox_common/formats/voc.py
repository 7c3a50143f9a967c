"""Pascal VOC: one XML file per image, and lists of tags."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from fewbox_common.annotations import AnnotationSet, Box
from fewbox_common.diagnostics import Diagnostics
from fewbox_common.formats import shapes, writing
from fewbox_common.formats.fields import format_marks
from fewbox_common.formats.reading import Reading
from fewbox_common.formats.values import parse_number
from fewbox_common.formats.writing import add_text_elements
from fewbox_common.images.names import LABEL_STUDIO, detect_renaming

CORNERS = ("xmin", "ymin", "xmax", "ymax")
KNOWN_FIELDS = {"name", "pose", "truncated", "occluded", "bndbox", "part", "polygon", "attributes"}


def matches_format(root: Element) -> bool:
    return root.tag == "annotation"


def read(root: Element, reading: Reading) -> None:
    name = reading.select_image_name(root.findtext("filename"))
    rule = LABEL_STUDIO if root.findtext("owner/name") == "Label Studio" else detect_renaming(name)
    size = root.findtext("size/width"), root.findtext("size/height")
    image = reading.add_image(name, size, rule=rule)
    image.is_known_empty = root.get("verified") == "yes" and root.find("object") is None
    # Only the challenge's own files are known to be 1-based.
    offset = bool(re.search(r"VOC20\d\d", root.findtext("source/database") or ""))
    for index, node in enumerate(root.iterfind("object"), 1):
        with reading.enter_location(f"object {index}"):
            nodes = node.iterfind("attributes/attribute")  # CVAT's
            attributes = {n.findtext("name", ""): n.findtext("value") for n in nodes}
            x1, y1, x2, y2 = _read_box(node, attributes.pop("rotation", 0))
            fields = attributes | {child.tag: (child.text or "").strip() for child in node}
            marks = reading.read_fields(image, fields, KNOWN_FIELDS)
            box = x1 - offset, y1 - offset, x2, y2
            reading.add_object(image, fields.get("name"), box, **marks)
            reading.count_skipped("parts of objects", len(node.findall("part")))


def _read_box(node: Element, rotation: object) -> Box:
    if node.find("bndbox") is None and (vertices := node.findall("polygon/pt")):  # LabelMe's XML
        return shapes.enclose_points((v.findtext("x"), v.findtext("y")) for v in vertices)
    corners = {corner.tag: _read_corner(corner) for corner in node.iterfind("bndbox/*")}
    return shapes.enclose_rotated_box(shapes.parse_corners([corners[n] for n in CORNERS]), rotation)


def _read_corner(node: Element) -> object:
    """Return the unrounded value that `write` stored, unless the integer has been edited."""
    exact = node.get("exact")
    return exact if exact and abs(parse_number(exact) - parse_number(node.text)) < 1 else node.text


def read_image_set(text: str, reading: Reading) -> None:
    """Read tags from `<class>_<split>.txt`, whose rows are an image and 1, 0 or -1."""
    rows = [re.fullmatch(r"(.*?)\s+(-?1|0)", line.strip()) for line in text.strip().splitlines()]
    label = reading.path.stem.rpartition("_")[0]
    # The rows of Action and Layout refer to objects, not to images.
    if label and rows and rows[0] and reading.path.parent.name not in ("Action", "Layout"):
        reading.format = "voc"
        for line_number, row in enumerate(rows, 1):
            with reading.enter_location(f"line {line_number}"):
                if not row:
                    raise ValueError("a row is an image name, then 1, 0 or -1. Correct it.")
                if row[2] == "1":
                    reading.add_tag(reading.add_image(row[1]), label)


def write(annotations: AnnotationSet, path: Path, diagnostics: Diagnostics) -> list[Path]:
    writing.count_clicks_and_tags(annotations, diagnostics, "VOC")
    for image, stem in writing.assign_file_stems(annotations):
        root = Element("annotation")
        add_text_elements(root, folder="", filename=image.file_name)
        add_text_elements(SubElement(root, "size"), width=image.width, height=image.height, depth=3)
        for item in image.objects:
            if item.box:
                node = SubElement(root, "object")
                add_text_elements(node, name=item.label, pose="Unspecified", truncated=0)
                add_text_elements(node, difficult=int(item.crowd), **format_marks(item))
                _write_box(SubElement(node, "bndbox"), item.box)
        writing.write_xml(path / f"{stem}.xml", root)
    return [path]


def _write_box(node: Element, box: Box) -> None:
    """Write integer corners, as VOC's evaluators require, and each exact value as an attribute."""
    x1, y1, x2, y2 = integers = [round(value) for value in box]
    if x1 == x2 or y1 == y2:
        integers = [*map(math.floor, box[:2]), *map(math.ceil, box[2:])]
    for name, integer, value in zip(CORNERS, integers, box, strict=True):
        exact = {} if integer == value else {"exact": writing.format_decimal(value)}
        SubElement(node, name, exact).text = str(integer)
