"""The README's commands, from preparation to student, on miniature COCO and VOC trees."""

import json
import shutil
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from paper_helpers import (
    CONFIGS,
    PROJECT_DIRECTORY,
    RECIPE,
    TRAIN_NET,
    get_tiny_overrides,
    run_in_process,
    train_and_resume,
)
from paths import ROOT, TINY_LABELLER_CONFIG
from PIL import Image
from safetensors.torch import load_file

import fewbox.cli
from fewbox_common.engine.script import run_script
from fewbox_common.progress import PROGRESS
from group_rcnn.config import PROJECT
from group_rcnn.data.datasets import register_datasets
from group_rcnn.export import export_and_score

CLASS_IDS = {1: 3, 2: 18, 3: 44}  # with gaps, as in COCO


def read_json(path):
    return json.loads(path.read_text())


def write_coco_tree(task, root):
    data = read_json(task / "boxes.json")
    for category in data["categories"]:
        category["id"] = CLASS_IDS[category["id"]]
    for entry in data["annotations"]:
        x, y, width, height = entry["bbox"]
        triangle = [x, y, x + width, y, x, y + height]
        entry.update(category_id=CLASS_IDS[entry["category_id"]], segmentation=[triangle])
    (root / "annotations").mkdir(parents=True)
    for part in ("train2017", "val2017"):
        shutil.copytree(task / "images", root / part)
        (root / f"annotations/instances_{part}.json").write_text(json.dumps(data))


def write_voc_tree(task, root):
    data = read_json(task / "boxes.json")
    names = {category["id"]: category["name"] for category in data["categories"]}
    parts = [("VOC2007", "trainval"), ("VOC2007", "test"), ("VOC2012", "trainval")]
    for index, image in enumerate(data["images"]):
        year, part = parts[index % 3]
        for directory in ("JPEGImages", "Annotations", "ImageSets/Main"):
            (root / year / directory).mkdir(parents=True, exist_ok=True)
        Image.open(task / "images" / image["file_name"]).save(
            root / year / f"JPEGImages/{index}.jpg"
        )
        with (root / year / f"ImageSets/Main/{part}.txt").open("a") as listed:
            print(index, file=listed)
        xml = f"<size><width>{image['width']}</width><height>{image['height']}</height></size>"
        xml += f"<filename>{index}.jpg</filename><source><database>{year}</database></source>"
        for entry in data["annotations"]:
            if entry["image_id"] == image["id"]:
                x, y, width, height = entry["bbox"]
                sides = {"xmin": x + 1, "ymin": y + 1, "xmax": x + width, "ymax": y + height}
                box = "".join(f"<{side}>{value}</{side}>" for side, value in sides.items())
                name = names[entry["category_id"]]
                xml += f"<object><name>{name}</name><bndbox>{box}</bndbox></object>"
        (root / year / f"Annotations/{index}.xml").write_text(f"<annotation>{xml}</annotation>")


@pytest.fixture(scope="module")
def workspace(task, tmp_path_factory):
    """A working directory with prepared and registered data sets."""
    directory = tmp_path_factory.mktemp("paper")
    write_coco_tree(task, directory / "data/coco")
    write_voc_tree(task, directory / "data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DETECTRON2_DATASETS", str(directory / "data"))
        for catalog in (DatasetCatalog, MetadataCatalog):
            patch.setattr(catalog, "data", {})
        register_datasets()
        for script in ("prepare_coco.py", "prepare_voc.py"):
            run_in_process(ROOT / "datasets" / script)
        yield directory


def run_train_net(workspace, config, *flags, opts=()):
    run_in_process(
        TRAIN_NET,
        "--config-file",
        CONFIGS / config,
        *flags,
        *get_tiny_overrides(config),
        *opts,
        cwd=workspace,
    )


@pytest.fixture(scope="module")
def teacher(workspace):
    run_train_net(workspace, RECIPE)
    run_train_net(
        workspace, RECIPE, "--eval-only", opts=["DATASETS.TEST", "('coco_2017_train_10_points',)"]
    )
    return workspace / "output/group_rcnn"


def test_coco_is_split_at_every_percentage_and_points_hold_no_boxes(workspace):
    for percent, count in {5: 0, 10: 1, 20: 2, 30: 3, 40: 4, 50: 6}.items():
        assert len(DatasetCatalog.get(f"coco_2017_train_{percent}_boxes")) == count
        assert len(DatasetCatalog.get(f"coco_2017_train_{percent}_points")) == 12 - count
    files = list(workspace.glob("data/**/*_points.json"))
    keys = {key for file in files for entry in read_json(file)["annotations"] for key in entry}
    assert (len(files), keys) == (9, {"id", "image_id", "category_id", "point"})


def test_the_export_keeps_names_and_ids_and_is_scored(workspace, teacher):
    points = read_json(workspace / "data/coco/points/train2017_10_points.json")
    exported = read_json(teacher / "inference/coco_2017_train_10_points/boxes.json")
    assert (exported["images"], exported["categories"]) == (points["images"], points["categories"])
    for click, entry in zip(points["annotations"], exported["annotations"], strict=True):
        assert click.items() <= entry.items() and min(entry["bbox"][2:]) > 0
    scores = read_json(teacher / "inference/coco_2017_val_points/scores.json")
    assert scores["crowded"]["images"] + scores["non_crowded"]["images"] == 12
    assert scores["bbox"]["images"] == 12 and scores["proposals"]["AR"] > 0


@pytest.mark.parametrize(
    ("config", "name", "suffixes"),
    [
        ("students/fcos_R_50_FPN_1x.yaml", "fcos", {"cls"}),
        ("students/fcos_R_50_FPN_1x_boxes_only.yaml", "fcos_boxes_only", {"cls"}),
        ("students/faster_rcnn_R_50_FPN_strong.yaml", "faster_rcnn_strong", {"cls", "pseudo"}),
        ("variants/self_training_50e.yaml", "group_rcnn_self_training", {"cls", "pseudo"}),
    ],
)
def test_students_and_self_training_train_and_load(workspace, teacher, config, name, suffixes):
    run_train_net(workspace, config)
    directory = workspace / "output" / name
    (path,) = directory.glob("inference/*/scores.json")
    scores = read_json(path)
    path.unlink()
    run_train_net(workspace, config, "--eval-only")
    assert read_json(path) == scores and "AP" in scores["bbox"]
    losses = [
        name
        for name in read_json(directory / "metrics.json")
        if "_cls" in name and "stage" not in name
    ]
    assert {name.split("_")[-1] for name in losses if "loss" in name} == suffixes


def test_a_student_trains_on_the_pseudo_boxed_images_too(workspace, teacher):
    one_epoch = ["SOLVER.EPOCHS", "1", "SOLVER.MAX_ITER", "99", "DATASETS.TEST", "()"]
    in_bf16 = ["MODEL.PRECISION", "bf16", "OUTPUT_DIR", "epoch"]
    run_train_net(workspace, "students/fcos_R_50_FPN_1x.yaml", opts=[*one_epoch, *in_bf16])
    assert read_json(workspace / "epoch/metrics.json")["iteration"] + 1 == (1 + 11) / 2


def test_voc_runs_from_preparation_to_student(task, workspace):
    assert (
        read_json(workspace / "data/VOC0712/trainval_truth.json")["annotations"][0]["bbox"]
        == (read_json(task / "boxes.json")["annotations"][0]["bbox"])
    )
    run_train_net(workspace, "variants/voc_50e.yaml")
    run_train_net(workspace, "students/fcos_R_50_FPN_1x_voc.yaml")
    scores = read_json(workspace / "output/fcos_voc/inference/voc_2007_test_truth/scores.json")
    assert scores["voc"]["images"] == 4 and "AP11" in scores["voc"]


def test_a_file_of_points_alone_is_labelled_but_not_scored(task, workspace, teacher):
    data = ["DATASETS.TEST", f"('{task}/points.json',)", "DATASETS.IMAGES", task / "images"]
    paths = ["MODEL.WEIGHTS", teacher, "OUTPUT_DIR", "elsewhere"]
    run_train_net(workspace, RECIPE, "--eval-only", opts=[*data, *paths])
    assert [path.name for path in workspace.glob("elsewhere/inference/points/*")] == ["boxes.json"]


@pytest.mark.parametrize(
    ("config", "arguments", "message"),
    [
        (RECIPE, "OUTPUT_DIR output/group_rcnn", "Add --resume"),
        (RECIPE, "--eval-only OUTPUT_DIR nothing", "no saved model"),
        (RECIPE, "--eval-only DATASETS.TEST ('coco_2017_val_truth',)", "holds no clicks"),
        (RECIPE, "OUTPUT_DIR new DATASETS.TRAIN ('typo',)", "No data set"),
        (RECIPE, "OUTPUT_DIR new SOLVER.SELF_TRAINING_WEIGHT 1", "only clicks"),
        (
            CONFIGS / "students/fcos_R_50_FPN_1x.yaml",
            "OUTPUT_DIR new DATASETS.PSEUDO_BOXES x",
            "x is",
        ),
    ],
)
def test_user_errors_get_a_message(workspace, teacher, capsys, config, arguments, message):
    flags = [word for word in arguments.split() if word.startswith("--")]
    with pytest.raises(SystemExit) as stop:
        run_train_net(workspace, config, *flags, opts=arguments.split()[len(flags) :])
    assert stop.value.code == 2 and message in capsys.readouterr().err


def test_the_demo_draws_clicks_and_boxes(task, teacher, tmp_path):
    image, demo = task / "images/scene_001.png", [PROJECT_DIRECTORY / "demo.py", "--model", teacher]
    run_in_process(*demo, "--input", image, "--click", 40, 50, "leaf", "--output", tmp_path)
    drawn, plain = (
        np.array(Image.open(path)) for path in (tmp_path / "scene_001.boxes.png", image)
    )
    assert drawn.shape == plain.shape and (drawn[50, 40] != plain[50, 40]).any()
    run_in_process(
        *demo, "--input", task / "points.json", "--images", task / "images", "--output", tmp_path
    )
    assert len(list(tmp_path.glob("*.png"))) == 7


def test_fewbox_label_takes_the_recipe(task, tmp_path, monkeypatch):
    files = [task / "boxes.json", task / "points.json", "--images", task / "images"]
    arguments = ["label", *files, "--out", tmp_path / "run", "--config", RECIPE, "--opts"]
    arguments += get_tiny_overrides()
    monkeypatch.setattr(sys, "argv", ["fewbox", *map(str, arguments)])
    assert not fewbox.cli.main()
    exported, clicks = read_json(tmp_path / "run/boxes.json"), read_json(task / "points.json")
    assert len(exported["annotations"]) == len(clicks["annotations"])


def get_task_overrides(task):
    files = [
        "DATASETS.TRAIN",
        f"('{task}/boxes.json',)",
        "DATASETS.TEST",
        f"('{task}/points.json',)",
    ]
    return [*files, "DATASETS.IMAGES", task / "images"]


def test_eval_period_scores_the_test_set_during_training_and_leaves_the_model_as_it_is(
    task, tmp_path
):
    options = [*get_task_overrides(task), "DATASETS.TRUTH", f"('{task}/points_truth.json',)"]
    options += ["SOLVER.MAX_ITER", 5, "SOLVER.HELD_OUT_SHARE", 0]
    for period, evaluation_count in ((0, 1), (2, 3)):
        own = ["TEST.EVAL_PERIOD", period, "OUTPUT_DIR", tmp_path / str(period)]
        with PROGRESS.set(report := mock.Mock()):
            run_in_process(TRAIN_NET, "--config-file", TINY_LABELLER_CONFIG, *options, *own)
        assert report.mock_calls.count(mock.call("Labelling", 6, 6)) == evaluation_count
    lines = map(json.loads, (tmp_path / "2/metrics.json").read_text().splitlines())
    assert [line["iteration"] for line in lines if "points/bbox/AP" in line] == [3]  # the latest
    weights = [load_file(tmp_path / name / "model/model.safetensors") for name in "02"]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    plain, evaluated = (read_json(tmp_path / name / "model/model.json") for name in "02")
    assert evaluated["config"]["INPUT"] == plain["config"]["INPUT"]


def test_two_processes_train_resume_and_export_as_one_does(task, tmp_path, monkeypatch):
    options = [*get_tiny_overrides(), *get_task_overrides(task), "SOLVER.MAX_ITER", 4]
    options += ["SOLVER.CHECKPOINT_PERIOD", 2, "OUTPUT_DIR"]
    flags = ["--config-file", RECIPE, "--num-gpus", 2, "--dist-url", "auto"]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(
        sys, "argv", list(map(str, [TRAIN_NET, *flags, *options, tmp_path / "resumed"]))
    )
    run_script(PROJECT, train_and_resume, export_and_score)
    weights = [
        load_file(tmp_path / name / "model/model.safetensors") for name in ("resumed", "unbroken")
    ]
    torch.testing.assert_close(*weights, atol=0, rtol=0)

    saved = ["MODEL.WEIGHTS", tmp_path / "resumed"]
    run_in_process(
        TRAIN_NET, "--config-file", RECIPE, "--eval-only", *options, tmp_path / "alone", *saved
    )
    two, one = (
        read_json(tmp_path / name / "inference/points/boxes.json") for name in ("resumed", "alone")
    )
    assert two == one
