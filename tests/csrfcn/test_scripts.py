"""prepare_ilsvrc.py, train_net.py and demo.py, on a generated tree in ILSVRC's layout."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw
import pytest
from detector_helpers import TINY_PAPER_CONFIG, create_config
from detectron2.data import DatasetCatalog, MetadataCatalog
from paths import ROOT
from PIL import ExifTags
from safetensors.torch import load_file

from csrfcn.config import PROJECT
from csrfcn.data import ilsvrc
from csrfcn.evaluation import evaluate_dataset
from csrfcn.training import train_detector
from fewbox.cli import main
from fewbox_common.data.catalog import load_datasets
from fewbox_common.engine.hooks import CheckpointHook
from fewbox_common.engine.saved_model import load_model
from fewbox_common.formats.coco import read_coco
from fewbox_common.images.decoding import read_image

DOG, PUG, BEAGLE, LEMON, KITCHEN = "n02084071", "n02110958", "n02088364", "n07749582", "n03619890"
COLORS = {DOG: "#f88", PUG: "#f88", BEAGLE: "#aa4", LEMON: "#8f8", KITCHEN: "grey"}
WITH_WORDNET = ["MODEL.HIERARCHY.WORDNET", "True"]

pytestmark = pytest.mark.usefixtures("wordnet")


def add_image(tree, name, objects, has_xml=True, orientation=1):
    """A 64-pixel image, with XML for one of twice the size. An object is (wnid, finer, box)."""
    image, entries = PIL.Image.new("RGB", (64, 64), "black"), ""
    for wnid, finer, (x1, y1, x2, y2) in objects:
        corners = (min(x1, x2) / 2, y1 / 2, max(x1, x2) / 2, y2 / 2)
        PIL.ImageDraw.Draw(image).rectangle(corners, COLORS.get(finer or wnid), "white", 4)
        box = f"<xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
        names = f"<name>{wnid}</name>" + (f"<subcategory>{finer}</subcategory>" if finer else "")
        entries += f"<object>{names}<bndbox>{box}</bndbox></object>"
    exif = PIL.Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image.save(create_parent(tree / f"Data/{name}.JPEG"), exif=exif)
    if has_xml:
        size = "<size><width>128</width><height>128</height></size>"
        xml = create_parent(tree / f"Annotations/{name}.xml")
        xml.write_text(f"<annotation>{size}{entries}</annotation>")


def create_parent(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def add_devkit(tree):
    for name, text in {
        "map_det.txt": f"{DOG} 1 dog\n{LEMON} 2 lemon\n",
        "map_clsloc.txt": f"{PUG} 1 pug\n{BEAGLE} 2 beagle\n{LEMON} 3 lemon\n",
        "ILSVRC2014_det_validation_blacklist.txt": f"7 {DOG}\n",
    }.items():
        create_parent(tree / "devkit/data" / name).write_text(text)


def prepare_sets(tree, output_directory):
    runpy.run_path(str(ROOT / "datasets/prepare_ilsvrc.py"))["prepare_sets"](
        tree, tree / "devkit", output_directory
    )


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """Pugs, lemons and plain dogs have boxes. Beagles have only tags."""
    tree, rng = tmp_path_factory.mktemp("ILSVRC"), np.random.default_rng(0)

    def sample_box(low=0, high=70):
        x, y = int(rng.integers(low, high)), int(rng.integers(0, 70))
        return x, y, x + int(rng.integers(36, 54)), y + int(rng.integers(36, 54))

    add_devkit(tree)
    for i in range(40):
        add_image(tree, f"DET/train/ILSVRC2013_train/{PUG}/{PUG}_{i}", [(DOG, PUG, sample_box())])
        add_image(tree, f"DET/train/ILSVRC2014_train_0000/train_{i}", [(LEMON, "", sample_box())])
        for wnid in (PUG, BEAGLE, LEMON):
            add_image(
                tree, f"CLS-LOC/train/{wnid}/{wnid}_{i}", [(wnid, "", sample_box())], has_xml=i < 2
            )
    add_image(tree, "DET/train/ILSVRC2014_train_0000/dog", [(DOG, "n02113335", sample_box())])
    add_image(
        tree, f"DET/train/ILSVRC2013_train/{KITCHEN}/{KITCHEN}_1", [(KITCHEN, "", sample_box())]
    )
    for i, wnid in enumerate([PUG, BEAGLE, LEMON] * 3):
        add_image(
            tree,
            f"CLS-LOC/val/val_{i}",
            [(wnid, "", sample_box(0, 10)), (wnid, "", sample_box(66, 74))],
        )
        add_image(tree, f"DET/val/val_{i}", [(LEMON if wnid == LEMON else DOG, wnid, sample_box())])
    add_image(tree, "CLS-LOC/val/easy", [(PUG, "", sample_box())])
    add_image(tree, "DET/val/val_9", [], has_xml=False)
    create_parent(tree / "ImageSets/DET/val.txt").write_text(
        "".join(f"val_{i} {7 * i + 7}\n" for i in range(10))
    )
    # DET val has no subcategories. Here they only gave the dogs their colours.
    for xml in (tree / "Annotations/DET/val").iterdir():
        xml.write_text(xml.read_text().replace("subcategory", "colour"))
    output_directory = tmp_path_factory.mktemp("datasets") / "ilsvrc"
    prepare_sets(tree, output_directory)
    return output_directory


@pytest.fixture
def cfg(sets, tmp_path):
    for name in ilsvrc.SETS:
        DatasetCatalog.pop(f"ilsvrc_{name}")
        MetadataCatalog.pop(f"ilsvrc_{name}", None)
    ilsvrc.register_ilsvrc(sets)
    return create_config(TINY_PAPER_CONFIG, "OUTPUT_DIR", tmp_path / "run", *WITH_WORDNET)


def train_on_cross_split(cfg):
    samples, class_ids = load_datasets(["ilsvrc_cross_train"])
    return train_detector(cfg, samples, list(class_ids), class_ids)


def test_the_sets_follow_the_rules(sets):
    def count_labels(name):
        dataset = read_coco(sets / f"{name}.json")
        boxes = [item.label for _, item in dataset.iter_objects()]
        tags = [tag for image in dataset.images for tag in image.tags]
        return list(dataset.classes), {wnid: boxes.count(wnid) for wnid in boxes}, tags

    everything = [DOG, LEMON, PUG, BEAGLE]
    assert count_labels("cross_train") == (everything, {PUG: 40, LEMON: 40, DOG: 1}, [BEAGLE] * 40)
    assert count_labels("clsloc_train") == (everything, {PUG: 2, BEAGLE: 2, LEMON: 2}, [])
    assert count_labels("det_val") == ([DOG, LEMON], {DOG: 6, LEMON: 3}, [])
    assert count_labels("clsloc_val_hard") == (
        [PUG, BEAGLE, LEMON],
        {PUG: 6, BEAGLE: 6, LEMON: 6},
        [],
    )
    assert [image.id for image in read_coco(sets / "det_val.json").images] == [*range(7, 77, 7)]


def test_boxes_are_repaired_and_rotated_with_their_image(tmp_path, capsys):
    add_devkit(tmp_path)
    for orientation in range(1, 9):
        add_image(
            tmp_path,
            f"CLS-LOC/train/{PUG}/{orientation}",
            [("pug", PUG, (39, 20, 8, 99))],
            True,
            orientation,
        )
    prepare_sets(tmp_path, tmp_path / "out")
    assert "cross_train: skipped, since there is no" in capsys.readouterr().out
    objects = list(read_coco(tmp_path / "out/clsloc_train.json").iter_objects())
    assert len({item.box for _, item in objects}) == 8
    for image, item in objects:
        pixels = read_image(tmp_path / "out/Data" / image.file_name)
        rows, columns = np.nonzero(pixels.max(2) > 127)
        drawn = 2 * np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        assert item.box == pytest.approx(drawn, abs=2)


def test_tags_train_a_class_and_the_saved_model_needs_no_wordnet(cfg, sets, monkeypatch, capsys):
    cfg.SOLVER.MAX_ITER = cfg.SOLVER.CHECKPOINT_PERIOD = 500
    cfg.MODEL.HIERARCHY.KEEP_ANCESTOR_SAMPLES = False
    train_on_cross_split(cfg)
    monkeypatch.setattr("csrfcn.hierarchy.wordnet.load_wordnet", None)
    bundle = load_model(PROJECT, Path(cfg.OUTPUT_DIR))
    boxes = Path(cfg.OUTPUT_DIR, "boxes.json")
    hard = evaluate_dataset(cfg, bundle, "ilsvrc_clsloc_val_hard", boxes)
    det = evaluate_dataset(cfg, bundle, "ilsvrc_det_val", boxes.with_name("det.json"))
    assert hard["mAP"]["tag-only"] == hard["per_class"][BEAGLE] > 60
    assert hard["mAP"]["boxed"] > 60
    assert (
        det["per_class"][DOG] > 60
    )  # as the sum of pug and beagle: dogs' own samples were dropped
    files = ["--truth", str(sets / "clsloc_val_hard.json"), "--boxes", str(boxes)]
    capsys.readouterr()
    assert main(["eval", *files, "--metric", "ilsvrc", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["per_class"] == pytest.approx(hard["per_class"])


def test_a_resumed_run_equals_an_uninterrupted_one(cfg, tmp_path, monkeypatch):
    train_on_cross_split(cfg)
    cfg.OUTPUT_DIR, save = str(tmp_path / "resumed"), CheckpointHook.save

    def save_and_stop(*args):
        save(*args)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CheckpointHook, "save", save_and_stop)
        train_on_cross_split(cfg)
    train_on_cross_split(cfg)
    first, second = (
        load_file(tmp_path / run / "model/model.safetensors") for run in ("run", "resumed")
    )
    assert all(first[name].equal(second[name]) for name in first)


def test_two_processes_train_then_one_scores_equally_and_the_demo_draws(sets, tmp_path):
    def run_script(script, *arguments):
        command = [sys.executable, ROOT / "projects/CSRFCN" / script, *map(str, arguments)]
        env = {**os.environ, "DETECTRON2_DATASETS": str(sets.parent), "OMP_NUM_THREADS": "1"}
        process = subprocess.run(command, env=env, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr

    options = ["--config-file", TINY_PAPER_CONFIG, "OUTPUT_DIR", tmp_path, *WITH_WORDNET]
    options += ["DATASETS.TRAIN", ["ilsvrc_cross_train"], "DATASETS.TEST", ["ilsvrc_det_val"]]
    scores = tmp_path / "inference/ilsvrc_det_val/scores.json"
    run_script("train_net.py", "--num-gpus", 2, "--dist-url", "auto", *options)
    first = json.loads(scores.read_bytes())
    scores.unlink()
    run_script("train_net.py", "--eval-only", *options)
    assert json.loads(scores.read_bytes()) == first
    assert first["proposals-all"]["recall@300"] > 0
    image = sets / "Data/DET/val/val_0.JPEG"
    files = ["--model", tmp_path, "--input", image, "--output", tmp_path / "drawn"]
    run_script("demo.py", *files, "--confidence-threshold", 0)
    assert not np.array_equal(read_image(tmp_path / "drawn/val_0.boxes.png"), read_image(image))
