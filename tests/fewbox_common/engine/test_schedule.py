"""Whole training runs of the tiny labeller."""

import logging
import random
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from labeller_helpers import (
    CLASS_IDS,
    CLASSES,
    assert_equal_weights,
    create_clicks,
    create_config,
    predict_objects,
    train_tiny_model,
)

from fewbox_common.engine.saved_model import load_model
from fewbox_common.errors import UserError
from fewbox_common.progress import PROGRESS, CancelledError
from group_rcnn.config import PROJECT
from group_rcnn.training import train_labeller

STEPS = [*(("Training", n, 8) for n in range(1, 9)), *(("Finishing", n, 4) for n in range(1, 5))]


@pytest.fixture
def restore_threads():
    count = torch.get_num_threads()
    yield
    torch.set_num_threads(count)


@pytest.mark.parametrize(
    ("error", "stop_after", "resume_after"),
    [
        (KeyboardInterrupt, 6, 4),  # from the last periodic checkpoint
        (CancelledError, 3, 3),
        (CancelledError, 10, 10),  # after the validation
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(
    reference, samples, tmp_path, error, stop_after, resume_after
):
    steps = []

    def record_step(*report):
        if report[0] != "Reading images":
            steps.append(report)
            if len(steps) == stop_after:
                raise error

    with PROGRESS.set(record_step):
        with pytest.raises(error):
            train_tiny_model(tmp_path, samples)
        assert not (tmp_path / "model").exists()
        resumed = train_tiny_model(tmp_path, samples).bundle
    assert steps == STEPS[:stop_after] + STEPS[resume_after:]
    assert_equal_weights(resumed.modules, reference.modules)


def test_a_corrupt_checkpoint_gets_a_message(samples, tmp_path, write_file):
    write_file("checkpoints/training.pt", "text")
    with pytest.raises(UserError, match=r"training\.pt: this checkpoint is corrupt"):
        train_tiny_model(tmp_path, samples[:1])


def get_process_state():
    generators = random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()
    return *generators, torch.get_num_threads(), cv2.getNumThreads(), [*logging.root.handlers]


@pytest.mark.usefixtures("restore_threads")
def test_training_loading_and_labelling_leave_the_process_as_it_was(samples, tmp_path):
    torch.set_num_threads(2)
    expected = get_process_state()
    train_tiny_model(tmp_path, samples, steps=3)
    assert get_process_state() == expected
    predict_objects(load_model(PROJECT, tmp_path), [create_clicks(samples[0])])
    assert get_process_state() == expected


@pytest.mark.usefixtures("restore_threads")
def test_a_second_core_changes_no_weight(samples, tmp_path):
    models = []
    for count in (1, 2):
        torch.set_num_threads(count)
        models.append(train_tiny_model(tmp_path / str(count), samples[:4], steps=6).bundle.model)
    assert_equal_weights(*models)


def test_a_time_limit_shortens_the_schedule(samples, tmp_path):
    result = train_tiny_model(tmp_path, samples, steps=10**6, seconds=0.5)
    assert result.is_truncated and 0 < result.step_count < 10**6


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_divergence_stops_with_advice_that_applies(samples, tmp_path, precision):
    with pytest.raises(UserError, match=r"diverged.*lower SOLVER\.BASE_LR") as error:
        train_tiny_model(
            tmp_path, samples[:1], "SOLVER.BASE_LR", 1e12, "MODEL.PRECISION", precision
        )
    assert ("MODEL.PRECISION fp32" in str(error.value)) == (precision != "fp32")


def test_the_saved_config_is_resolved_and_trains_the_same_model(reference, samples, tmp_path):
    cfg = create_config("OUTPUT_DIR", tmp_path, path=Path(reference.cfg.OUTPUT_DIR, "config.yaml"))
    model = cfg.MODEL
    assert (model.ROI_HEADS.NUM_CLASSES, model.NECK.MAPS, model.SIZE_PROPOSALS.TRAIN_PER_IMAGE) == (
        3,
        1,
        4,
    )
    assert (
        min(cfg.INPUT.VIEWS.TILE_SCALE, cfg.INPUT.VIEWS.LABEL_ZOOM, model.EDGE_HEADS.NESTED_SHARE)
        > 0
    )
    bundle = train_labeller(cfg, samples, CLASSES, CLASS_IDS).bundle
    assert_equal_weights(bundle.modules, reference.modules)
