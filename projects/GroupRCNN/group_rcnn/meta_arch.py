"""The model: backbone -> neck -> proposal generator -> ROI heads."""

from detectron2.config import CfgNode
from detectron2.modeling import META_ARCH_REGISTRY, build_proposal_generator, build_roi_heads
from torch import Tensor, nn

from fewbox_common.modeling.encoder import Encoder
from group_rcnn.data.batch import ClickBatch, ClickBoxes


@META_ARCH_REGISTRY.register()
class GroupRCNN(nn.Module):
    """Returns a box for each query of a `ClickBatch` or, in training, a dict of losses.

    - `proposal_generator(features, batch)` returns `ProposalGroups` and a dict of losses.
    - `roi_heads.compute_losses(features, batch, groups)` returns a dict of losses.
    - `roi_heads(features, batch, groups)` returns (B, Q, 4) boxes and (B, Q) scores.
    """

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.encoder = Encoder(cfg)
        self.proposal_generator = build_proposal_generator(cfg, self.encoder.output_shape())
        self.roi_heads = build_roi_heads(cfg, self.encoder.output_shape())

    def forward(self, batch: ClickBatch) -> ClickBoxes | dict[str, Tensor]:
        features = self.encoder(batch.images)
        groups, losses = self.proposal_generator(features, batch)
        if self.training:
            return losses | self.roi_heads.compute_losses(features, batch, groups)
        boxes, scores = self.roi_heads(features, batch, groups)
        return ClickBoxes(boxes.float(), scores.float(), groups)
