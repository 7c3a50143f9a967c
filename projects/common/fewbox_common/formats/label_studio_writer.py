"""Writing Label Studio tasks with predictions. Coordinates are in percent."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement

from fewbox_common.annotations import AnnotationSet, Image
from fewbox_common.diagnostics import Diagnostics
from fewbox_common.files import write_json
from fewbox_common.formats import shapes
from fewbox_common.formats.fields import format_marks
from fewbox_common.formats.label_studio import CONTROLS, MODEL_VERSION
from fewbox_common.formats.parsing import Record
from fewbox_common.formats.writing import write_xml
from fewbox_common.images.names import split_name


def write(annotations: AnnotationSet, path: Path, diagnostics: Diagnostics) -> list[Path]:
    """Write tasks with predictions, and their labelling config beside them."""
    names = {"key": "image", "to_name": "image"}
    for image in annotations.images:
        names |= image.extras.get("label-studio", {}).get("names", {})
    for result_type, (_, name) in CONTROLS.items():
        while result_type not in names:
            names |= {} if name in names.values() else {result_type: name}
            name += "_"
    write_json(path, [_format_task(image, names) for image in annotations.images])
    config = path.with_name(f"{path.stem}.config.xml")
    write_xml(config, _build_config(annotations, names))
    return [path, config]


def _format_task(image: Image, names: dict[str, str]) -> Record:
    local_url = "/data/local-files/?d=" + quote("/".join(split_name(image.file_name)))
    original = image.extras.get("label-studio")
    data = original["data"] if original else {}
    url = data[original["names"]["key"]] if original else local_url
    size = {"original_width": image.width, "original_height": image.height, "image_rotation": 0}
    shared = {"to_name": names["to_name"], **size}
    results = [{"type": t, "from_name": names[t], **shared, **r} for t, r in _iter_results(image)]
    prediction: Record = {"model_version": MODEL_VERSION, "result": results}
    if scores := [float(item.score) for item in image.objects if item.score is not None]:
        prediction["score"] = min(scores)  # to sort tasks by their least certain box
    identity = {"id": image.id} if original and isinstance(image.id, int) else {}
    return {**identity, "data": data | {names["key"]: url}, "predictions": [prediction]}


def _iter_results(image: Image) -> Iterator[tuple[str, Record]]:
    x_scale, y_scale = 100 / image.width, 100 / image.height
    used_ids = set()
    for index, item in enumerate(image.objects):
        id = f"object-{index}" if item.id is None or item.id in used_ids else str(item.id)
        used_ids.add(item.id)
        if item.box:
            x1, y1, x2, y2 = map(float, shapes.scale_box(item.box, x_scale, y_scale))
            value = {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rotation": 0}
            score = {} if item.score is None else {"score": float(item.score)}
            box = {"id": id, "value": value | {"rectanglelabels": [item.label]}, **score}
            yield "rectanglelabels", box | {MODEL_VERSION: format_marks(item)}
        if item.point:
            keypoint = {"x": item.point[0] * x_scale, "y": item.point[1] * y_scale, "width": 0.5}
            identity = {"id": f"{id}-click", "parentID": id} if item.box else {"id": id}
            labels = {"keypointlabels": [item.label]}
            yield "keypointlabels", {**identity, "value": keypoint | labels}
    if image.tags:
        yield "choices", {"id": "image-tags", "value": {"choices": image.tags}}


def _build_config(annotations: AnnotationSet, names: dict[str, str]) -> Element:
    tags = {tag for image in annotations.images for tag in image.tags}
    labels = {item.label for _, item in annotations.iter_objects()}
    has_points = any(item.point for _, item in annotations.iter_objects())
    shape_labels = [name for name in annotations.classes if name in labels or name not in tags]
    options = (shape_labels, shape_labels if has_points else [], sorted(tags))
    view = Element("View")
    SubElement(view, "Image", name=names["to_name"], value=f"${names['key']}", zoom="true")
    for (result_type, (tag, _)), values in zip(CONTROLS.items(), options, strict=True):
        if values:
            multiple = {"choice": "multiple"} if result_type == "choices" else {}
            link = {"name": names[result_type], "toName": names["to_name"]}
            control = SubElement(view, tag, multiple | link)
            for value in values:
                SubElement(control, "Choice" if multiple else "Label", value=value)
    return view
