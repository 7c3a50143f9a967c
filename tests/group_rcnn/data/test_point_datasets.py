"""Generating points and splits from COCO files."""

import json

import numpy as np
import pytest
from paper_helpers import run_in_process
from paths import ROOT
from pycocotools import mask

from fewbox_common.synthetic.point_sets import convert_to_points, write_split

TRIANGLE = [[10, 10, 50, 10, 10, 50]]


def create_coco(annotations, images=1):
    return {
        "images": [
            {"id": i, "file_name": f"{i}.jpg", "width": 80, "height": 60} for i in range(images)
        ],
        "categories": [{"id": 7, "name": "cell"}],
        "annotations": [
            {
                "id": id,
                "image_id": 0,
                "category_id": 7,
                "bbox": [10, 10, 40, 40],
                "area": 9,
                **extra,
            }
            for id, extra in enumerate(annotations, 1)
        ],
    }


@pytest.mark.parametrize("kind", ["polygon", "rle", "none"])
def test_points_fill_the_mask_or_else_the_box(kind, tmp_path):
    rle = mask.merge(mask.frPyObjects(TRIANGLE, 60, 80))
    outline = {"polygon": TRIANGLE, "rle": {**rle, "counts": rle["counts"].decode()}, "none": []}
    source, output_path = tmp_path / "boxes.json", tmp_path / "points.json"
    objects = [
        {"segmentation": outline[kind], "bbox": [10, 10, 40, 40 + i / 99]} for i in range(99)
    ]
    source.write_text(json.dumps(create_coco([*objects, {"iscrowd": 1}])))
    run_in_process(ROOT / "datasets/make_points.py", source, "--out", output_path)
    annotations = json.loads(output_path.read_text())["annotations"]
    assert [entry["id"] for entry in annotations] == list(range(1, 100))
    assert {key for entry in annotations for key in entry} == {
        "id",
        "image_id",
        "category_id",
        "point",
    }
    points = np.array([entry["point"] for entry in annotations])
    assert points.min() >= 10 and 40 < points.max() <= 51
    assert (points.sum(1) <= 61).all() == (kind != "none")
    with pytest.raises(SystemExit):
        run_in_process(ROOT / "datasets/make_points.py", source, "--out", source)


def test_the_split_is_the_authors(tmp_path):
    coco = create_coco(
        [{"image_id": id} for id in range(1, 11)], images=11
    )  # image 0 has no object
    write_split(coco, convert_to_points(coco), 30, tmp_path / "s")
    boxes, points = (
        json.loads((tmp_path / f"s_{k}.json").read_text()) for k in ("boxes", "points")
    )
    # After np.random.seed(0), np.random.choice(10, 3, replace=False) is 2, 8, 4.
    assert [image["id"] for image in boxes["images"]] == [3, 5, 9]
    assert [entry["image_id"] for entry in points["annotations"]] == [1, 2, 4, 6, 7, 8, 10]
