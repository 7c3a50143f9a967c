from uuid import uuid4

import numpy as np
import pytest
from detector_helpers import BOX, TINY_PAPER_CONFIG, create_bundle
from detectron2.data import DatasetCatalog, MetadataCatalog

from csrfcn.config import PROJECT
from csrfcn.evaluation import evaluate_dataset, score_detections
from csrfcn.predictor import DetectionResult
from fewbox_common.data.samples import Objects, Sample
from fewbox_common.engine.saved_model import ModelBundle
from fewbox_common.formats.coco import read_coco
from fewbox_common.metrics.tables import BoxTable

MODEL_CLASSES = ["poodle", "dog", "cat", "pug"]
LEFT, TRUE_POSITIVE, DISTANT = [0, 0, 100, 100], [200, 0, 300, 100], [500, 500, 600, 600]


def compute_scores(classes, truth, detections, proposals=(), blacklist_file=None):
    """`truth` and `detections` list each image's (class, box) pairs. Earlier ones score higher."""
    cfg, results = PROJECT.create_default_config(), []
    cfg.MODEL.HIERARCHY.PAIRS, cfg.MODEL.TAG_ONLY_CLASSES = [[1, 0], [1, 3]], [2]
    for index, (expected, predicted) in enumerate(zip(truth, detections, strict=True), 1):
        entries = [{"category_id": classes.index(label), "bbox": box} for label, box in expected]
        sample = Sample("", 1000, 1000, Objects.from_dicts(entries), image_id=10 * index)
        table = BoxTable.from_rows(
            (0, MODEL_CLASSES.index(label), *box, 1 / (10 * index + rank))
            for rank, (label, box) in enumerate(predicted)
        )
        results.append(DetectionResult(sample, table, np.reshape(proposals, (-1, 4))))
    bundle = ModelBundle(cfg, None, None, MODEL_CLASSES, {})
    return score_detections(bundle, results, classes, blacklist_file)


def test_boxed_and_tag_only_classes_are_scored_separately():
    scores = compute_scores(
        ["cat", "dog", "cow"],
        truth=[[("dog", LEFT), ("cow", DISTANT)], [("cat", TRUE_POSITIVE)]],
        detections=[[("poodle", LEFT), ("dog", LEFT), ("cat", LEFT)], [("cat", TRUE_POSITIVE)]],
        proposals=[LEFT] * 2 + [[700, 0, 800, 100]] * 13 + [TRUE_POSITIVE] * 5,
    )
    assert scores["per_class"] == {"cat": 50, "dog": 100, "cow": 0}
    assert scores["mAP"] == {"all": 50, "boxed": 50, "tag-only": 50}
    keys = ("precision@10", "precision@20", "recall@10", "recall@20")
    assert [scores["proposals-boxed"][key] for key in keys] == [20, 10, 50, 50]
    assert [scores["proposals-tag-only"][key] for key in keys] == [0, 25, 0, 100]
    expected = [10, 17.5, 100 / 3, 200 / 3]
    assert [scores["proposals-all"][key] for key in keys] == pytest.approx(expected)


def test_a_box_counts_for_its_ancestors_and_is_ignored_for_its_descendants():
    scores = compute_scores(
        ["dog", "poodle"],
        truth=[[("dog", LEFT), ("poodle", TRUE_POSITIVE)]],
        detections=[
            [("poodle", LEFT), ("poodle", TRUE_POSITIVE), ("dog", TRUE_POSITIVE), ("dog", LEFT)]
        ],
    )
    assert scores["per_class"] == {"dog": 100, "poodle": 100}


def test_blacklisted_pairs_are_excluded(write_file):
    scores = compute_scores(
        ["cat"],
        truth=[[("cat", TRUE_POSITIVE)], [("cat", LEFT)]],
        detections=[[("cat", DISTANT)], [("cat", LEFT)]],
        blacklist_file=str(write_file("blacklist.txt", "10 cat\n")),
    )
    assert scores["per_class"] == {"cat": 100}


def test_only_the_classes_of_the_data_set_are_detected(tmp_path, write_image):
    name, bundle = uuid4().hex, create_bundle(TINY_PAPER_CONFIG)
    record = {"file_name": str(write_image("a.png")), "width": 200, "height": 100, "image_id": 1}
    record["annotations"] = [{"category_id": 0, "bbox": BOX}]
    DatasetCatalog.register(name, lambda: [record])
    MetadataCatalog.get(name).thing_classes = ["cow", "cat"]
    scores = evaluate_dataset(bundle.cfg, bundle, name, tmp_path / "boxes.json")
    assert scores["per_class"] == {"cow": 0}
    assert {item.label for _, item in read_coco(tmp_path / "boxes.json").iter_objects()} == {"cat"}
