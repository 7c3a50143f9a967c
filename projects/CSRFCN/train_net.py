#!/usr/bin/env python
"""Train CS-R-FCN on boxed and tagged images, then score it. README.md has examples."""

from dataclasses import replace

from detectron2.config import CfgNode

from csrfcn.config import PROJECT
from csrfcn.evaluation import evaluate_dataset
from csrfcn.training import train_detector
from fewbox_common.data.catalog import load_datasets
from fewbox_common.engine.saved_model import ModelBundle
from fewbox_common.engine.schedule import Evaluate
from fewbox_common.engine.script import run_script


def train_model(cfg: CfgNode, evaluate: Evaluate) -> ModelBundle:
    samples, class_ids = load_datasets(cfg.DATASETS.TRAIN)
    # An image without annotations may be unlabelled, so it is no background.
    samples = [s if len(s.objects) else replace(s, is_complete=False) for s in samples]
    return train_detector(cfg, samples, list(class_ids), class_ids, evaluate=evaluate).bundle


if __name__ == "__main__":
    run_script(PROJECT, train_model, evaluate_dataset)
