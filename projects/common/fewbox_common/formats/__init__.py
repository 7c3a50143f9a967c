"""Annotation formats. `readers` detects and reads them, and this module dispatches to writers."""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple, Protocol

from fewbox_common.annotations import AnnotationSet
from fewbox_common.diagnostics import Diagnostics
from fewbox_common.errors import UserError


class Exportable(Protocol):
    annotations: AnnotationSet
    notes: list[str]  # a writer appends what its format cannot hold
    click_format: str | None


class Output(NamedTuple):
    module: str  # has `write(annotations, path, diagnostics) -> list[Path]`; imported lazily
    name: str  # of the file, or of the directory if it has no suffix


OUTPUT_FORMATS = {
    "coco": Output("coco", "coco.json"),
    "yolo": Output("yolo_writer", "yolo"),
    "voc": Output("voc", "voc"),
    "cvat": Output("cvat", "cvat.xml"),
    "label-studio": Output("label_studio_writer", "label_studio.json"),
    "labelme": Output("labelme", "labelme"),
    "csv": Output("plain_csv", "boxes.csv"),
}


def export(inputs: Exportable, format_name: str | None, directory: Path) -> list[Path]:
    """Write into `directory`. The default format is the clicks' own (none for COCO), or CSV."""
    if format_name is None:
        if inputs.click_format == "coco":
            return []
        format_name = inputs.click_format if inputs.click_format in OUTPUT_FORMATS else "csv"
    return write(inputs, format_name, directory / OUTPUT_FORMATS[format_name].name)


def write(inputs: Exportable, format_name: str, path: Path) -> list[Path]:
    """Write the new file or directory `path`. Return it, with any file written beside it."""
    unsized = [image.file_name for image in inputs.annotations.images if not image.width]
    if unsized and format_name != "csv":
        raise UserError(f"{format_name} needs the size of {unsized[0]}. Give --images.")
    diagnostics = Diagnostics()
    writer = import_module(f"{__name__}.{OUTPUT_FORMATS[format_name].module}")
    paths = writer.write(inputs.annotations, path, diagnostics)
    inputs.notes += diagnostics.notes
    return paths
