"""The inputs of `fewbox train`, and the resolution of their tags to boxes."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fewbox.pipelines.hierarchy import WORDNET, read_hierarchy
from fewbox.pipelines.task import Task
from fewbox_common.annotations import Image, Object, Origin
from fewbox_common.diagnostics import Diagnostics
from fewbox_common.errors import UserError
from fewbox_common.geometry import compute_iou, contains_points

SENSE_HINT = "Choose each with --sense CLASS=SENSE, or leave one out with --sense CLASS=none."
PRESENT_SCORE_FRACTION = 0.6  # of the confident score suffices for an object known to be present
MAX_NESTED_FRACTION = 0.8  # a box that overlaps a better one by more is a part or a group


class TrainTask(Task):
    def __post_init__(self) -> None:
        super().__post_init__()
        used = {item.label for _, item in self.annotations.iter_objects()}
        used.update(tag for image in self.annotations.images for tag in image.tags)
        self.classes = [name for name in self.annotations.classes if name in used]
        self.pairs: list[list[int]] = []  # [ancestor, descendant], as indices into `classes`
        self.empty_counts = {"background": 0, "unused": 0}
        self._ancestors: dict[str, set[str]] = defaultdict(set)

    def filter_empty_images(self, are_background: bool) -> None:
        """Drop the empty images that are only listed, since they may be unannotated."""
        kept = []
        for image in self.annotations.images:
            is_empty = not (image.objects or image.tags)
            is_unused = is_empty and not (are_background or image.is_known_empty)
            self.empty_counts["unused" if is_unused else "background"] += is_empty
            kept += [] if is_unused else [image]
        self.annotations.images = kept

    def require_boxes(self, labeller: Path | None) -> None:
        objects = [item for _, item in self.annotations.iter_objects() if not item.crowd]
        can_label = labeller and labeller.is_dir() and any(item.point for item in objects)
        if not (can_label or any(item.box for item in objects)):
            raise UserError(
                f"{', '.join(map(str, self.files))}: there are no boxes, and clicks and tags alone "
                "do not define an object's extent. Add a file with a few boxed images. With "
                "clicks, `fewbox label` helps you draw them."
            )

    def load_hierarchy(self, hierarchy: str, senses: Mapping[str, str]) -> None:
        diagnostics = Diagnostics()
        if hierarchy.casefold() == WORDNET:
            from csrfcn.hierarchy.wordnet import find_ancestor_pairs

            if unknown := sorted(senses.keys() - {*self.classes}):
                raise UserError(f"--sense names {unknown[0]!r}, which is no class in these files.")
            chosen = {name: "" if sense == "none" else sense for name, sense in senses.items()}
            self.pairs = find_ancestor_pairs(self.classes, chosen, SENSE_HINT)
        else:
            self.pairs = read_hierarchy(Path(hierarchy), self.classes, diagnostics)
            self.other_paths.append(Path(hierarchy))
        if not self.pairs:
            diagnostics.warnings.append("In this hierarchy, no class is an ancestor of another.")
        self.inputs.notes += diagnostics.notes
        for ancestor, descendant in self.pairs:
            self._ancestors[self.classes[descendant]].add(self.classes[ancestor])

    def list_unresolved_tags(self, image: Image) -> list[str]:
        """Return the tags that no object and no more specific tag accounts for."""
        labels = {item.label for item in image.objects}
        explained = labels.union(*(self._ancestors[name] for name in [*labels, *image.tags]))
        return [tag for tag in image.tags if tag not in explained]

    def is_unresolved(self, image: Image) -> bool:
        return bool(self.list_unresolved_tags(image)) or any(not item.box for item in image.objects)

    def resolve_objects(self, image: Image, detections: list[Object], min_score: float) -> None:
        """Box the image's unresolved clicks and tags with `detections`, sorted by score."""
        threshold = PRESENT_SCORE_FRACTION * min_score
        detections = [item for item in detections if (item.score or 0) >= threshold]
        for click in (item for item in image.objects if not item.box):
            for item in (item for item in detections if item.label == click.label):
                if contains_points(np.array(item.box), np.array(click.point)):
                    click.box, click.score, click.origin = item.box, item.score, Origin.PREDICTED
                    detections.remove(item)
                    break
        for tag in self.list_unresolved_tags(image):
            kept: list[Object] = []
            for item in (item for item in detections if item.label == tag):
                if not kept or ((item.score or 0) >= min_score and not _is_nested(item, kept)):
                    kept.append(item)
            image.objects += kept


def _is_nested(item: Object, others: list[Object]) -> bool:
    box, boxes = np.array([item.box], float), np.array([other.box for other in others], float)
    fractions = np.maximum(compute_iou(box, boxes, True), compute_iou(boxes, box, True))
    return fractions.max() > MAX_NESTED_FRACTION
