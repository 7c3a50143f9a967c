"""Scoring a file of predicted boxes against a file of ground truth."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewbox.api.arguments import PathLike
from fewbox_common.annotations import AnnotationSet
from fewbox_common.diagnostics import Diagnostics
from fewbox_common.errors import UserError
from fewbox_common.formats import coco
from fewbox_common.formats.options import ReadOptions
from fewbox_common.formats.parsing import parse_json
from fewbox_common.formats.reading import Reading
from fewbox_common.formats.sources import read_file
from fewbox_common.ingest.inputs import DEFAULT_OPTIONS, read_inputs, report_unused_options
from fewbox_common.ingest.placeholders import find_placeholders
from fewbox_common.memory import suspend_garbage_collection
from fewbox_common.metrics import METRICS, coco_files, comparison
from fewbox_common.metrics.average_precision import (
    get_default_limit,
    score_classes,
    summarize_scores,
)
from fewbox_common.metrics.ilsvrc_files import read_predictions
from fewbox_common.metrics.tables import BoxTable
from fewbox_common.report.page import write_curves


@suspend_garbage_collection()
def evaluate(
    truth: PathLike,
    boxes: PathLike,
    images: PathLike | None = None,
    *,
    metric: str = "coco",
    max_boxes: int | None = None,
    curves: PathLike | None = None,
    image_list: PathLike | None = None,
    classes: PathLike | None = None,
    blacklist: PathLike | None = None,
    reading: ReadOptions = DEFAULT_OPTIONS,
) -> dict[str, Any]:
    """Score the file `boxes` against the file `truth`. AP and the like are in percent."""
    if metric not in METRICS:
        raise UserError(f"There is no metric {metric!r}. Choose from: {', '.join(METRICS)}.")
    if (max_boxes or 0) < 0:
        raise UserError("--max-boxes takes a positive number, or 0 for all.")
    if curves and Path(curves).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--curves writes a web page, so end its name in .html: {curves}")
    truth, boxes, diagnostics = Path(truth), Path(boxes), Diagnostics(reading.skip_bad)
    loader = _Loader(Path(images) if images else None, metric, reading, diagnostics)
    if not (image_list or classes or blacklist):
        ground_truth = loader.load_ground_truth(truth)
    elif image_list and classes and truth.is_dir():
        paths = Path(image_list), Path(classes), Path(blacklist) if blacklist else None
        ground_truth = comparison.read_devkit_ground_truth(truth, *paths)
    else:
        raise UserError("Devkit files need --image-list, --classes and a directory as --truth.")
    targets = ground_truth.boxes.exclude_pairs(ground_truth.blacklist)
    if targets.values.all():
        raise UserError(
            f"{truth} holds no true box to score against. Clicks, placeholder boxes around them, "
            "crowds and predicted boxes do not count."
        )
    if boxes.suffix.lower() != ".txt" or not (image_list or metric == "ilsvrc"):
        predictions = loader.load_predictions(boxes, ground_truth)
    elif image_list:
        predictions = read_predictions(boxes, ground_truth.image_ids, ground_truth.class_ids)
    else:
        raise UserError(f"{boxes}: devkit predictions need --image-list and --classes.")
    predictions = predictions.exclude_pairs(ground_truth.blacklist)
    limit = get_default_limit(targets, metric) if max_boxes is None else max_boxes
    scores = {
        ground_truth.classes[label]: score
        for label, score in score_classes(targets, predictions, metric, limit).items()
    }
    empty_count = len(ground_truth.images) - len({*predictions.images.tolist()})
    diagnostics.add_count("images of the ground truth with no prediction", empty_count)
    unscored_count = len(ground_truth.classes) - len(scores)
    diagnostics.add_count("classes with no ground truth box, not scored", unscored_count)
    report_unused_options(reading, diagnostics)
    if curves:
        write_curves(scores, metric, Path(curves))
    return {
        "metric": metric,
        "max_boxes": limit,
        "images": len(ground_truth.images),
        "true_boxes": len(targets),
        "boxes": len(predictions),
        **summarize_scores(scores, metric),
        "notes": diagnostics.notes,
    }


@dataclass
class _Loader:
    images: Path | None
    metric: str
    options: ReadOptions
    diagnostics: Diagnostics

    def load_ground_truth(self, path: Path) -> comparison.GroundTruth:
        if not coco.matches_format(data := _parse_if_json(path)):
            return comparison.index_ground_truth(self._load_annotations(path), self.diagnostics)
        reading = Reading(path, self.options, self.diagnostics, format="coco")
        names = coco_files.read_dataset(data, reading, is_strict=self.metric == "coco")
        placeholders = find_placeholders(reading.annotations.images)
        if len(placeholders) == sum(i.is_example for _, i in reading.annotations.iter_objects()):
            for item in placeholders:
                item.box = None
        self.diagnostics.add_count(
            "placeholder boxes around clicks, scored as true", len(placeholders)
        )
        return comparison.index_ground_truth(reading.annotations, self.diagnostics, names)

    def load_predictions(self, path: Path, truth: comparison.GroundTruth) -> BoxTable:
        reading = Reading(path, self.options, self.diagnostics, format="coco")
        if coco_files.is_results_list(data := _parse_if_json(path)):
            return coco_files.read_results(data, reading, truth.image_ids, truth.class_ids)
        if coco.matches_format(data):
            coco_files.read_dataset(data, reading, self.metric == "coco", set(truth.classes))
        else:
            reading.annotations = self._load_annotations(path)
        return comparison.index_predictions(reading.annotations, truth, path, self.diagnostics)

    def _load_annotations(self, path: Path) -> AnnotationSet:
        diagnostics = Diagnostics(self.options.skip_bad, used_options=self.diagnostics.used_options)
        inputs = read_inputs([path], self.images, self.options, diagnostics)
        diagnostics.raise_problems(with_hints=True)
        self.diagnostics.warnings += [f"{path}: {note}" for note in diagnostics.notes]
        return inputs.annotations


def _parse_if_json(path: Path) -> Any:
    with suppress(ValueError, RecursionError):  # read_inputs reports the error
        return parse_json(read_file(path)) if path.suffix.lower() == ".json" else None
