"""The paper's augmentation, which is DETR's, and that of the students."""

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.data import transforms as T
from detectron2.data.detection_utils import build_augmentation
from detectron2.structures import Boxes, Instances

from fewbox_common.data.batch import ImageInput
from fewbox_common.data.cache import Cache
from fewbox_common.data.samples import DatasetDict, Sample
from group_rcnn.data.mappers import MAPPER_REGISTRY, ClickMapper
from group_rcnn.paper.strong_augmentation import augment_strongly


def _build_resizing(cfg: CfgNode, is_train: bool) -> list[T.Augmentation]:
    """Outside training, detectron2's own would still draw from NumPy's global generator."""
    if is_train:
        return build_augmentation(cfg, True)
    return [T.ResizeShortestEdge(cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST, "range")]


@MAPPER_REGISTRY.register()
class AugmentingMapper(ClickMapper):
    """detectron2's resizing and flipping. With INPUT.CROP, half the images are cropped first."""

    def __init__(self, cfg: CfgNode, is_train: bool, cache: Cache | None = None) -> None:
        super().__init__(cfg, is_train, cache)
        steps, crop = _build_resizing(cfg, is_train), cfg.INPUT.CROP
        if is_train and crop.ENABLED:
            resize = T.ResizeShortestEdge(crop.SHORT_SIDES, sample_style="choice")
            cropping = T.AugmentationList([resize, T.RandomCrop(crop.TYPE, crop.SIZE)])
            steps.insert(0, T.RandomApply(cropping, 0.5))
        self.augmentation = T.AugmentationList(steps)

    def render(self, sample: Sample, boxes: np.ndarray) -> tuple[ImageInput, np.ndarray]:
        self.augmentation(data := T.AugInput(sample.read_pixels(), boxes=boxes))
        return ImageInput(np.array(data.image), (0, 0, sample.width, sample.height)), data.boxes


class StudentMapper:
    """Returns the input dict of detectron2's own detectors."""

    def __init__(self, cfg: CfgNode, is_train: bool, is_strong: bool = False) -> None:
        self.augmentation = T.AugmentationList(_build_resizing(cfg, is_train))
        self.is_strong = is_strong

    def __call__(self, sample: Sample) -> DatasetDict:
        objects = sample.objects[sample.objects.is_example]
        self.augmentation(data := T.AugInput(sample.read_pixels(), boxes=objects.boxes))
        pixels, boxes = np.array(data.image), data.boxes
        if self.is_strong:
            pixels, boxes = augment_strongly(pixels, boxes)
        targets = Instances(pixels.shape[:2], gt_classes=torch.from_numpy(objects.classes))
        targets.gt_boxes = Boxes(torch.from_numpy(boxes))
        targets.gt_boxes.clip(targets.image_size)
        return {
            "image": torch.from_numpy(pixels).permute(2, 0, 1),
            "instances": targets[targets.gt_boxes.nonempty()],
            "width": sample.width,
            "height": sample.height,
        }
