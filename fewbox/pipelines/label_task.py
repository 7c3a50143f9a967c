"""The inputs of `fewbox label`, with the corrections from reviews, and the checks on them."""

import hashlib
import shlex
from collections import Counter
from difflib import get_close_matches
from pathlib import Path

from fewbox.pipelines.task import Task
from fewbox.storage.corrections import Corrections
from fewbox.storage.run_directory import SNAPSHOT, RunDirectory
from fewbox.storage.snapshot import Snapshot
from fewbox_common.annotations import AnnotationSet, Image, Origin
from fewbox_common.errors import UserError

MAX_LISTED = 20


class LabelTask(Task):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.snapshot = Snapshot(self.inputs, self.images, self.export_format)
        self._has_boxes = bool(list_boxed_classes(self.annotations))
        corrections = Corrections(self.out)
        applied = corrections.apply(self.annotations)
        self._drawn_ids = {item.unique_id for item, correction in applied if correction.drawn}
        if boxes := [(item.unique_id, item.box) for item, _ in applied]:
            self.revision = hashlib.sha256(repr(boxes).encode()).hexdigest()
            if "version" not in RunDirectory(self.out).state and (self.out / SNAPSHOT).exists():
                stored = Snapshot.load(self.out).inputs.annotations
                self.revises_version_1 = _count_inputs(stored) == _count_inputs(self.annotations)
        if unused := len(corrections) - len({correction for _, correction in applied}):
            self.inputs.notes.append(
                f"corrections unused, as their click or image has changed: {unused}"
            )

    def is_validation_candidate(self, image: Image) -> bool:
        """Corrected predictions are harder than average, and biased toward the model's boxes."""
        corrected = (item for item in image.objects if item.origin is Origin.CORRECTED)
        return all(item.unique_id in self._drawn_ids for item in corrected)

    def require_examples(self) -> None:
        """Require a box for every clicked class. With only clicks, first set up a review."""
        clicked = {item.label for _, item in self.annotations.iter_objects() if item.needs_box}
        classes, hint = list_boxed_classes(self.annotations), "Box a few of each class"
        if not self._has_boxes and clicked - set(classes):
            hint += " (with a new --out, `fewbox review` offers that)"
            with (directory := RunDirectory(self.out)).lock():
                if not directory.is_used:
                    directory.check_plan(self.list_input_paths())
                    directory.update_state(fingerprint=None, finished=False)
                    self.snapshot.save(self.out)
                    hint = (
                        f"Draw a few in your browser:\n\n    {format_review_command(self.out)}\n\n"
                        "Then run this command again. You can also add a file with boxes"
                    )
        names = ", ".join(map(str, self.files))
        if not classes:
            raise UserError(
                f"{names}: there are no boxes to train on (predicted boxes do not count).\n"
                f"{hint}, or label with an earlier run's model (--model RUN)."
            )
        self._require_classes(classes, f"{names}: no box shows", hint)

    def require_known_classes(self, classes: list[str], model: Path) -> None:
        if not any(item.needs_box for _, item in self.annotations.iter_objects()):
            raise UserError("These files have no click without a box, so nothing to label.")
        listed = ", ".join(map(repr, classes[:MAX_LISTED])) + ", ..." * (len(classes) > MAX_LISTED)
        cause = f"{model}: this model, whose classes are {listed}, does not know"
        self._require_classes(classes, cause, "Box a few of each and train without --model")

    def _require_classes(self, classes: list[str], cause: str, hint: str) -> None:
        known, by_folded_name = set(classes), {name.casefold(): name for name in classes}
        unknown = [
            (item.label, image.file_name)
            for image, item in self.annotations.iter_objects()
            if item.needs_box and item.label not in known
        ]
        first_images, lines = dict(reversed(unknown)), []
        for name, count in Counter(name for name, _ in unknown).most_common(MAX_LISTED):
            similar = get_close_matches(name.casefold(), by_folded_name, n=1)
            suggestion = f" Is it {by_folded_name[similar[0]]!r}?" if similar else ""
            lines.append(f"  {name!r}: {count} clicked, first in {first_images[name]}.{suggestion}")
        if lines:
            hint += ", merge one into another class (--rename), or leave it out (--ignore)."
            raise UserError("\n".join([f"{cause} these clicked classes:", *lines, hint]))


def list_boxed_classes(annotations: AnnotationSet) -> list[str]:
    boxed = {item.label for _, item in annotations.iter_objects() if item.is_example}
    return [name for name in annotations.classes if name in boxed]


def format_review_command(run: Path) -> str:
    return f"fewbox review {shlex.quote(str(run))}"


def _count_inputs(annotations: AnnotationSet) -> Counter[object]:
    return Counter((item.label, item.point or item.box) for _, item in annotations.iter_objects())
