"""A library call leaves its process as it found it."""

import atexit
import gc
import logging
import random
import shutil
import warnings
from importlib.metadata import version

import numpy as np
import pytest
import torch

import fewbox
from fewbox.cli import main
from group_rcnn.predictor import ClickPredictor


def test_label_changes_no_logging_and_prints_nothing(run, label_run, task, monkeypatch, capsys):
    def read_state():
        root = logging.getLogger()
        return list(root.handlers), root.level, warnings.showwarning, gc.get_freeze_count()

    def label_and_record(*arguments, predict=ClickPredictor.predict):
        states.append(read_state())
        return predict(*arguments)

    states, hooks = [read_state()], []
    monkeypatch.setattr(ClickPredictor, "predict", label_and_record)
    monkeypatch.setattr(atexit, "register", hooks.append)
    (run / "export/boxes.csv").write_text("edited")
    summary = fewbox.label(
        task / "points.json", task / "images", run, model=label_run, overwrite=True
    )
    assert states == [read_state()] * 2 and not hooks and not capsys.readouterr().out
    assert "export_edited_1" in summary["notes"][-1]


def test_detect_names_the_files_that_it_skips(train_run, task, tmp_path):
    for name in ("a.png", "no_suffix", "raw.nef"):
        shutil.copy(task / "images/scene_001.png", tmp_path / name)
    (tmp_path / "b.heic").write_bytes(b"\0\0\0\x18ftypheic")
    summary = fewbox.detect(train_run, tmp_path, tmp_path / "out")
    assert summary["images"] == 1 and summary["skipped_files"] == ["b.heic", "no_suffix", "raw.nef"]
    assert any(
        "3 of 4" in note and "b.heic, no_suffix, raw.nef" in note for note in summary["notes"]
    )


def test_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out.split() == ["fewbox", version("fewbox")]
    assert fewbox.__version__ == version("fewbox")


@pytest.mark.parametrize("name", ["label", "train"])
def test_training_restores_the_random_generators(
    name, task, tiny_config, detector_config, tmp_path
):
    def draw_numbers():
        return random.random(), np.random.random(), torch.rand(()).item(), torch.get_num_threads()

    def seed_generators():
        random.seed(5), np.random.seed(5), torch.manual_seed(5)

    seed_generators()
    expected = draw_numbers()
    seed_generators()
    files = [task / "boxes.json", *[task / "points.json"] * (name == "label")]
    config = tiny_config if name == "label" else detector_config
    getattr(fewbox, name)(files, task / "images", tmp_path, config=config)
    assert draw_numbers() == expected


def test_progress_reports_each_stage_and_can_cancel(task, tiny_config, label_run, tmp_path, capsys):
    def record_progress(stage, completed, total):
        reports.append((stage, completed, total))
        if (stage, completed) == ("Training", 3):
            raise fewbox.CancelledError

    reports, arguments = (
        [],
        ([task / "boxes.json", task / "points.json"], task / "images", tmp_path),
    )
    with pytest.raises(fewbox.CancelledError):
        fewbox.label(*arguments, config=tiny_config, progress=record_progress)
    fewbox.label(*arguments, config=tiny_config, progress=record_progress)
    assert [row[1:] for row in reports if row[0] == "Training"] == [(n, 8) for n in range(1, 9)]
    assert reports[-1] == ("Labelling", 6, 6) and not capsys.readouterr().err
    assert (tmp_path / "boxes.json").read_bytes() == (label_run / "boxes.json").read_bytes()
