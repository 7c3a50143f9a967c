"""Scoring a detector on a data set whose classes are some of its own, leaves or ancestors."""

import logging
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog
from detectron2.utils import comm

from csrfcn.predictor import DetectionPredictor, DetectionResult
from fewbox_common.annotations import AnnotationSet, Image
from fewbox_common.data.cache import DiskCache
from fewbox_common.data.catalog import load_datasets
from fewbox_common.data.samples import tabulate_ground_truth
from fewbox_common.engine.processes import map_in_processes
from fewbox_common.engine.saved_model import ModelBundle
from fewbox_common.formats.coco import write_coco
from fewbox_common.metrics.average_precision import score_classes
from fewbox_common.metrics.ilsvrc_files import read_blacklist
from fewbox_common.metrics.proposals import compute_proposal_metrics
from fewbox_common.metrics.tables import BoxTable
from fewbox_common.progress import track_progress

type Scores = dict[str, dict[str, float]]

logger = logging.getLogger(__name__)


def evaluate_dataset(cfg: CfgNode, bundle: ModelBundle, name: str, path: Path) -> Scores:
    """Detect in a registered data set, and write the boxes to `path`.

    Only the data set's classes are detected, so that others take no room among an image's
    detections. Only the main process gets the scores.
    """
    samples, class_ids = load_datasets([name])
    if unknown := sorted(class_ids.keys() - {*bundle.classes}):
        logger.warning(f"The model lacks {len(unknown)} classes, which score 0: {unknown[:10]}")
    shared = [index for index, label in enumerate(bundle.classes) if label in class_ids]
    cache = DiskCache(cfg) if cfg.CACHE.DIR else None
    predict = DetectionPredictor(bundle, cache, class_indices=shared).predict
    results = list(track_progress("Detecting", map_in_processes(predict, samples), len(samples)))
    if not comm.is_main_process():
        return {}
    images = []
    for sample, result in zip(samples, results, strict=True):
        file_name, objects = Path(str(sample.source)).name, result.create_objects(bundle.classes)
        images.append(Image(file_name, sample.width, sample.height, objects, id=sample.image_id))
    write_coco(AnnotationSet(images, class_ids), path)
    blacklist_file = MetadataCatalog.get(name).get("blacklist_file")
    return score_detections(bundle, results, list(class_ids), blacklist_file)


def score_detections(
    bundle: ModelBundle,
    results: Sequence[DetectionResult],
    classes: Sequence[str],
    blacklist_file: str | None = None,
) -> Scores:
    """Return the ILSVRC metric and the proposals' quality, with boxed and tag-only classes apart.

    The results' samples hold the ground truth, of `classes`, which are matched by name. Where a
    class and its ancestor are both scored, the class's true boxes count for the ancestor, and a
    finer name for one of the ancestor's own true boxes is neither right nor wrong.
    """
    indices, model = {name: index for index, name in enumerate(classes)}, bundle.cfg.MODEL
    to_dataset = np.array([indices.get(name, -1) for name in bundle.classes])
    detections = BoxTable.join([result.detections for result in results])
    detections.images = np.repeat(range(len(results)), [len(r.detections) for r in results])
    detections.classes = to_dataset[detections.classes]
    rows: dict[Any, int] = {result.sample.image_id: row for row, result in enumerate(results)}
    blacklist = read_blacklist(Path(blacklist_file), rows, indices) if blacklist_file else []
    truth = tabulate_ground_truth([result.sample.objects for result in results]).exclude_pairs(
        blacklist
    )
    pairs = to_dataset[np.array(model.HIERARCHY.PAIRS, int).reshape(-1, 2)]
    related = add_related_classes(truth, pairs[(pairs >= 0).all(1)].tolist())
    detections = detections[detections.classes >= 0].exclude_pairs(blacklist)
    by_class = score_classes(related, detections, "ilsvrc")
    ap = {label: 100 * score.ap.item() for label, score in by_class.items()}
    proposals = {i: r.proposals for i, r in enumerate(results) if r.proposals is not None}
    groups = {"all": {*indices.values()}}
    if tag_only := {*to_dataset[model.TAG_ONLY_CLASSES].tolist()} - {-1}:
        groups |= {"boxed": groups["all"] - tag_only, "tag-only": tag_only}
    scores: Scores = {"mAP": {}}
    for group, labels in groups.items():
        if scored := labels & ap.keys():
            scores["mAP"][group] = fmean(ap[label] for label in scored)
        if scored and proposals:
            group_truth = truth[np.isin(truth.classes, list(labels))]
            scores[f"proposals-{group}"] = compute_proposal_metrics(group_truth, proposals)
    return scores | {"per_class": {classes[label]: value for label, value in ap.items()}}


def add_related_classes(truth: BoxTable, pairs: Sequence[Sequence[int]]) -> BoxTable:
    """Each box also counts for its ancestors, and is ignored for its descendants."""
    tables = [truth]
    for ancestor, descendant in pairs:
        finer, coarser = truth[truth.classes == descendant], truth[truth.classes == ancestor]
        finer.classes[:], coarser.classes[:], coarser.values[:] = ancestor, descendant, 1
        tables += [finer, coarser]
    return BoxTable.join(tables)
