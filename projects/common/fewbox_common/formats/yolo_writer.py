"""Writing a YOLO data set: label files, links to the images, and data.yaml."""

import hashlib
from pathlib import Path

import yaml

from fewbox_common.annotations import AnnotationSet, Image, Object, Origin
from fewbox_common.diagnostics import Diagnostics
from fewbox_common.files import write_json, write_text
from fewbox_common.formats import shapes, writing
from fewbox_common.formats.yolo import PREDICTIONS_FILE

VALIDATION_FRACTION = 0.2
MAX_PLACEHOLDERS = 1000


def write(annotations: AnnotationSet, path: Path, diagnostics: Diagnostics) -> list[Path]:
    writing.count_clicks_and_tags(annotations, diagnostics, "YOLO")
    crowd_count = sum(item.crowd for _, item in annotations.iter_objects())
    diagnostics.add_count(
        "crowd and difficult boxes left out, as YOLO cannot mark them", crowd_count
    )
    boxed = annotations.select_objects(lambda item: item.box is not None and not item.crowd)
    unboxed = len(annotations.images) - len(boxed.images)
    diagnostics.add_count(
        "images without boxes left out, as YOLO would learn them as empty", unboxed
    )
    names = _list_class_names(annotations)
    indices = {name: index for index, name in enumerate(names)}
    changed_count = sum(id not in (None, indices[name]) for name, id in annotations.classes.items())
    diagnostics.add_count(
        "classes whose YOLO index differs from their id in the input", changed_count
    )
    if not (validation := _select_validation_images(annotations)):
        diagnostics.warnings.append(
            "The YOLO export has no val split: too few images have only annotated boxes."
        )
    predictions: dict[str, list[str]] = {}
    for image, stem in writing.assign_file_stems(boxed):
        name = f"{'val' if image.file_name in validation else 'train'}/{stem}"
        rows = [_format_row(item, image, indices[item.label]) for item in image.objects]
        write_text(path / f"labels/{name}.txt", "".join(f"{row}\n" for row in rows))
        for row, item in zip(rows, image.objects, strict=True):
            if item.origin is Origin.PREDICTED:
                predictions.setdefault(f"labels/{name}.txt", []).append(row)
        if image.path:
            link = path / f"images/{name}{image.path.suffix}"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(image.path.resolve())
        else:
            diagnostics.add_count(
                "images to copy into the YOLO directory, or to link with --images"
            )
    write_json(path / PREDICTIONS_FILE, predictions)
    config = {"train": "images/train", "val": "images/val", "names": dict(enumerate(names))}
    write_text(path / "data.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
    return [path]


def _list_class_names(annotations: AnnotationSet) -> list[str]:
    """Ids that are already indices are kept, with a placeholder in each gap. Others follow."""
    ids = [id for id in annotations.classes.values() if id is not None]
    names = {id: name for name, id in annotations.classes.items()}
    is_zero_based = 0 in ids or any("yolo" in image.extras for image in annotations.images)
    is_dense = len({id for id in ids if 0 <= id < len(ids) + MAX_PLACEHOLDERS}) == len(ids)
    indices = range(max(ids, default=-1) + 1) if is_zero_based and is_dense else ()
    kept = [names.get(index, f"(unused {index})") for index in indices]
    return list(dict.fromkeys([*kept, *annotations.classes]))


def _select_validation_images(annotations: AnnotationSet) -> set[str]:
    """Return a deterministic fraction of the images whose objects all have ground truth."""
    boxed = [image for image in annotations.images if any(i.box for i in image.objects)]
    names = [
        image.file_name
        for image in boxed
        if all(item.has_ground_truth for item in image.objects)
        and any(item.is_example for item in image.objects)
    ]
    names.sort(key=lambda name: hashlib.sha256(name.encode()).digest())
    return set(names[: min(max(1, round(VALIDATION_FRACTION * len(names))), len(boxed) - 1)])


def _format_row(item: Object, image: Image, class_index: int) -> str:
    assert item.box
    x1, y1, x2, y2 = shapes.scale_box(item.box, 1 / image.width, 1 / image.height)
    values = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
    return " ".join([str(class_index), *(writing.format_decimal(value, 8) for value in values)])
