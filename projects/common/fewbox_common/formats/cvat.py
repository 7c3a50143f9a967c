"""CVAT for images 1.1."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from fewbox_common.annotations import AnnotationSet, Box, Image, Origin, Point
from fewbox_common.diagnostics import Diagnostics
from fewbox_common.formats import shapes
from fewbox_common.formats.fields import format_marks
from fewbox_common.formats.reading import Reading
from fewbox_common.formats.values import parse_id
from fewbox_common.formats.writing import add_text_elements, format_decimal, write_xml

CORNERS = ("xtl", "ytl", "xbr", "ybr")
IMAGE_IDENTITY = ("id", "name", "subset", "task_id")
KNOWN_FIELDS = {
    *("label", "source", "occluded", "outside", "z_order", "group_id", "rotation", "points"),
    *(*CORNERS, "cx", "cy", "rx", "ry", "rle", "left", "top", "width", "height"),
}
SHAPES = {"box", "polygon", "ellipse", "mask", "points", "tag"}


def matches_format(root: Element) -> bool:
    return root.tag == "annotations"


def read(root: Element, reading: Reading) -> None:
    if root.find("track") is not None:
        raise ValueError("this is CVAT's video format. Export as 'CVAT for images 1.1'.")
    for label in root.iterfind("meta/*/labels/label"):
        if not label.findtext("parent"):  # a label with a parent is a skeleton's joint
            reading.declare_class(label.findtext("name"))
    for node in root.iterfind("image"):
        with reading.enter_location(location := f"image {node.get('name')}"):
            size, scope = (node.get("width"), node.get("height")), node.get("subset", "")
            image = reading.add_image(node.attrib["name"], size, node.get("id"), scope)
            image.extras["cvat"] = {k: node.attrib[k] for k in IMAGE_IDENTITY if k in node.attrib}
            # Points are read last, after the box of their group.
            for index, shape in sorted(enumerate(node, 1), key=lambda s: s[1].tag == "points"):
                with reading.enter_location(f"{location}, shape {index}"):
                    _read_shape(shape, image, reading)


def _read_shape(shape: Element, image: Image, reading: Reading) -> None:
    label, group = shape.get("label"), parse_id(shape.get("group_id")) or None
    if shape.tag == "skeleton" and len(joints := shape.findall("points")) == 1:
        shape = joints[0]
    if shape.tag not in SHAPES:
        return reading.count_skipped(f"{shape.tag} shapes")
    if shape.get("outside") == "1":
        return reading.count_skipped("shapes marked as outside")
    # An edit changes the source of a model's shape from "auto" to "semi-auto".
    if shape.get("source") == "auto":
        shape.attrib.setdefault("origin", Origin.PREDICTED.value)
    details = reading.read_fields(image, shape.attrib, KNOWN_FIELDS)
    if len(shape):
        attributes = {node.get("name", node.tag): node.text for node in shape}
        details = reading.read_fields(image, attributes, set()) | details
    if shape.tag == "points":
        for point in _read_points(shape):
            reading.add_object(image, label, point=point, group=group, crowd="crowd" in details)
    elif shape.tag == "tag":
        reading.add_tag(image, label, details.get("origin"))
    else:
        reading.add_object(image, label, _read_box(shape), group=group, **details)


def _read_points(shape: Element) -> list[Point]:
    pairs = shape.attrib["points"].strip("; ").split(";")
    return [shapes.parse_point(pair.split(",")) for pair in pairs]


def _read_box(shape: Element) -> Box:
    fields, rotation = shape.attrib, shape.get("rotation")
    if shape.tag == "polygon":
        return shapes.enclose_points(_read_points(shape))
    if shape.tag == "ellipse":
        center, radii = (fields["cx"], fields["cy"]), (fields["rx"], fields["ry"])
        return shapes.enclose_ellipse(center, radii, rotation)
    if shape.tag == "mask":
        return shapes.parse_xywh([fields[name] for name in ("left", "top", "width", "height")])
    return shapes.enclose_rotated_box(shapes.parse_corners([fields[n] for n in CORNERS]), rotation)


def write(annotations: AnnotationSet, path: Path, diagnostics: Diagnostics) -> list[Path]:
    root = Element("annotations")
    add_text_elements(root, version="1.1")
    task = SubElement(SubElement(root, "meta"), "task")
    add_text_elements(task, size=len(annotations.images), mode="annotation")
    labels = SubElement(task, "labels")
    for name in annotations.classes:
        add_text_elements(SubElement(labels, "label"), name=name, type="any", attributes="")
    for index, image in enumerate(annotations.images):
        identity = {"id": str(index), "name": image.file_name, **image.extras.get("cvat", {})}
        node = SubElement(root, "image", identity, width=str(image.width), height=str(image.height))
        for group, item in enumerate(image.objects, 1):
            common = {"label": item.label, "source": "manual", "occluded": "0", "z_order": "0"}
            if item.box and item.point:
                common["group_id"] = str(group)
            if item.box:
                fields = dict(zip(CORNERS, map(format_decimal, item.box), strict=True))
                fields |= {name: str(value) for name, value in format_marks(item).items()}
                fields |= {"source": "auto"} if item.origin is Origin.PREDICTED else {}
                SubElement(node, "box", common | fields)
            if item.point:
                SubElement(node, "points", common, points=",".join(map(format_decimal, item.point)))
        for tag in image.tags:
            SubElement(node, "tag", label=tag, source="manual")
    write_xml(path, root)
    return [path]
