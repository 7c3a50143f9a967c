"""Tiny versions of the paper's recipes, inputs for them, and a runner for the scripts."""

import runpy
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.modeling import build_model
from detectron2.utils import comm
from labeller_helpers import create_box, create_config, create_noise, create_sample
from paths import ROOT

from fewbox_common.data.batch import ImageInput
from fewbox_common.data.catalog import load_datasets
from fewbox_common.engine.trainer import Trainer
from group_rcnn.data.batch import ClickInput
from group_rcnn.training import train_labeller

PROJECT_DIRECTORY = ROOT / "projects/GroupRCNN"
TRAIN_NET = PROJECT_DIRECTORY / "train_net.py"
CONFIGS = PROJECT_DIRECTORY / "configs"
RECIPE = CONFIGS / "group_rcnn_R_50_FPN_50e.yaml"
TINY_COMMON = """MODEL.DEVICE cpu  MODEL.PRECISION fp32  MODEL.PRETRAINED False
    MODEL.TRUNK.NAME test_resnet  MODEL.NECK.CHANNELS 32  INPUT.MIN_SIZE_TRAIN (80,96)
    INPUT.MIN_SIZE_TEST 96  SOLVER.IMS_PER_BATCH 2  SOLVER.MAX_ITER 2"""
TINY_HEADS = "MODEL.ROI_BOX_HEAD.FC_DIM 32  MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE 16"
TINY_BY_PREFIX = {
    "fcos": "MODEL.RETINANET.NUM_CONVS 2",
    "faster": f"{TINY_HEADS}  MODEL.RPN.POST_NMS_TOPK_TEST 20",
}
TINY_TEACHER = """MODEL.ROI_BOX_HEAD.FC_DIM 32  MODEL.GROUP_PROPOSALS.GROUP_SIZE 8
    MODEL.RETINANET.NUM_CONVS 2  INPUT.CROP.SIZE [64,96]  INPUT.CROP.SHORT_SIDES (96,112)"""


def get_tiny_overrides(path=RECIPE):
    own = TINY_BY_PREFIX.get(Path(path).name.partition("_")[0], TINY_TEACHER)
    return f"{TINY_COMMON} {own}".split()


def create_paper_config(*overrides, path=RECIPE):
    tiny = get_tiny_overrides(path)
    return create_config(*tiny, "MODEL.ROI_HEADS.NUM_CLASSES", 3, *overrides, path=path)


def build_paper_model(*overrides):
    """Its weights are large enough for every layer to show in the output."""
    torch.manual_seed(0)
    model = build_model(create_paper_config(*overrides))
    for name, parameter in model.named_parameters():
        if ".head." in name or ".stages." in name:
            parameter.data += 0.04 * torch.randn_like(parameter)
    return model.eval()


def create_input(boxes, classes, points=None, size=(150, 100)):
    """Return noise of `size` (width, height), clicked at the boxes' centers by default."""
    points = points or np.reshape(boxes, (-1, 2, 2)).mean(1)
    rows = zip(boxes, classes, points, strict=True)
    sample = create_sample(*size, [create_box(*box, label=k, point=p) for box, k, p in rows])
    image = ImageInput(create_noise(*size, seed=len(boxes)), (0, 0, *size))
    return ClickInput(sample, image, sample.objects)


def run_in_process(script, *arguments, cwd="."):
    """Run a script without importing torch again, and without its set-up of logging."""
    known = set(DatasetCatalog)
    try:
        with (
            mock.patch.object(sys, "argv", [str(script), *map(str, arguments)]),
            mock.patch("fewbox_common.engine.script.setup_logger"),
            mock.patch("fewbox_common.engine.script.default_setup"),
            chdir(cwd),
        ):
            runpy.run_path(str(script), run_name="__main__")
    finally:
        for name in set(DatasetCatalog) - known:
            DatasetCatalog.remove(name)
            MetadataCatalog.pop(name, None)


def train_and_resume(cfg, evaluate):
    """In each of two processes: train in unbroken/, then resume from its step 2 in OUTPUT_DIR.

    At every other step, the second process gets a batch without objects.
    """
    samples, class_ids = load_datasets(cfg.DATASETS.TRAIN)
    output_directory, run_step, steps = Path(cfg.OUTPUT_DIR), Trainer.run_step, []

    def run_modified_step(trainer, batch):
        steps.append(trainer.iter)
        if comm.get_rank() == 0 and steps == [0, 1, 2]:
            shutil.copytree(
                Path(unbroken.OUTPUT_DIR, "checkpoints"), output_directory / "checkpoints"
            )
        if comm.get_rank() == 1 and trainer.iter % 2:
            batch = batch._replace(is_query=torch.zeros_like(batch.is_query))
        run_step(trainer, batch)

    unbroken = cfg.clone()
    unbroken.OUTPUT_DIR = str(output_directory.with_name("unbroken"))
    with mock.patch.object(Trainer, "run_step", run_modified_step):
        results = [train_labeller(c, samples, list(class_ids), class_ids) for c in (unbroken, cfg)]
    assert steps == [0, 1, 2, 3, 2, 3]
    return results[1].bundle
