"""The shipped configs, and the keys that the documentation names."""

import pytest
import torch
from detector_helpers import PRESETS, create_config
from detectron2.modeling import build_model

from csrfcn.config import PROJECT
from fewbox_common.config.loading import get_config_value, iter_config, require_supported_keys
from fewbox_common.errors import UserError

PRESET_NAMES = sorted(path.name for path in PRESETS.glob("*.yaml"))
COMMON_KEYS = """SEED OUTPUT_DIR CACHE.DIR CACHE.MAX_GB DATASETS.IMAGES DATASETS.TRAIN DATASETS.TEST
    MODEL.WEIGHTS MODEL.TRUNK.NAME MODEL.TRUNK.WEIGHTS MODEL.TRUNK.OUT_INDICES
    MODEL.TRUNK.TUNED_LEVELS MODEL.RPN.TAGGED_TOPK MODEL.HIERARCHY.WORDNET MODEL.HIERARCHY.SENSES
    MODEL.HIERARCHY.KEEP_ANCESTOR_SAMPLES DATALOADER.TAGGED_SHARE SOLVER.EPOCHS SOLVER.MIN_ITER
    SOLVER.MAX_ITER SOLVER.BASE_LR SOLVER.IMS_PER_BATCH SOLVER.SMALL_STEPS SOLVER.HELD_OUT_SHARE
    SOLVER.HELD_OUT_OBJECTS TEST.CONFIDENT_SCORE TEST.DETECTIONS_PER_IMAGE"""
LITE_KEYS = """INPUT.VIEWS.SIDE INPUT.VIEWS.PER_IMAGE INPUT.VIEWS.MAX_TOTAL INPUT.VIEWS.OBJECT_SIDE
    MODEL.EDGE_ROI_HEADS.TAG_RULE MODEL.CENTRE_PROPOSALS.WIDTH MODEL.ROI_HEADS.NMS_THRESH_TEST"""
PAPER_KEYS = """INPUT.SQUARE_SIDE MODEL.DECOUPLED_HEADS.SOFT_NMS_SIGMA MODEL.ANCHOR_GENERATOR.SIZES
    MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE SOLVER.DROP_EPOCHS SOLVER.MOMENTUM"""


@pytest.mark.parametrize("name", PRESET_NAMES)
def test_every_preset_builds_and_changes_only_keys_that_it_reads(name):
    cfg, defaults = create_config(PRESETS / name), PROJECT.create_default_config()
    changed = [key for key, value in iter_config(cfg) if value != get_config_value(defaults, key)]
    require_supported_keys(PROJECT, cfg, changed)
    cfg.MODEL.DEVICE = "meta"  # allocates no weights
    with torch.device("meta"):
        assert any(parameter.requires_grad for parameter in build_model(cfg).parameters())


@pytest.mark.parametrize(
    ("name", "accepted", "refused"),
    [("default.yaml", LITE_KEYS, PAPER_KEYS), ("paper.yaml", PAPER_KEYS, LITE_KEYS)],
    ids=["default", "paper"],
)
def test_documented_keys_are_accepted_only_where_they_have_an_effect(name, accepted, refused):
    cfg = create_config(PRESETS / name)
    require_supported_keys(PROJECT, cfg, [*COMMON_KEYS.split(), *accepted.split()])
    for key in refused.split():
        with pytest.raises(UserError, match=f"{key} has no effect"):
            require_supported_keys(PROJECT, cfg, [key])
