"""Group R-CNN: clicks to boxes. Importing this registers its parts in detectron2."""

from group_rcnn import lite, paper
from group_rcnn.config import PROJECT, add_group_rcnn_config
from group_rcnn.data.datasets import register_datasets
from group_rcnn.meta_arch import GroupRCNN

__all__ = ["PROJECT", "GroupRCNN", "add_group_rcnn_config", "lite", "paper"]

register_datasets()
