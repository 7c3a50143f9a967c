"""CS-R-FCN as published. Importing this registers its parts."""

from csrfcn.paper.backbone import ConcatNeck, DeformableResNetTrunk
from csrfcn.paper.cs_rpn import CSRPN
from csrfcn.paper.roi_heads import DecoupledROIHeads

__all__ = ["CSRPN", "ConcatNeck", "DecoupledROIHeads", "DeformableResNetTrunk"]
