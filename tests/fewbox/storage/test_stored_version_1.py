"""What users stored in format version 1 opens, and gives the boxes that it gave then."""

import json
import shutil

import numpy as np
import pytest
from paths import VERSION_1_FIXTURES

import fewbox
from fewbox.server.session import Session
from fewbox.storage.run_directory import RunDirectory

FIXTURES = VERSION_1_FIXTURES
EXPECTED = json.loads((FIXTURES / "expected.json").read_bytes())


def read_corrected_boxes(path):
    entries = json.loads(path.read_bytes())["annotations"]
    return {tuple(e["point"]): e["bbox"] for e in entries if e.get("origin") == "corrected"}


@pytest.mark.parametrize("name", ["labeller", "ensemble", "paper_labeller"])
def test_labeller_predicts_stored_boxes(name):
    labeller = fewbox.Labeller(FIXTURES / name, opts={"MODEL.PRECISION": "fp32"})
    for image_name, rows in EXPECTED[name].items():
        boxes = labeller.label(FIXTURES / "images" / image_name, [row["click"] for row in rows])
        np.testing.assert_allclose(boxes.xyxy, [row["box"] for row in rows], atol=0.2)
        np.testing.assert_allclose(boxes.scores, [row["score"] for row in rows], atol=0.01)


@pytest.mark.parametrize("name", ["detector", "paper_detector"])
def test_detector_predicts_stored_boxes(name):
    detector = fewbox.Detector(FIXTURES / name, opts={"MODEL.PRECISION": "fp32"})
    for image_name, rows in EXPECTED[name].items():
        boxes = detector.detect(FIXTURES / "images" / image_name, rows[-1]["score"] - 0.001)
        assert boxes.labels[: len(rows)] == [row["class"] for row in rows]
        np.testing.assert_allclose(boxes.xyxy[: len(rows)], [r["box"] for r in rows], atol=0.2)
        np.testing.assert_allclose(boxes.scores[: len(rows)], [r["score"] for r in rows], atol=0.01)


def test_run_opens_with_its_corrections(tmp_path):
    run = shutil.copytree(FIXTURES / "run", tmp_path / "run")
    expected = read_corrected_boxes(run / "dataset.json")
    assert len(expected) == 2
    directory = RunDirectory(run)
    with directory.lock():
        session = Session(directory, FIXTURES / "images")
        session.save_box(5, (1, 2, 30, 40))
        session.publish()
    assert read_corrected_boxes(run / "dataset.json").items() > expected.items()
    assert not list(run.glob("*_edited_*"))


def relabel(run, *files, **options):
    files = files or [FIXTURES / "points.json"]
    return fewbox.label(files, FIXTURES / "images", run, model=FIXTURES / "labeller", **options)


def test_run_is_repeated_with_its_corrections_only_on_the_same_inputs(tmp_path):
    run = shutil.copytree(FIXTURES / "run", tmp_path / "run")
    expected = read_corrected_boxes(run / "dataset.json")
    with pytest.raises(fewbox.UserError, match="finished run"):
        relabel(run, FIXTURES / "points.json", FIXTURES / "boxes.json")
    assert relabel(run)["corrected_boxes"] == 2
    assert read_corrected_boxes(run / "dataset.json") == expected


def test_unfinished_run_needs_overwrite(tmp_path):
    run = shutil.copytree(FIXTURES / "run", tmp_path / "run")
    RunDirectory(run).update_state(finished=False)
    with pytest.raises(fewbox.UserError, match=r"older fewbox.*--overwrite"):
        relabel(run)
    assert relabel(run, overwrite=True)["corrected_boxes"] == 2


def test_corrections_do_not_let_another_model_replace_a_trained_one(tmp_path):
    directory = RunDirectory(shutil.copytree(FIXTURES / "run", tmp_path / "run"))
    directory.update_state(facts=directory.state["facts"] | {"learning": {"steps": 12}})
    with pytest.raises(fewbox.UserError, match="finished run"):
        relabel(directory.path)
