"""The validated inputs of a run, and its output directory."""

import hashlib
import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fewbox.storage.run_directory import require_unowned_path
from fewbox_common.annotations import AnnotationSet, Image
from fewbox_common.balancing import balance_classes
from fewbox_common.files import get_file_version
from fewbox_common.ingest.inputs import Inputs

IMAGES_PER_SECOND, MIN_IMAGES = 200, 5000  # above the training throughput of any machine


@dataclass
class Task:
    inputs: Inputs
    files: Sequence[Path]
    images: Path
    export_format: str | None
    out: Path
    skipped_files: list[str] = field(default_factory=list)  # in `images`

    def __post_init__(self) -> None:
        require_unowned_path(self.out)
        self.annotations = self.inputs.annotations
        self.revision, self.revises_version_1 = "", False  # see RunIdentity
        digest = hashlib.sha256(repr(self.annotations.classes).encode())
        for image in self.annotations.images:
            version = image.path and get_file_version(image.path)
            objects = [(o.label, o.box, o.point, o.origin.value, o.crowd) for o in image.objects]
            digest.update(repr((image.file_name, version, objects, image.tags)).encode())
        self.fingerprint = digest.hexdigest()
        self.other_paths = [image.path for image in self.annotations.images if image.path]

    def list_input_paths(self) -> list[Path]:
        return [*self.files, *self.inputs.files, self.images, *self.other_paths]

    def select_training_images(self, seconds: float) -> AnnotationSet:
        """Return all images, or a class-balanced sample if preparing all would use up `seconds`."""
        images, limit = self.annotations.images, max(IMAGES_PER_SECOND * seconds, MIN_IMAGES)
        if len(images) <= limit:
            return self.annotations
        quota = limit / len(self.annotations.classes)
        shuffled = random.Random(0).sample(images, len(images))
        return replace(self.annotations, images=balance_classes(shuffled, _list_strata, quota))


def _list_strata(image: Image) -> set[tuple[str, bool]]:
    """Each class counts separately where it is boxed and where it is not."""
    return {(o.label, o.is_example) for o in image.objects} | {(tag, False) for tag in image.tags}
