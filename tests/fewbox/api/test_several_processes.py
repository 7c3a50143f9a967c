"""--num-gpus and --num-machines, with CPU processes in place of GPUs."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import fewbox
from fewbox_common.synthetic.scenes import write_task

FEWBOX = Path(sys.executable).with_name("fewbox")


def test_two_processes_label_as_one_does(label_run, tmp_path):
    write_task(tmp_path, boxed=1, clicked=19, size=(128, 96))  # more than one round, and odd
    given = (tmp_path / "points.json", tmp_path / "images")
    for count in (1, 2):
        fewbox.label(*given, tmp_path / str(count), model=label_run, num_gpus=count)
    assert (tmp_path / "1/boxes.json").read_bytes() == (tmp_path / "2/boxes.json").read_bytes()


def test_two_machines_detect_as_one_does(train_run, task, tmp_path):
    assert fewbox.detect(train_run, task / "images", tmp_path / "1")["all_boxes"]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        url = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    command = [FEWBOX, "detect", "--model", train_run, "--images", task / "images"]
    command += ["--out", tmp_path / "2", "--num-machines", "2", "--dist-url", url]
    machines = [subprocess.Popen([*command, "--machine-rank", rank]) for rank in "01"]
    assert [machine.wait(200) for machine in machines] == [0, 0]
    assert (tmp_path / "1/boxes.json").read_bytes() == (tmp_path / "2/boxes.json").read_bytes()


def test_two_processes_train_on_boxes_clicks_and_tags_under_a_time_limit(
    task, tiny_config, detector_config, tmp_path
):
    """A batch has one tagged image, and each process has its own clock."""
    (tmp_path / "tags.csv").write_text("image,label\nscene_001.png,mould\nscene_002.png,mould\n")
    files = [task / "boxes.json", task / "points.json", tmp_path / "tags.csv"]
    endless = {"SOLVER.MIN_ITER": 10**6, "SOLVER.MAX_ITER": 10**6}
    options = {"config": detector_config, "labeller": tiny_config, "opts": endless}
    summary = fewbox.train(
        files, task / "images", tmp_path / "run", minutes=0.15, num_gpus=2, **options
    )
    clicks = json.loads((task / "points.json").read_bytes())["annotations"]
    assert summary["labeller"]["made_boxes"] == len(clicks) and summary["learning"]["cut_short"]
    assert "mould" in fewbox.Detector(tmp_path / "run").classes


def test_an_error_that_only_the_main_process_sees_stops_all(label_run, task, capfd):
    files, model = task / "points.json", label_run / "model"
    with pytest.raises(fewbox.UserError, match="is an input"):
        fewbox.label(files, task / "images", label_run, model=model, num_gpus=2)
    assert "Traceback" not in capfd.readouterr().err
    for url in ("auto", "127.0.0.1:29500"):
        with pytest.raises(fewbox.UserError, match="--dist-url"):
            fewbox.label(
                files, task / "images", label_run, model=model, num_machines=2, dist_url=url
            )
