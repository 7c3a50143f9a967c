"""A run's annotations as it finished them, from which a review regenerates the outputs."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewbox.storage.run_directory import SNAPSHOT
from fewbox_common.annotations import AnnotationSet, Image, Object, Origin
from fewbox_common.errors import UserError
from fewbox_common.files import write_json
from fewbox_common.ingest.inputs import Inputs


@dataclass
class Snapshot:
    inputs: Inputs
    images: Path
    export_format: str | None

    def save(self, run: Path) -> None:
        content = {
            "folder": str(self.images.absolute()),
            "export_format": self.export_format,
            "click_format": self.inputs.click_format,
            "notes": self.inputs.notes,
            "classes": self.inputs.annotations.classes,
            "images": [_encode_image(i, self.images) for i in self.inputs.annotations.images],
        }
        write_json(run / SNAPSHOT, content)

    @classmethod
    def load(cls, run: Path, images: Path | None = None) -> Snapshot:
        """`images` is where the images are now, if they have moved."""
        try:
            content = json.loads((run / SNAPSHOT).read_bytes())
            directory = images or Path(content["folder"])
            entries = [_decode_image(row, directory) for row in content["images"]]
            annotations = AnnotationSet(entries, content["classes"])
            inputs = Inputs(annotations, content["notes"], content["click_format"])
            return cls(inputs, directory, content["export_format"])
        except (LookupError, TypeError, ValueError) as error:
            raise UserError(f"{run / SNAPSHOT} is corrupt. Rerun with --overwrite.") from error


def _encode_image(image: Image, directory: Path) -> list[Any]:
    objects = [
        (o.label, o.box, o.point, o.origin, o.score, o.crowd, o.id, o.unique_id)
        for o in image.objects
    ]
    assert image.path
    path = os.path.relpath(image.path, directory)
    details = image.tags, image.id, path, image.unique_id, image.extras
    return [image.file_name, image.width, image.height, objects, *details]


def _decode_image(row: list[Any], directory: Path) -> Image:
    name, width, height, rows, tags, id, path, unique_id, extras = row
    objects = [
        Object(label, box and tuple(box), point and tuple(point), Origin(origin), *rest)
        for label, box, point, origin, *rest in rows
    ]
    return Image(name, width, height, objects, tags, id, directory / path, unique_id, extras)
