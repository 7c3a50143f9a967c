"""The lite ROI heads: a cascade of edge stages, in which each group regresses its own object.

B: images. Q: clicks. n: candidates of each, as in fusion.py. R: rows, as in click_context.py.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY
from torch import Tensor, nn

from fewbox_common.data.batch import Features
from fewbox_common.errors import UserError
from fewbox_common.geometry import compute_areas, compute_iou, compute_sizes
from fewbox_common.modeling.edges import jitter_boxes
from fewbox_common.ops.boxes import gather_rows
from group_rcnn.data.batch import PADDING_GREY, ClickBatch, ProposalGroups
from group_rcnn.lite.click_context import ClickContext
from group_rcnn.lite.click_evidence import compute_crowding_penalty
from group_rcnn.lite.edge_stage import EdgeStage, PixelEncoder
from group_rcnn.lite.ensemble import build_ensemble
from group_rcnn.lite.fusion import blend_by_size, fuse_candidates, score_by_agreement

CLICK_CHUNK_SIZE = 32  # bounds the memory, however many clicks an image has
PIXEL_START_SCALES = (0.85, 1.2)  # the pixel stage starts from the fused box at each of these
CONVERGED_IOU = 0.95  # starts that agree this well get no further pixel pass
ENSEMBLE_PIXEL_FRACTION = 0.25  # of a step's boxes train an ensemble's pixel stage, to save time
AREA_NOISE = 1.5  # on the log of a box's area: small boxes are preferred, and any can be chosen


@ROI_HEADS_REGISTRY.register()
class EdgeCascadeHeads(nn.Module):
    """A coarse stage, a fine stage run twice, and a stage that also reads pixels.

    If the neck gives several maps, each has its own coarse and fine stages, and outside training
    its own part of each group.
    """

    def __init__(self, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> None:
        super().__init__()
        heads = cfg.MODEL.EDGE_HEADS
        ((self.feature, shape),) = input_shape.items()
        self.jitter, self.dropout, self.stride = heads.JITTER, heads.DROPOUT, shape.stride
        self.pixel_passes, self.members = cfg.MODEL.PIXEL_NET.PASSES, cfg.MODEL.NECK.MAPS or 1
        if cfg.MODEL.SIZE_PROPOSALS.GROUP_SIZE % self.members:
            raise UserError(
                "MODEL.SIZE_PROPOSALS.GROUP_SIZE must be a multiple of MODEL.NECK.MAPS."
            )
        self.class_embedding = nn.Embedding(cfg.MODEL.ROI_HEADS.NUM_CLASSES, shape.channels)
        nn.init.normal_(self.class_embedding.weight, std=0.3)
        self.coarse = build_ensemble(partial(EdgeStage, cfg, shape.channels), self.members)
        self.fine = build_ensemble(partial(EdgeStage, cfg, shape.channels), self.members)
        self.pixel = EdgeStage(cfg, shape.channels, PixelEncoder(cfg))

    def forward(
        self, features: Features, batch: ClickBatch, groups: ProposalGroups
    ) -> tuple[Tensor, Tensor]:
        maps, batch = self._arrange_maps(features), _center_pixels(batch)
        chunks = (part.split(CLICK_CHUNK_SIZE, 1) for part in (groups.click_indices, groups.boxes))
        results = [self._predict_chunk(batch, maps, *chunk) for chunk in zip(*chunks, strict=True)]
        boxes, scores = (torch.cat(parts, 1) for parts in zip(*results, strict=True))
        return boxes, scores

    def compute_losses(
        self, features: Features, batch: ClickBatch, groups: ProposalGroups
    ) -> dict[str, Tensor]:
        maps, indices, losses = self._arrange_maps(features), groups.click_indices, {}
        repeats, is_valid = groups.boxes.shape[2], batch.is_query.gather(1, indices)
        weights = is_valid / (repeats * is_valid.sum().clamp(min=1))

        def run_stage(name: str, stage: EdgeStage, context: ClickContext, rows: Tensor) -> Tensor:
            """`rows` hold a box, its target and its loss weight. Return them with new boxes."""
            is_flipped = torch.rand_like(rows[:, 0]) < 0.5
            embeddings = self.class_embedding(context.classes)
            refinement = stage(context, embeddings, rows[:, :4], is_flipped, rows[:, 4:8])
            losses[f"loss_{name}"] = (refinement.losses * rows[:, 8]).sum()
            return torch.cat([jitter_boxes(refinement.boxes, self.jitter), rows[:, 4:]], 1)

        batch = _center_pixels(batch) if self.members == 1 else batch
        context = ClickContext(batch, maps, self.stride, indices, repeats, is_train=True)
        labels = torch.cat([gather_rows(batch.boxes, indices), weights[..., None]], 2)
        boxes = groups.boxes.transpose(1, 2).flatten(0, 2).repeat(self.members, 1)
        rows = torch.cat([boxes, context.expand_rows(labels)], 1)
        rows = run_stage("coarse", self.coarse, context, rows)
        rows = run_stage("fine1", self.fine, context, rows)
        if self.members == 1:
            rows = run_stage("fine2", self.fine, context, rows)
        else:  # each chosen row of the first member gets its own copy of its image
            chosen = _choose_small_boxes(rows[: len(rows) // self.members])
            images, clicks = chosen // (repeats * indices.shape[1]), chosen % indices.shape[1]
            batch, rows = _center_pixels(batch.select_images(images)), rows[chosen]
            maps, indices = maps[:1].index_select(1, images), indices[images, clicks, None]
            context = ClickContext(batch, maps, self.stride, indices, 1, is_train=True)
        run_stage("pixel", self.pixel, context, rows)
        return losses

    def _arrange_maps(self, features: Features) -> Tensor:
        """Return (members, B, H, W, C)."""
        maps = F.dropout2d(features[self.feature], self.dropout, self.training)
        return maps.permute(0, 2, 3, 1).contiguous().unflatten(0, (self.members, -1))

    def _predict_chunk(
        self, batch: ClickBatch, maps: Tensor, indices: Tensor, proposals: Tensor
    ) -> tuple[Tensor, Tensor]:
        def refine(
            stage: EdgeStage, starts: Tensor, turns: range, columns: Tensor | slice
        ) -> Tensor:
            own_maps = maps[:1] if stage is self.pixel else maps
            repeats = starts.shape[2] // len(own_maps)
            context = ClickContext(batch, own_maps, self.stride, indices[:, columns], repeats)
            return self._run_passes(stage, context, starts[:, columns], turns)

        scales = batch.scales[:, None]
        coarse = refine(self.coarse, proposals, range(1), slice(None))
        # A box smaller than a cell of the map keeps its coarse candidates.
        is_large = (compute_sizes(coarse[..., :4]) * scales[:, None]).amax((2, 3)) >= self.stride
        run_fine = partial(refine, self.fine, coarse, range(1, 3))
        fine = _update_where(is_large, coarse.repeat(1, 1, 2, 1), run_fine)
        fused = fuse_candidates(fine)
        boxes = fused[..., :4]
        starts = [boxes.lerp(boxes.roll(2, -1), (1 - scale) / 2) for scale in PIXEL_START_SCALES]
        passes = [refine(self.pixel, torch.stack(starts, 2), range(1), slice(None))]
        for turn in range(1, self.pixel_passes):  # a converged click repeats its last candidates
            is_open = compute_iou(passes[-1][:, :, 0, :4], passes[-1][:, :, -1, :4]) < CONVERGED_IOU
            run_pass = partial(refine, self.pixel, passes[-1], range(turn, turn + 1))
            passes.append(_update_where(is_open, passes[-1], run_pass))
        fused = blend_by_size(fused, fuse_candidates(torch.cat(passes, 2)), scales)
        context = ClickContext(batch, maps[:1], self.stride, indices, 1)
        penalties = compute_crowding_penalty(context, fused[..., :4].flatten(0, 1)).view_as(indices)
        return fused[..., :4], score_by_agreement(fused, torch.cat([fine, *passes], 2)) * penalties

    def _run_passes(
        self, stage: EdgeStage, context: ClickContext, starts: Tensor, turns: range
    ) -> Tensor:
        """Return the candidates of all `turns`. Alternate starts are flipped in alternate turns."""
        members, _, repeats, _ = context.shape
        boxes = starts[..., :4].unflatten(2, (members, -1)).permute(2, 0, 3, 1, 4).flatten(0, 3)
        slots = torch.arange(members * repeats, device=boxes.device).view(members, 1, repeats, 1)
        embeddings, results = self.class_embedding(context.classes), []
        for turn in turns:
            is_flipped = ((slots + turn) % 2 == 1).expand(context.shape).flatten()
            boxes, ious, _ = stage(context, embeddings, boxes, is_flipped)
            candidates = torch.cat([boxes, ious[:, None]], 1).view(*context.shape, 5)
            results.append(candidates.permute(1, 3, 0, 2, 4).flatten(2, 3))
        return torch.cat(results, 2)


def _center_pixels(batch: ClickBatch) -> ClickBatch:
    return batch._replace(pixels=batch.pixels.float().sub_(PADDING_GREY))


def _update_where(mask: Tensor, candidates: Tensor, compute: Callable[..., Tensor]) -> Tensor:
    """Replace (B, Q, n, 5) `candidates` by `compute(columns)` where the (B, Q) `mask` is set.

    A CPU computes only the columns that need it. A GPU computes all, to avoid a synchronisation.
    """
    if not mask.is_cpu:
        return compute(slice(None)).where(mask[..., None, None], candidates)
    if not len(columns := mask.any(0).nonzero()[:, 0]):
        return candidates
    updated = candidates.index_copy(1, columns, compute(columns))
    return updated.where(mask[..., None, None], candidates)


def _choose_small_boxes(rows: Tensor) -> Tensor:
    """Return random indices of training `rows`, which favour those with small targets."""
    keys = compute_areas(rows[:, 4:8]).log() + AREA_NOISE * torch.randn_like(rows[:, 0])
    count = math.ceil(ENSEMBLE_PIXEL_FRACTION * len(rows))
    return keys.where(rows[:, 8] > 0, math.inf).topk(count, largest=False).indices
