"""The baseline: SAM 2.1 tiny turns one click into a mask, and the mask's extent is the box."""

import time
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from transformers import Sam2ImageProcessor, Sam2Processor

from fewbox_common.annotations import Box, Origin, Point
from fewbox_common.config.devices import enable_autocast, resolve_device
from fewbox_common.config.loading import merge_config
from fewbox_common.formats.coco import write_coco
from fewbox_common.images.decoding import read_image
from fewbox_common.ingest.inputs import load_inputs
from fewbox_common.progress import track_progress
from group_rcnn.config import PROJECT
from group_rcnn.postprocessing.sam import SamRefiner

MIN_COMPONENT_FRACTION = 0.1  # of the mask's largest component; smaller ones would inflate the box


def label_with_sam(clicks: Path, images: Path, output: Path, overrides: Sequence[str]) -> float:
    """Write SAM's boxes, and return the seconds per image, without loading the model."""
    cfg = PROJECT.create_default_config()
    merge_config(cfg, None, overrides)
    resolve_device(cfg)  # SAM gets the device and the precision that fewbox gets
    fp32_cfg = cfg.clone()
    fp32_cfg.MODEL.PRECISION = "fp32"  # of the weights; autocast lowers that of the operators
    model, processor = SamRefiner(fp32_cfg).network.eval(), Sam2Processor(Sam2ImageProcessor())
    annotations = load_inputs([clicks], images).annotations.select_objects(lambda o: o.needs_box)
    clicked, start_time = [i for i in annotations.images if i.objects], time.perf_counter()
    for image in track_progress("SAM", clicked, len(clicked)):
        assert image.path
        prompts = [[[list(item.point or ())] for item in image.objects]]
        inputs = processor(images=read_image(image.path), input_points=prompts, return_tensors="pt")
        with torch.inference_mode(), enable_autocast(cfg):
            result = model(**inputs.to(cfg.MODEL.DEVICE), multimask_output=True)
        scores, best = result.iou_scores[0].float().max(1)
        masks = result.pred_masks[0, torch.arange(len(best)), best].float().cpu().numpy()
        for item, logits, score in zip(image.objects, masks, scores.tolist(), strict=True):
            assert item.point
            item.box = _compute_box(cv2.resize(logits, (image.width, image.height)) > 0, item.point)
            item.score, item.origin = score, Origin.PREDICTED
    seconds = (time.perf_counter() - start_time) / len(clicked)
    write_coco(annotations, output)
    return seconds


def _compute_box(mask: np.ndarray, click: Point) -> Box:
    stats = cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:]  # x, y, w, h, area
    if not len(stats):
        return (*click, click[0] + 1, click[1] + 1)
    x, y, width, height, _ = stats[stats[:, 4] >= MIN_COMPONENT_FRACTION * stats[:, 4].max()].T
    return float(x.min()), float(y.min()), float((x + width).max()), float((y + height).max())
