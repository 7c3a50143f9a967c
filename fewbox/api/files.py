"""Checking annotation files, and writing them in another format."""

from collections import Counter
from pathlib import Path
from typing import Any

from fewbox.api.arguments import PathLike, PathLikes, require_format, to_optional_path, to_paths
from fewbox.pipelines.export import convert_inputs
from fewbox_common.annotations import AnnotationSet
from fewbox_common.ingest.inputs import DEFAULT_OPTIONS, ReadOptions, inspect_inputs, load_inputs

KINDS = ("boxes", "points", "tags", "to_label", "crowd")


def check(
    files: PathLikes, images: PathLike | None = None, *, reading: ReadOptions = DEFAULT_OPTIONS
) -> dict[str, Any]:
    """Count the files' annotations. Their `problems` are returned, not raised."""
    inputs, diagnostics = inspect_inputs(to_paths(files), to_optional_path(images), reading)
    classes = _count_classes(inputs.annotations)
    return {
        "ok": not diagnostics.problem_count,
        "formats": dict(Counter(inputs.files.values())),
        "images": len(inputs.annotations.images),
        **{kind: sum(counts[kind] for counts in classes.values()) for kind in KINDS},
        "classes": classes,
        "notes": diagnostics.count_lines,
        "problems": diagnostics.problems + diagnostics.warnings,
        "advice": diagnostics.hints,
    }


def convert(
    files: PathLikes,
    images: PathLike | None = None,
    *,
    to: str,
    out: PathLike,
    overwrite: bool = False,
    reading: ReadOptions = DEFAULT_OPTIONS,
) -> dict[str, Any]:
    """Write the format `to`. Returns the `paths` written, the number of `images` and `notes`."""
    require_format(to)
    files, images = to_paths(files), to_optional_path(images)
    inputs = load_inputs(files, images, reading)
    written = convert_inputs(inputs, [*files, *filter(None, [images])], to, Path(out), overwrite)
    return {"paths": written, "images": len(inputs.annotations.images), "notes": inputs.notes}


def _count_classes(annotations: AnnotationSet) -> dict[str, dict[str, int]]:
    classes = {name: dict.fromkeys(KINDS, 0) for name in annotations.classes}
    for image in annotations.images:
        for tag in image.tags:
            classes[tag]["tags"] += 1
        for item in image.objects:
            counts = classes[item.label]
            counts["boxes"] += item.box is not None
            counts["points"] += item.point is not None
            counts["to_label"] += item.needs_box
            counts["crowd"] += item.crowd
    return classes
