#!/usr/bin/env python
"""Train Group R-CNN and export its pseudo-boxes, or train a student. README.md has examples."""

from pathlib import Path

from detectron2.config import CfgNode

from fewbox_common.data.catalog import load_datasets
from fewbox_common.engine.saved_model import ModelBundle
from fewbox_common.engine.schedule import Evaluate
from fewbox_common.engine.script import run_script
from group_rcnn.config import PROJECT
from group_rcnn.evaluation import Scores
from group_rcnn.export import export_and_score
from group_rcnn.students import score_student, train_student
from group_rcnn.training import train_labeller


def train_model(cfg: CfgNode, evaluate: Evaluate) -> ModelBundle:
    load_datasets(cfg.DATASETS.TEST)  # so that a missing file is reported before training
    if cfg.MODEL.META_ARCHITECTURE != "GroupRCNN":
        return train_student(cfg, evaluate)
    samples, class_ids = load_datasets(cfg.DATASETS.TRAIN)
    return train_labeller(cfg, samples, list(class_ids), class_ids, evaluate=evaluate).bundle


def evaluate_dataset(cfg: CfgNode, bundle: ModelBundle, name: str, path: Path) -> Scores:
    if cfg.MODEL.META_ARCHITECTURE != "GroupRCNN":
        return score_student(bundle, name)
    return export_and_score(cfg, bundle, name, path)


if __name__ == "__main__":
    run_script(PROJECT, train_model, evaluate_dataset)
