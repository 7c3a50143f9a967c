import shutil

import pytest
from paths import TINY_DETECTOR_CONFIG

import fewbox
from fewbox.cli import main


@pytest.fixture(scope="session")
def detector_config():
    return TINY_DETECTOR_CONFIG


@pytest.fixture(scope="session")
def run_label(task, tiny_config):
    """Run `fewbox label` in this process, and return its exit status."""

    def run_command(out, *options, files=("boxes.json", "points.json")):
        config = [] if "--model" in options else ["--config", tiny_config]
        arguments = [*(task / name for name in files), "--images", task / "images", "--out", out]
        return main(["label", *map(str, [*arguments, *config, *options])])

    return run_command


@pytest.fixture(scope="session")
def label_run(run_label, tmp_path_factory):
    """A finished run that tests share, and must not change."""
    path = tmp_path_factory.mktemp("label") / "run"
    assert run_label(path, "--format", "csv") == 0
    return path


@pytest.fixture
def run(label_run, tmp_path):
    return shutil.copytree(label_run, tmp_path / "run")


@pytest.fixture(scope="session")
def train_run(task, detector_config, tmp_path_factory):
    """A detector trained for the fewest steps that give detections."""
    run, steps = tmp_path_factory.mktemp("train"), {"SOLVER.MIN_ITER": 60, "SOLVER.MAX_ITER": 60}
    fewbox.train(task / "boxes.json", task / "images", run, config=detector_config, opts=steps)
    return run
