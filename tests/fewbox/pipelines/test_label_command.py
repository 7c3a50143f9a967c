import errno
import json
import math
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from pycocotools.coco import COCO

from fewbox.pipelines import label_task
from fewbox_common.annotations import AnnotationSet, Image, Object
from fewbox_common.engine.features import ImageCollator
from fewbox_common.ingest.inputs import Inputs
from group_rcnn import training
from group_rcnn.predictor import ClickPredictor


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def write_modified(task, tmp_path, name, change):
    content = read_json(task / name)
    change(content)
    (tmp_path / name).write_text(json.dumps(content))
    return tmp_path / name


def test_outputs(label_run, task):
    clicks = {entry["id"]: entry for entry in read_json(task / "points.json")["annotations"]}
    predicted = COCO(label_run / "boxes.json").anns
    assert predicted.keys() == clicks.keys()
    for index, entry in predicted.items():
        assert all(entry[key] == clicks[index][key] for key in ("point", "image_id", "category_id"))
        assert 0 < entry["score"] < 1 and entry["area"] > 0
    annotated = len(read_json(task / "boxes.json")["annotations"])
    assert len(COCO(label_run / "dataset.json").anns) == annotated + len(clicks)
    summary = read_json(label_run / "summary.json")
    assert (summary["given_boxes"], summary["made_boxes"]) == (annotated, len(clicks))
    assert 0 < summary["estimate"]["mean_IoU"] < 100
    assert "total_loss" in (label_run / "log.txt").read_text()
    assert not (label_run / "feature_cache").exists() and not (label_run / "checkpoints").exists()
    page = (label_run / "report.html").read_text(encoding="utf-8")
    assert "data:image/jpeg" in page and page.count("<rect") >= len(clicks) and "://" not in page


def test_a_moved_run_labels_the_same(label_run, run_label, tmp_path, capsys):
    moved = shutil.copytree(label_run, tmp_path / "moved")
    machine = ["--opts", "MODEL.DEVICE", "cpu", "MODEL.PRECISION", "fp32"]
    assert run_label(tmp_path / "again", "--model", moved, *machine, files=["points.json"]) == 0
    assert read_json(tmp_path / "again" / "boxes.json") == read_json(label_run / "boxes.json")
    estimates = [
        read_json(run / "summary.json")["estimate"] for run in (tmp_path / "again", label_run)
    ]
    assert estimates[0] == estimates[1]
    assert (tmp_path / "again" / "model" / "model.safetensors").exists()
    assert len(capsys.readouterr().out.splitlines()) < 9


def test_stopped_labelling_resumes(label_run, run_label, tmp_path, monkeypatch):
    def stopping(self, images, predict=ClickPredictor.predict):
        yield from predict(self, images[:2])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ClickPredictor, "predict", stopping)
        assert run_label(tmp_path) == 130
    with (tmp_path / "labelled.jsonl").open("a") as journal:
        journal.write("[[0, [1.5, 2")  # as a kill or a full disk leaves it
    assert run_label(tmp_path, "--seed", "1") == 2
    monkeypatch.setattr(training, "train_labeller", None)
    assert run_label(tmp_path) == 0
    assert read_json(tmp_path / "summary.json")["labelling"]["images"] == 4
    assert read_json(tmp_path / "boxes.json") == read_json(label_run / "boxes.json")


def test_a_used_run_needs_overwrite_which_keeps_other_files(label_run, run_label, tmp_path, capsys):
    run = shutil.copytree(label_run, tmp_path / "run")
    (run / "notes.txt").write_text("mine")
    assert run_label(run) == 2
    assert "--overwrite" in capsys.readouterr().err
    with FileLock(run / ".lock"):
        assert run_label(run, "--overwrite") == 2
    assert run_label(run, "--overwrite", files=["boxes.json", run / "boxes.json"]) == 2
    assert run_label(run, "--overwrite", "--model", run) == 2
    assert read_json(run / "boxes.json") == read_json(label_run / "boxes.json")
    assert run_label(run, "--overwrite", "--seed", "1") == 0
    assert read_json(run / "boxes.json") != read_json(label_run / "boxes.json")
    assert (run / "notes.txt").read_text() == "mine"


def test_a_directory_that_is_no_run_loses_nothing(run_label, tmp_path):
    (tmp_path / "dataset.json").write_text("mine")
    assert run_label(tmp_path, "--overwrite") == 2
    assert (tmp_path / "dataset.json").read_text() == "mine"


def test_classes_join_by_name_and_stay_text(run_label, task, tmp_path):
    def rename(content, shift=0):
        for category in content["categories"]:
            category["name"] = category["name"].replace("leaf", "<script>")
            category["id"] = (category["id"] + shift) % 3
        for entry in content["annotations"]:
            entry["category_id"] = (entry["category_id"] + shift) % 3

    points = write_modified(task, tmp_path, "points.json", lambda content: rename(content, shift=1))
    assert (
        run_label(
            tmp_path / "run", files=[write_modified(task, tmp_path, "boxes.json", rename), points]
        )
        == 0
    )

    def names(path):
        coco = COCO(path)
        return {
            index: coco.cats[entry["category_id"]]["name"] for index, entry in coco.anns.items()
        }

    assert names(tmp_path / "run" / "boxes.json") == names(points)
    page = (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page and "<script>" not in page


@pytest.mark.parametrize(
    ("change", "fragments"),
    [
        (lambda file: file["images"][0].update(file_name="gone.png"), ["gone.png"]),
        (lambda file: file["annotations"][0].update(point=[500, 5]), ["points.json", "outside"]),
        (lambda file: file["categories"][1].update(name="leafs"), ["'leafs'", "Is it 'leaf'?"]),
    ],
)
@pytest.mark.parametrize("with_model", [False, True])
def test_errors_are_reported_before_any_work(
    label_run, run_label, task, tmp_path, capsys, change, fragments, with_model
):
    points = write_modified(task, tmp_path, "points.json", change)
    options, files = (
        (["--model", label_run], [points]) if with_model else ([], ["boxes.json", points])
    )
    assert run_label(tmp_path / "run", *options, files=files) == 2
    message = capsys.readouterr().err
    assert all(word in message for word in fragments), message
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "fragments"),
    [
        (["--opts", "NO.SUCH", "1"], "not a config key"),
        (["--opts", "SEED"], "pairs"),
        (["--opts", "SEED", "many"], "SEED takes"),
        (["--opts", "INPUT.MAPPER", "Missing"], "not a registered mapper"),
        (["--device", "cuda:99"], "no device"),
        (["--model", "nowhere"], "no saved model"),
    ],
)
def test_bad_options_get_a_message(run_label, tmp_path, capsys, options, fragments):
    assert run_label(tmp_path / "run", *options) == 2
    assert fragments in capsys.readouterr().err


def test_predicted_boxes_are_no_examples(label_run, run_label, tmp_path, capsys):
    for files in (["points.json"], [label_run / "boxes.json"]):
        assert run_label(tmp_path / "run", files=files) == 2
        assert "no boxes to train on" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["finishing.pt", "boxes.csv"])
def test_a_full_disk_loses_nothing(label_run, run_label, tmp_path, capsys, monkeypatch, name):
    replace = Path.replace

    def full_at_name(scratch, target):
        if target.name == name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(scratch, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", full_at_name)
        assert run_label(tmp_path, "--format", "csv") == 2
    assert "disk is full" in capsys.readouterr().err
    assert not [*tmp_path.rglob(name), *tmp_path.rglob("*.part"), *tmp_path.glob("export")]
    assert run_label(tmp_path, "--format", "csv", "--opts", "CACHE.MAX_GB", "0") == 0
    assert read_json(tmp_path / "boxes.json") == read_json(label_run / "boxes.json")


def test_a_resumed_run_keeps_its_validation_split(run_label, tmp_path, monkeypatch):
    splits = []

    def stop(bundle, cache, images, deadline):
        splits.append([image.source for image in images])
        raise KeyboardInterrupt

    monkeypatch.setattr(training, "calibrate_model", stop)
    for ready in (8, 24):  # the second time, the cache would let it get further
        monkeypatch.setattr(ImageCollator, "precompute_features", lambda *_, count=ready: count)
        assert run_label(tmp_path, "--minutes", "60") == 130
    assert splits[0] == splits[1]


def test_a_short_time_limit_prepares_a_sample_with_every_class(tmp_path):
    labels = ["common"] * 20_000 + ["rare"] * 3
    images = [Image("a", objects=[Object(label, (0, 0, 1, 1))]) for label in labels]
    inputs = Inputs(AnnotationSet(images, {"common": 1, "rare": 2}), [])
    task = label_task.LabelTask(inputs, [], tmp_path, None, tmp_path)
    sample = [item.label for _, item in task.select_training_images(seconds=1).iter_objects()]
    assert (sample.count("common"), sample.count("rare")) == (2500, 3)
    assert task.select_training_images(math.inf).images == images
