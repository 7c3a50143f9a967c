"""The model: backbone -> neck -> proposal generator -> ROI heads."""

from detectron2.config import CfgNode
from detectron2.modeling import META_ARCH_REGISTRY, build_proposal_generator, build_roi_heads
from torch import Tensor, nn

from csrfcn.data.batch import DetectionBatch, Detections
from fewbox_common.modeling.encoder import Encoder


@META_ARCH_REGISTRY.register()
class CSRFCN(nn.Module):
    """A two-stage detector for boxed and tagged images. With targets, it returns a dict of losses.

    - `proposal_generator(features, batch)` returns `Proposals` and a dict of losses.
    - `roi_heads.compute_losses(features, batch, proposals)` returns a dict of losses.
    - `roi_heads(features, batch, proposals)` returns (B, K, 4) boxes and (B, K, classes) scores.
    - `roi_heads.select_detections(boxes, scores)` is for the predictor: NMS on one image's arrays.
    """

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.encoder = Encoder(cfg)
        self.proposal_generator = build_proposal_generator(cfg, self.encoder.output_shape())
        self.roi_heads = build_roi_heads(cfg, self.encoder.output_shape())

    def forward(self, batch: DetectionBatch) -> Detections | dict[str, Tensor]:
        features = self.encoder(batch.images)
        proposals, losses = self.proposal_generator(features, batch)
        if batch.targets:
            return losses | self.roi_heads.compute_losses(features, batch, proposals)
        boxes, scores = self.roi_heads(features, batch, proposals)
        scores = scores if batch.class_indices is None else scores[..., batch.class_indices]
        is_valid = proposals.is_valid & (boxes[..., 2:] > boxes[..., :2]).all(-1)
        return Detections(boxes, (scores * is_valid[..., None]).clamp(max=1), proposals)
