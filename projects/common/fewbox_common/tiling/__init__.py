"""Splitting large images into tiles, and merging their detections. Needs no torch."""
