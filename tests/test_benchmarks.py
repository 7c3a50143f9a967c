"""The scoring that the benchmarks share."""

import json
import runpy

import pytest
from paths import ROOT


def test_ap_counts_the_iou_thresholds_that_each_class_passes(tmp_path):
    compute_ap = runpy.run_path(str(ROOT / "benchmarks/harness.py"))["compute_ap"]
    box = {"image_id": 1, "bbox": [0, 0, 100, 100], "area": 10_000, "iscrowd": 0}
    truth = {
        "images": [{"id": 1}],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": [box | {"id": index, "category_id": index} for index in (1, 2)],
    }
    cat, dog = (item | {"score": 0.9} for item in truth["annotations"])
    predictions = [cat, dog | {"bbox": [0, 0, 100, 72]}]  # IoU 0.72 passes 5 of the 10 thresholds
    paths = tmp_path / "truth.json", tmp_path / "boxes.json"
    for path, content in zip(paths, (truth, {"annotations": predictions}), strict=True):
        path.write_text(json.dumps(content))
    assert compute_ap(*paths) == pytest.approx({"AP": 75, "AP50": 100})
    assert compute_ap(*paths, ["dog"]) == pytest.approx({"AP": 50, "AP50": 100})
