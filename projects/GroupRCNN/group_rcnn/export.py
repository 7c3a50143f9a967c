"""Labelling a registered data set, and writing and scoring its pseudo-boxes."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog
from detectron2.utils import comm

from fewbox_common.annotations import AnnotationSet, Image, Object
from fewbox_common.data.catalog import load_datasets
from fewbox_common.data.samples import NO_OBJECTS, Sample
from fewbox_common.engine.processes import map_in_processes
from fewbox_common.engine.saved_model import ModelBundle
from fewbox_common.errors import UserError
from fewbox_common.formats.coco import write_coco
from fewbox_common.geometry import compute_iou
from fewbox_common.progress import track_progress
from group_rcnn.click_distribution import create_adapted_predictor
from group_rcnn.evaluation import Scores, compute_ap_by_crowding, compute_recall_by_size
from group_rcnn.predictor import ViewResult

logger = logging.getLogger(__name__)


def select_clicked_samples(
    name: str, samples: Sequence[Sample], classes: Sequence[str], bundle: ModelBundle
) -> list[Sample]:
    """Return the samples that have clicks, with `classes` renumbered as the model has them."""
    indices = {label: index for index, label in enumerate(bundle.classes)}
    clicked = [sample for sample in samples if sample.objects.has_point.any()]
    if not clicked:
        raise UserError(f"{name} holds no clicks. datasets/make_points.py makes them from boxes.")
    labels = {classes[index] for s in clicked for index in s.objects.classes[s.objects.has_point]}
    if unknown := sorted(labels - indices.keys()):
        known = ", ".join(indices)
        raise UserError(f"{name}: the model lacks the class {unknown[0]!r}. It has: {known}.")
    new_indices = [indices.get(label, -1) for label in classes]
    return [sample.remap_classes(new_indices) for sample in clicked]


def export_and_score(cfg: CfgNode, bundle: ModelBundle, name: str, path: Path) -> Scores:
    """Write the pseudo-boxes of a data set to `path`. Only the main process gets the scores."""
    (samples, class_ids), metadata = load_datasets([name]), MetadataCatalog.get(name)
    samples = select_clicked_samples(name, samples, list(class_ids), bundle)
    boxed, true_classes = load_datasets(cfg.DATASETS.TRUTH or metadata.get("truth", ()))
    by_file = {os.path.realpath(str(s.source)): s.objects for s in boxed if s.objects.has_box.any()}
    truths = [by_file.get(os.path.realpath(str(s.source)), NO_OBJECTS) for s in samples]
    # A copy, or TEST.EVAL_PERIOD would save this data set's click distribution with the model.
    predictor = create_adapted_predictor(replace(bundle), samples)

    def label_images(indices: Sequence[int]) -> Iterator[tuple[list[Object], np.ndarray]]:
        """Yield each image's objects, and each true box's best IoU with any proposal."""
        best_ious = [np.zeros(len(truths[index])) for index in indices]

        def observe(result: ViewResult) -> None:
            row = result.sample.index
            ious = compute_iou(truths[indices[row]].boxes[:, None], result.proposals)
            best_ious[row] = np.maximum(best_ious[row], ious.max(1))

        for row, objects in enumerate(predictor.predict([samples[i] for i in indices], observe)):
            yield list(objects.values()), best_ious[row]

    results = map_in_processes(label_images, range(len(samples)))
    objects, best_ious = zip(*track_progress("Labelling", results, len(samples)), strict=True)
    if not comm.is_main_process():
        return {}
    images = []
    for sample, own in zip(samples, objects, strict=True):
        file_name = Path(os.path.relpath(str(sample.source), metadata.get("image_root", ".")))
        size = sample.width, sample.height
        images.append(Image(file_name.as_posix(), *size, own, id=sample.image_id))
    write_coco(AnnotationSet(images, class_ids), path)
    scored = [index for index, truth in enumerate(truths) if len(truth)]
    logger.info(f"Wrote {path}. {len(scored)} of its {len(samples)} images have ground truth.")
    if not scored:
        return {}
    truths = [truths[index] for index in scored]
    scores = compute_ap_by_crowding(truths, list(true_classes), [objects[i] for i in scored])
    return scores | {"proposals": compute_recall_by_size(truths, [best_ious[i] for i in scored])}
