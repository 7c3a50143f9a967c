"""Every run of one model numbers the classes as its training data did."""

import json

import pytest
import yaml
from paths import VERSION_1_FIXTURES

import fewbox

CLASS_IDS = {"leaf": 3, "unused": 8, "stone": 17, "berry": 90}


def read_class_ids(path):
    return [(row["name"], row["id"]) for row in json.loads(path.read_bytes())["categories"]]


def read_yolo_names(run):
    return list(yaml.safe_load((run / "export/yolo/data.yaml").read_bytes())["names"].values())


@pytest.fixture(scope="module")
def boxes(task, tmp_path_factory):
    content = json.loads((task / "boxes.json").read_bytes())
    new_ids = {row["id"]: CLASS_IDS[row["name"]] for row in content["categories"]}
    content["categories"] = [{"name": name, "id": id} for name, id in CLASS_IDS.items()]
    for row in content["annotations"]:
        row["category_id"] = new_ids[row["category_id"]]
    path = tmp_path_factory.mktemp("ids") / "boxes.json"
    path.write_text(json.dumps(content))
    return path


def test_runs_with_a_labeller_use_its_ids(
    boxes, task, tiny_config, detector_config, write_file, tmp_path
):
    clicks = write_file("clicks.csv", "image,x,y,class\nscene_013.png,50,50,stone")
    first, images = tmp_path / "first", task / "images"
    fewbox.label([boxes, clicks], images, first, config=tiny_config, format="yolo")
    for name, file in (("table", clicks), ("coco", task / "points.json")):
        summary = fewbox.label(file, images, tmp_path / name, model=first, format="yolo")
        assert any("class ids differ" in note for note in summary["notes"]) == (name == "coco")
    detector = tmp_path / "detector"
    fewbox.train(clicks, images, detector, labeller=first, config=detector_config, format="yolo")
    for run in (first, tmp_path / "table", tmp_path / "coco", detector):
        assert read_class_ids(run / "boxes.json") == list(CLASS_IDS.items())
        assert read_yolo_names(run) == list(CLASS_IDS)


def test_detect_uses_the_models_ids_or_those_of_its_file(boxes, task, detector_config, tmp_path):
    model, images, options = tmp_path / "model", task / "images", {"format": "yolo"}
    fewbox.train(boxes, images, model, config=detector_config, **options)
    fewbox.detect(model, images, tmp_path / "all", min_score=0, **options)
    for run in (model, tmp_path / "all"):
        assert read_class_ids(run / "dataset.json") == list(CLASS_IDS.items())
        assert read_yolo_names(run) == list(CLASS_IDS)
    fewbox.detect(model, images, tmp_path / "some", file=task / "points.json")
    expected = [("leaf", 2), ("unused", 8), ("stone", 3), ("berry", 1)]
    assert read_class_ids(tmp_path / "some/boxes.json") == expected


def test_a_version_1_model_takes_the_ids_of_its_input(boxes, task, write_file, tmp_path):
    clicks = write_file("clicks.csv", "image,x,y,class\nscene_013.png,50,50,stone")
    model = VERSION_1_FIXTURES / "labeller"
    fewbox.label([boxes, clicks], task / "images", tmp_path / "run", model=model)
    assert dict(read_class_ids(tmp_path / "run/boxes.json")) == CLASS_IDS
