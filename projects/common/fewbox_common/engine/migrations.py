"""Upgrading a saved model's description and weights, one format version at a time."""

import re
from typing import Any

from fewbox_common.data.cache import Tensors

type SavedModel = tuple[dict[str, Any], Tensors]  # the content of model.json and of the weights

VERSION_2_WEIGHT_NAMES = {
    r"^encoder\.trunk\.": "encoder.backbone.",
    r"\.to_quality\.": ".to_iou.",
    r"\.from_hints\.": ".from_layout.",
    r"\.from_likeness\.": ".from_similarity.",
    r"\.make_kernels\.": ".to_kernels.",
    r"\.pixel_reader\.": ".pixel_encoder.",
    r"\.trust_weights$": ".blend_weights",
    r"\.trusts_sam$": ".uses_sam",
    r"^(?=sam\.|calibration\.)": "postprocessor.",
    r"^(?!postprocessor\.)": "model.",
}


def migrate_version_1(description: dict[str, Any], weights: Tensors) -> SavedModel:
    """Version 2 adds `class_ids`, and separates the postprocessor's weights from the model's."""
    for pattern, replacement in VERSION_2_WEIGHT_NAMES.items():
        weights = {re.sub(pattern, replacement, name): tensor for name, tensor in weights.items()}
    class_ids = dict.fromkeys(description["classes"])
    return description | {
        "class_ids": class_ids,
        "validation": description.get("trials", []),
    }, weights


MIGRATIONS = {1: migrate_version_1}  # by the version that each one reads
FORMAT_VERSION = max(MIGRATIONS) + 1


def migrate_model(description: dict[str, Any], weights: Tensors) -> SavedModel:
    for version in range(description["format_version"], FORMAT_VERSION):
        description, weights = MIGRATIONS[version](description, weights)
    return description, weights
