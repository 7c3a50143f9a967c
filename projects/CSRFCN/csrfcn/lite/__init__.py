"""The default detector's proposal generator and ROI heads, which train in minutes on a CPU."""

from csrfcn.lite.centre_proposals import CentreProposals
from csrfcn.lite.edge_roi_heads import EdgeROIHeads

__all__ = ["CentreProposals", "EdgeROIHeads"]
