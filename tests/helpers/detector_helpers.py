"""Tiny detectors with random weights, and inputs for them."""

from dataclasses import replace

import numpy as np
import torch
from paths import ROOT, TINY_DETECTOR_CONFIG

from csrfcn.config import PROJECT
from csrfcn.data.batch import DetectionInput, collate_targets
from fewbox_common.config.loading import load_config
from fewbox_common.data.batch import ImageInput
from fewbox_common.data.samples import InMemoryImage, Objects, Sample
from fewbox_common.engine.features import ImageCollator
from fewbox_common.engine.saved_model import build_bundle

PRESETS = PROJECT.presets_directory
TINY_PAPER_CONFIG = ROOT / "tests/csrfcn/paper/tiny_csrfcn.yaml"
TINY_CONFIGS = {"lite": TINY_DETECTOR_CONFIG, "paper": TINY_PAPER_CONFIG}
CLASSES = ["dog", "cat", "animal"]
BOX = (10, 8, 70, 60)


def create_config(path, *overrides):
    """Load a config, with random weights and in fp32 on the CPU."""
    machine = ["MODEL.DEVICE", "cpu", "MODEL.PRECISION", "fp32", "MODEL.PRETRAINED", "False"]
    return load_config(PROJECT, path, [*machine, *map(str, overrides)])


def create_bundle(path, *overrides):
    cfg = create_config(path, "MODEL.ROI_HEADS.NUM_CLASSES", len(CLASSES), *overrides)
    return build_bundle(PROJECT, cfg, CLASSES, dict.fromkeys(CLASSES))


def create_objects(*boxes, label=1, **fields):
    return Objects.from_dicts([{"bbox": box, "category_id": label, **fields} for box in boxes])


def create_sample(*boxes, tags=(), size=(96, 64), seed=0, **fields):
    """Return an image of noise. `fields` go to each of its boxes."""
    pixels = np.random.default_rng(seed).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    return Sample(InMemoryImage(pixels), *size, create_objects(*boxes, **fields), tuple(tags))


def collate_samples(model, *samples):
    """Return a training batch of whole images. The boxed ones must come first."""
    inputs = []
    for sample in samples:
        size = (sample.width, sample.height)
        objects = replace(sample.objects, boxes=sample.objects.boxes / (size * 2))
        image = ImageInput(sample.read_pixels(), (0, 0, *size), size)
        inputs.append(DetectionInput(sample, image, objects))
    images = ImageCollator(model.encoder).collate_images([entry.image for entry in inputs])
    return collate_targets(inputs, images)


def collate_test_samples(model, *samples):
    return collate_samples(model, *samples)._replace(targets=None)


def sample_boxes(*shape, size=(50, 50)):
    """Return (*shape, 4) random boxes within a width and height."""
    return (torch.rand(*shape, 2, 2) * torch.tensor(size)).sort(-2).values.flatten(-2)
