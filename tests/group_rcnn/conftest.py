import numpy as np
import PIL.Image
import PIL.ImageDraw
import pytest
from labeller_helpers import create_box, load_samples, train_tiny_model, write_sample

OVERFITTING = ("SOLVER.CHECKPOINT_PERIOD", 1000, "SOLVER.WARMUP_ITERS", 10)


@pytest.fixture(scope="session")
def boxed(task):
    return load_samples(task)


@pytest.fixture(scope="session")
def clicked(task):
    return load_samples(task, "points.json")


@pytest.fixture(scope="session")
def overlapping(tmp_path_factory):
    """An image of two overlapping objects of one class."""
    boxes = [(30, 20, 70, 60), (50, 35, 95, 75)]
    canvas = PIL.Image.new("RGB", (128, 96), "white")
    for x1, y1, x2, y2 in boxes:
        PIL.ImageDraw.Draw(canvas).ellipse((x1, y1, x2 - 1, y2 - 1), "red", "black")
    path = tmp_path_factory.mktemp("overlapping") / "a.png"
    return write_sample(path, np.array(canvas), [create_box(*box) for box in boxes])


@pytest.fixture(scope="session")
def trained(tmp_path_factory, boxed, overlapping):
    """A tiny model that is overfitted to `overlapping` and the first three boxed images."""
    samples, directory = [*boxed[:3], overlapping], tmp_path_factory.mktemp("run")
    options = (*OVERFITTING, "SOLVER.HELD_OUT_SHARE", 0, "SOLVER.SMALL_STEPS", False)
    return train_tiny_model(directory, samples, *options, steps=170).bundle


@pytest.fixture(scope="session")
def trained_ensemble(tmp_path_factory, overlapping):
    """It trains with delayed gradients, as the default config does."""
    directory, options = tmp_path_factory.mktemp("run"), (*OVERFITTING, "MODEL.NECK.MAPS", 3)
    return train_tiny_model(directory, [overlapping], *options, steps=150).bundle
