"""Group R-CNN as published. Importing this registers its parts."""

from group_rcnn.paper.group_heads import GroupCascadeHeads
from group_rcnn.paper.group_proposals import GroupProposals
from group_rcnn.paper.mapper import AugmentingMapper
from group_rcnn.paper.pyramid import PyramidNeck
from group_rcnn.paper.student_models import FCOSStudent

__all__ = ["AugmentingMapper", "FCOSStudent", "GroupCascadeHeads", "GroupProposals", "PyramidNeck"]
