"""What the positions of clicks say about a box. In labelling, it reweights a stage's edges.

A stage trains on clicks that may fall anywhere, and on few crowded objects. So it gives too little
weight to a careful click, and to a neighbour's.

R: boxes. G: samples along a side of an RoI. M: neighbouring clicks. Axes of size 2 are (x, y),
then (low, high). Offsets run from -0.5 to 0.5 across an RoI.
"""

import math

import torch
from detectron2.config import CfgNode
from torch import Tensor

from fewbox_common.modeling.edges import RoIs
from group_rcnn.lite.click_context import ClickContext

CAREFUL_WEIGHT = 1.5  # of a careful user's clicks, since a stage is overconfident
MIN_UNIFORM_FRACTION = 0.05  # every user has some stray clicks
MIN_DEVIATION = 0.05  # of a box's size: the edges' offsets are no finer
MIN_LENGTH = 0.03  # of a box, in its RoI
NESTING_RADIUS = 0.4  # of a box's size: a neighbour this near its center is nested
RADIUS_BLUR, EDGE_BLUR = 0.08, 0.05  # of a box's size
MIN_NESTED_FRACTION = 0.05
CROWDING_PENALTY = 0.08  # of a box's score, with a neighbour's click at its center


def compute_click_density(central_density: Tensor, uniform_fraction: float) -> Tensor:
    fraction = max(uniform_fraction, MIN_UNIFORM_FRACTION)
    return (1 - fraction) * central_density + fraction


def compute_central_density(offsets: Tensor, deviation: float) -> Tensor:
    """Along one axis. `offsets` from the center and `deviation` are fractions of the box's size."""
    deviation = max(deviation, MIN_DEVIATION)
    exponent = -0.5 * (offsets / deviation).square().clamp(max=80)
    return exponent.exp() / (deviation * math.sqrt(2 * math.pi))


def compute_crowding_penalty(context: ClickContext, boxes: Tensor) -> Tensor:
    """Return a factor on the score of (R, 4) boxes: crowded ones fail more than stages predict."""
    rois = RoIs.from_boxes(boxes, 1, torch.zeros_like(boxes[:, 0]))
    centerness = (-2 * rois.map_from_image(context.neighbour_points).square().sum(1)).exp()
    return 1 - CROWDING_PENALTY * (centerness * context.neighbour_kinds[..., 1]).amax(1)


class ClickEvidence:
    def __init__(self, cfg: CfgNode) -> None:
        self.deviation = cfg.INPUT.CLICK_DEVIATION
        self.training_fraction = cfg.INPUT.UNIFORM_CLICK_SHARE
        self.roi_scale = cfg.MODEL.EDGE_HEADS.CONTEXT
        nested = min(max(cfg.MODEL.EDGE_HEADS.NESTED_SHARE, MIN_NESTED_FRACTION), 0.5)
        self.nesting_cost = math.log((1 - nested) / nested)

    def reweight_edges(
        self, context: ClickContext, rois: RoIs, log_probabilities: Tensor, offsets: Tensor
    ) -> Tensor:
        """Return new (R, 2, G, 2) probabilities, for edges at `offsets`."""
        clicks = rois.map_from_image(context.points[..., None])  # (R, 2, 1)
        enclosed = self._mark_enclosed_neighbours(context, rois, clicks, offsets)
        low, high = (log_probabilities - self.nesting_cost * enclosed).unbind(-1)
        pairs = low[..., :, None] + high[..., None, :]  # (R, 2, G, G)
        pairs = pairs + self._compute_log_odds(context.batch.uniform_fraction, clicks, offsets)
        probabilities = pairs.flatten(2).softmax(2).view_as(pairs)
        return torch.stack([probabilities.sum(3), probabilities.sum(2)], -1)

    def _compute_log_odds(self, fraction: float, clicks: Tensor, offsets: Tensor) -> Tensor:
        """Return (R, 2, G, G): the click's log density for this user, less that in training."""
        low, high = offsets[..., :, None, 0], offsets[..., None, :, 1]
        from_center = (clicks[..., None] - (low + high) / 2) / (high - low).clamp(min=MIN_LENGTH)
        central = compute_central_density(from_center, self.deviation)
        user, training = (
            compute_click_density(central, f) for f in (fraction, self.training_fraction)
        )
        return (CAREFUL_WEIGHT if fraction < self.training_fraction else 1) * (
            user / training
        ).log()

    def _mark_enclosed_neighbours(
        self, context: ClickContext, rois: RoIs, clicks: Tensor, offsets: Tensor
    ) -> Tensor:
        """Return (R, 2, G, 2), from 0 to 1: whether an edge there encloses a click of the class."""
        others = rois.map_from_image(context.neighbour_points)  # (R, 2, M)
        is_aligned = ((NESTING_RADIUS - self.roi_scale * others.abs()) / RADIUS_BLUR).sigmoid()
        is_obstacle = is_aligned.flip(1) * context.neighbour_kinds[:, None, :, 1]
        outward = torch.arange(-1, 2, 2, device=offsets.device)[:, None]
        is_on_side = (others - clicks)[:, :, None] * outward > 0  # (R, 2, 2, M)
        beyond = (offsets[..., None] - others[:, :, None, None]) * outward * self.roi_scale
        weights = (is_obstacle[:, :, None] * is_on_side)[:, :, None]
        return ((beyond / EDGE_BLUR).sigmoid() * weights).amax(-1)
