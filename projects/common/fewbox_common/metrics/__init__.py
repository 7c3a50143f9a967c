"""Scoring predictions against ground truth. Nothing here imports torch."""

METRICS = ("coco", "voc", "ilsvrc")
