"""Refining each box with SAM 2.1 tiny. It needs the optional `transformers`."""

from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from torch import Tensor, nn

from fewbox_common.config.devices import DTYPES
from fewbox_common.data.batch import ImageInput
from fewbox_common.data.cache import Cache
from fewbox_common.errors import UserError
from fewbox_common.modeling.weights import find_weights_directory, format_offline_hint

HUB_NAME = "facebook/sam2.1-hiera-tiny"
SIDE = 1024
MEAN, STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
PROMPT_CHUNK_SIZE = 8
MAX_GROWTH = 0.3  # of a box's size on each side; parts of a mask further out are ignored


class SamRefiner(nn.Module):
    """Prompts SAM with boxes and their clicks, and boxes its masks. Nothing in it trains."""

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.dtype = DTYPES[cfg.MODEL.PRECISION]
        self.network = _build_sam(cfg).requires_grad_(False).to(cfg.MODEL.DEVICE, self.dtype)

    def forward(
        self, image: ImageInput, boxes: Tensor, points: Tensor, cache: Cache | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return SAM's (N, 4) boxes and (N,) scores on the CPU, for at least one prompt."""
        key, device = f"{image.cache_key} SAM {self.dtype}", self.network.device
        if not (embeddings := cache and image.cache_key and cache.load(key)):
            embeddings = self._embed_image(image.pixels)
            if cache and image.cache_key:
                cache.store(key, embeddings)
        levels = [embeddings[name].to(device) for name in sorted(embeddings)]
        scale, results, scores = SIDE / torch.tensor(image.size, device=device), [], []
        for rows in torch.cat([boxes, points], 1).to(device).split(PROMPT_CHUNK_SIZE):
            output = self.network.eval()(
                image_embeddings=levels,
                input_boxes=(rows[:, :4] * scale.repeat(2))[None],
                input_points=(rows[:, 4:] * scale)[None, :, None],
                multimask_output=False,
            )
            logits = output.pred_masks[0, :, 0].float()
            results.append(compute_mask_boxes(logits, rows[:, :4], image.size))
            scores.append(output.iou_scores[0, :, 0].float())
        return torch.cat(results).cpu(), torch.cat(scores).cpu()

    def _embed_image(self, pixels: np.ndarray) -> dict[str, Tensor]:
        square = torch.from_numpy(cv2.resize(pixels, (SIDE, SIDE))).to(self.network.device).float()
        normalized = (square - square.new_tensor(MEAN)) / square.new_tensor(STD)
        images = normalized.permute(2, 0, 1)[None].to(self.dtype)
        levels = self.network.eval().get_image_embeddings(images)
        return {str(index): level for index, level in enumerate(levels)}


def compute_mask_boxes(logits: Tensor, prompts: Tensor, size: tuple[int, int]) -> Tensor:
    """Return the boxes of (N, h, w) masks that span the image. An empty mask keeps its prompt."""
    margin = MAX_GROWTH * (prompts[:, 2:] - prompts[:, :2])
    low, high = prompts[:, :2] - margin, prompts[:, 2:] + margin
    is_near = []
    for axis, cells in enumerate((logits.shape[2], logits.shape[1])):
        starts = torch.arange(cells + 1, device=logits.device) * size[axis] / cells
        is_near.append((starts[1:] > low[:, axis, None]) & (starts[:-1] < high[:, axis, None]))
    logits = logits.where(is_near[0][:, None] & is_near[1][:, :, None], logits.clamp(max=-1))
    boxes = prompts.clone()
    for axis in (0, 1):
        profile = F.interpolate(logits.amax(1 + axis)[:, None], size[axis], mode="linear")[:, 0] > 0
        first, last = (side.byte().argmax(1) for side in (profile, profile.flip(1)))
        ends = torch.stack([first, size[axis] - last], 1)
        boxes[:, axis::2] = ends.where(profile.any(1, keepdim=True), boxes[:, axis::2])
    return boxes


def _build_sam(cfg: CfgNode) -> Any:
    try:
        from transformers import Sam2Config, Sam2Model
    except ImportError as error:
        raise UserError(
            "This model uses SAM, which needs one more package: pip install transformers"
        ) from error
    if not cfg.MODEL.PRETRAINED:
        return Sam2Model(Sam2Config())  # its defaults are the tiny model's
    source = find_weights_directory(HUB_NAME, cfg.MODEL.SAM.WEIGHTS, "config.json") or HUB_NAME
    try:
        return Sam2Model.from_pretrained(source, use_safetensors=True)
    except (OSError, ValueError) as error:
        hint = format_offline_hint(HUB_NAME, "config.json")
        raise UserError(f"SAM could not be loaded from {source}.\n{hint}") from error
