"""Decoding images, and resolving their names to files."""

from fewbox_common.images.decoding import read_image

__all__ = ["read_image"]
