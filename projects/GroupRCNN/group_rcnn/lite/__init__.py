"""The default labeller's proposal generator and ROI heads, which train in minutes on a CPU."""

from group_rcnn.lite.edge_heads import EdgeCascadeHeads
from group_rcnn.lite.size_proposals import SizeProposals

__all__ = ["EdgeCascadeHeads", "SizeProposals"]
