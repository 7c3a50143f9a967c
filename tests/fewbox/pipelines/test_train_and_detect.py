import json
import runpy
import shutil
import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from paths import TINY_DETECTOR_CONFIG

from csrfcn.predictor import DetectionPredictor
from fewbox import Detector
from fewbox.cli import main
from fewbox_common.annotations import Image
from fewbox_common.engine.hooks import CheckpointHook
from fewbox_common.formats.coco import read_coco, write_coco
from fewbox_common.synthetic.scenes import draw_scenes
from group_rcnn import training
from group_rcnn.predictor import ClickPredictor

TINY = TINY_DETECTOR_CONFIG


def fewbox(*arguments):
    return main(list(map(str, arguments)))


def train(directory, out, *options, files=("boxes.json",)):
    paths = [directory / name for name in files]
    return fewbox(
        "train", *paths, "--images", directory / "images", "--out", out, "--config", TINY, *options
    )


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def score(truth, boxes, capsys):
    capsys.readouterr()
    assert fewbox("eval", "--truth", truth, "--boxes", boxes, "--json") == 0
    return json.loads(capsys.readouterr().out)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """40 boxed images, 10 tagged ones and a listed one, and 9 more to test on."""
    directory = tmp_path_factory.mktemp("scenes")
    drawn = draw_scenes(directory / "images", 60, (96, 96), (8, 12), np.random.default_rng(0))
    images = drawn.images
    listed = replace(images[50], objects=[])
    write_coco(replace(drawn, images=[*images[:40], listed]), directory / "boxes.json")
    write_coco(replace(drawn, images=images[40:50]), directory / "tagged_truth.json")
    write_coco(replace(drawn, images=images[51:]), directory / "truth.json")
    rows = {f"{image.file_name},{item.label}" for image in images[40:50] for item in image.objects}
    (directory / "tags.csv").write_text("\n".join(["image,label", *sorted(rows)]))
    return directory


@pytest.fixture(scope="module")
def trained(scenes):
    steps = ["SOLVER.MIN_ITER", 240, "SOLVER.MAX_ITER", 240, "SOLVER.CHECKPOINT_PERIOD", 240]
    assert train(scenes, scenes / "run", "--opts", *steps, files=("boxes.json", "tags.csv")) == 0
    return scenes / "run"


def test_train_measures_itself_and_boxes_the_tags(scenes, trained, capsys):
    summary = read_json(trained / "summary.json")
    assert summary["estimate"]["images"] == 8 and summary["estimate"]["AP50"] > 50
    assert summary["empty_images"] == {"background": 0, "unused": 1}
    tagged = summary["tagged_images"]
    assert tagged["resolved"] >= 5 and tagged["resolved"] + tagged["unresolved"] == 10
    dataset = read_coco(trained / "dataset.json").images
    assert len(dataset) == 40 + tagged["resolved"]
    assert all({*image.tags} <= {item.label for item in image.objects} for image in dataset)
    assert score(scenes / "tagged_truth.json", trained / "boxes.json", capsys)["AP50"] > 40
    assert "validation images" in (trained / "report.html").read_text()
    assert not (trained / "feature_cache").exists()


def test_detect_finds_the_objects_of_listed_images(scenes, trained, tmp_path, capsys):
    arguments = ["--model", trained, "--images", scenes / "images", "--format", "yolo"]
    assert fewbox("detect", scenes / "truth.json", *arguments, "--out", tmp_path) == 0
    assert score(scenes / "truth.json", tmp_path / "boxes.json", capsys)["AP50"] > 50
    threshold = read_json(trained / "summary.json")["confident_score"]
    every, kept = (read_json(tmp_path / name) for name in ("boxes.json", "dataset.json"))
    assert [image["id"] for image in every["images"]] == list(range(52, 61))
    confident = [box["bbox"] for box in every["annotations"] if box["score"] >= threshold]
    assert [box["bbox"] for box in kept["annotations"]] == confident
    assert (tmp_path / "export/yolo/data.yaml").exists()
    assert f"{len(confident)} objects in 9 images" in (tmp_path / "report.html").read_text()


def test_a_large_image_is_tiled_and_has_no_cap(scenes, trained, tmp_path, capsys, monkeypatch):
    truth, mosaic = read_coco(scenes / "boxes.json"), PIL.Image.new("RGB", (576, 576))
    objects = []
    for index, image in enumerate(truth.images[:36]):
        corner = (96 * (index % 6), 96 * (index // 6))
        mosaic.paste(PIL.Image.open(scenes / "images" / image.file_name), corner)
        objects += [replace(o, box=tuple(np.add(o.box, corner * 2))) for o in image.objects]
    mosaic.save(tmp_path / "big.png")
    write_coco(replace(truth, images=[Image("big.png", 576, 576, objects)]), tmp_path / "big.json")
    scale = ["--opts", "INPUT.VIEWS.TILE_SCALE", 160 / 96]  # the tiny backbone knows only one
    assert (
        fewbox("detect", "--model", trained, "--images", tmp_path, "--out", tmp_path / "o", *scale)
        == 0
    )
    assert read_json(tmp_path / "o/summary.json")["all_boxes"] > len(objects) > 100
    assert score(tmp_path / "big.json", tmp_path / "o/boxes.json", capsys)["AP50"] > 40
    demo = [TINY.parents[2] / "projects/CSRFCN/demo.py", "--model", trained]
    demo += ["--input", tmp_path / "big.png", "--output", tmp_path]
    monkeypatch.setattr(sys, "argv", list(map(str, demo)))
    with suppress(SystemExit):
        runpy.run_path(sys.argv[0], run_name="__main__")
    assert PIL.Image.open(tmp_path / "big.boxes.png").size == (576, 576)


def test_a_large_image_is_tiled_only_if_it_shows_more_objects(scenes, trained):
    """The same scene in more pixels must not have its objects cut into pieces."""
    image_file = PIL.Image.open(scenes / "images/scene_001.png")
    scale = {"INPUT.VIEWS.TILE_SCALE": 160 / 96, "INPUT.VIEWS.TILE_ABOVE_OBJECTS": 21}
    detector = Detector(trained, opts=scale)
    usual = detector.detect(image_file)
    enlarged = detector.detect(image_file.resize((576, 576), PIL.Image.Resampling.BICUBIC))
    wide = detector.detect(np.tile(image_file, (6, 6, 1)))
    assert len(usual) >= 3 and abs(len(enlarged) - len(usual)) <= 1
    assert np.abs(enlarged.xyxy / 6 - usual.xyxy[0]).max(1).min() < 3
    assert len(wide) > 15 * len(usual)


def test_detect_resumes_and_names_bad_images(scenes, trained, tmp_path, monkeypatch, capsys):
    images = tmp_path / "images"
    (images / "deep").mkdir(parents=True)
    for name in ("a.png", "b.png", "deep/a.png"):
        shutil.copy(scenes / "images/scene_060.png", images / name)
    (images / "broken.jpg").write_text("no image")
    arguments = ["detect", "--model", trained, "--images", images, "--out", tmp_path / "out"]
    assert fewbox(*arguments) == 2 and "broken.jpg" in capsys.readouterr().err
    batch_sizes = []

    def stopping(self, samples, predict=DetectionPredictor.predict):
        batch_sizes.append(len(samples))
        yield from predict(self, samples[:2])
        if len(samples) > 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(DetectionPredictor, "predict", stopping)
    assert [fewbox(*arguments, "--skip-bad") for _ in range(3)] == [130, 0, 2]
    first, *others = read_coco(tmp_path / "out/boxes.json").images
    assert batch_sizes == [3, 1] and first.objects
    assert [[o.box for o in image.objects] for image in others] == [
        [o.box for o in first.objects]
    ] * 2
    assert read_json(tmp_path / "out/summary.json")["skipped_files"] == ["broken.jpg"]
    (tmp_path / "list.txt").write_text("image\nb.png\n\ndeep/a.png\n")
    assert fewbox(*arguments, tmp_path / "list.txt", "--overwrite") == 0
    assert batch_sizes[-1] == 2


def test_clicks_become_boxes_first_and_a_resumed_run_equals_an_unbroken_one(
    task, tiny_config, tmp_path, monkeypatch
):
    def run(out, labeller=tiny_config):
        return train(
            task, tmp_path / out, "--labeller", labeller, files=("boxes.json", "points.json")
        )

    def save_and_stop(self, save=CheckpointHook.save):
        save(self)
        raise KeyboardInterrupt

    assert run("first") == 0
    clicks = len(read_json(task / "points.json")["annotations"])
    summary = read_json(tmp_path / "first/summary.json")
    assert summary["labeller"]["made_boxes"] == summary["made_boxes"] == clicks
    assert summary["learning"]["images_seen"] == 18
    monkeypatch.setattr(training, "train_labeller", None)
    with monkeypatch.context() as patch:
        patch.setattr(CheckpointHook, "save", save_and_stop)
        assert run("second", tmp_path / "first/labeller") == 130
    monkeypatch.setattr(ClickPredictor, "predict", None)
    assert run("second", tmp_path / "first/labeller") == 0
    for name in ("model/model.safetensors", "dataset.json"):
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()


@pytest.mark.parametrize(("detectors_side", "is_kept"), [(112, True), (160, False)])
def test_clicked_images_fill_the_cache_only_at_the_detectors_resolution(
    task, tiny_config, tmp_path, monkeypatch, detectors_side, is_kept
):
    def label_and_stop(*arguments, label=ClickPredictor.predict):
        list(label(*arguments))
        raise KeyboardInterrupt

    def train_and_count(*arguments, train_labeller=training.train_labeller):
        result = train_labeller(*arguments)
        before.update(cache.iterdir())
        return result

    cache, before = tmp_path / "cache", set()
    monkeypatch.setattr(training, "train_labeller", train_and_count)
    monkeypatch.setattr(ClickPredictor, "predict", label_and_stop)
    options = ("--opts", "CACHE.DIR", cache, "INPUT.VIEWS.SIDE", detectors_side)
    files = ("boxes.json", "points.json")
    assert train(task, tmp_path / "run", "--labeller", tiny_config, *options, files=files) == 130
    assert len(set(cache.iterdir()) - before) == 2 * 6 * is_kept  # pixels and features


def test_a_hierarchy_and_empty_images_reach_the_model(scenes, tmp_path):
    (tmp_path / "tags.csv").write_text("image,label\nscene_041.png,plant\n")
    (tmp_path / "tree.csv").write_text("parent,child\nplant,berry\nplant,leaf\n")
    options = ["--hierarchy", tmp_path / "tree.csv", "--empty-is-background"]
    assert (
        train(scenes, tmp_path / "run", *options, files=("boxes.json", tmp_path / "tags.csv")) == 0
    )
    summary, model = (
        read_json(tmp_path / "run/summary.json"),
        read_json(tmp_path / "run/model/model.json"),
    )
    assert model["config"]["MODEL"]["HIERARCHY"]["PAIRS"] == [[3, 0], [3, 1]]
    assert summary["empty_images"] == {"background": 1, "unused": 0}
    assert (summary["learning"]["images_seen"], summary["learning"]["images_boxed"]) == (42, 40)


def test_errors_are_reported_before_training(scenes, trained, task, wordnet, tmp_path, capsys):
    out = tmp_path / "run"
    assert train(scenes, out, "--hierarchy", "wordnet", "--sense", "stone=none") == 2
    message = capsys.readouterr().err
    assert "berry.n.02" in message and "--sense" in message and "'stone'" not in message
    assert train(scenes, out, files=["tags.csv"]) == 2
    assert "no boxes" in capsys.readouterr().err
    assert train(task, out, "--labeller", trained, files=["points.json"]) == 2
    assert "a GroupRCNN is needed" in capsys.readouterr().err
    assert not out.exists()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("SOLVER.IMS_PER_BATCH", 1),
        ("SOLVER.OPTIMIZER", "Adam"),
        ("MODEL.EDGE_ROI_HEADS.TAG_RULE", "smallest"),
        ("MODEL.NECK.NAME", "MissingNeck"),
        ("INPUT.MAPPER", "MissingMapper"),
        ("INPUT.VIEWS.SIDE", "0"),
        ("INPUT.VIEWS.PER_IMAGE", "0"),
        ("TEST.EVAL_PERIOD", 5),
        ("MODEL.BACKBONE.FREEZE_AT", 2),
    ],
)
def test_a_bad_detector_config_is_refused_before_the_labeller_trains(
    task, tiny_config, write_file, tmp_path, capsys, key, value
):
    files = ("boxes.json", "points.json", write_file("tags.csv", "image,class\nscene_001.png,moss"))
    options = ("--labeller", tiny_config, "--opts", key, value)
    assert train(task, tmp_path / "run", *options, files=files) == 2
    message = capsys.readouterr().err
    assert (key in message or value in message) and not (tmp_path / "run").exists()
