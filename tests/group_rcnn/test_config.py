"""The table of supported keys, against the shipped configs and the keys that the code reads."""

import pytest
import torch
from detectron2.config import CfgNode
from detectron2.modeling import build_model
from labeller_helpers import create_config
from paper_helpers import CONFIGS, RECIPE, TRAIN_NET, get_tiny_overrides, run_in_process
from paths import TINY_LABELLER_CONFIG

from fewbox_common.config.loading import iter_config, require_supported_keys
from fewbox_common.errors import UserError
from group_rcnn.config import PROJECT

DEFAULTS = dict(iter_config(PROJECT.create_default_config()))
FCOS = CONFIGS / "students/fcos_R_50_FPN_1x.yaml"
FASTER_RCNN = CONFIGS / "students/faster_rcnn_R_50_FPN_strong.yaml"
# A tiny run on a CPU does not reach the code that reads these.
READ_ELSEWHERE = {
    "VERSION",  # detectron2's merge_from_file
    "CUDNN_BENCHMARK",  # detectron2's default_setup
    "DATALOADER.NUM_WORKERS",  # on a GPU
    "SOLVER.GROW_BATCH",  # with several processes
    "SOLVER.AMP.ENABLED",  # tested with the devices
}


def is_supported(cfg, key):
    try:
        require_supported_keys(PROJECT, cfg, [key])
    except UserError:
        return False
    return True


@pytest.mark.parametrize(
    "path",
    sorted({*CONFIGS.rglob("*.yaml")} - {*CONFIGS.glob("base/*")}),
    ids=lambda path: path.stem,
)
def test_every_shipped_config_builds_and_sets_only_supported_keys(path):
    cfg = create_config("MODEL.PRETRAINED", False, "MODEL.DEVICE", "cpu", path=path)
    changed = [key for key, value in iter_config(cfg) if value != DEFAULTS[key]]
    assert [key for key in changed if not is_supported(cfg, key)] == []
    cfg.MODEL.DEVICE = "meta"
    with torch.device("meta"):
        assert any(parameter.requires_grad for parameter in build_model(cfg).parameters())


@pytest.fixture
def read_keys(monkeypatch):
    """The set of keys that code reads from the configs that scripts load."""
    keys = set()

    def set_prefixes(node, prefix=""):
        vars(node)["prefix"] = prefix  # clones keep it
        for name, child in node.items():
            if isinstance(child, CfgNode):
                set_prefixes(child, f"{prefix}{name}.")
        return node

    def record_key(node, name):
        if "prefix" in vars(node):
            keys.add(vars(node)["prefix"] + name)
        return dict.__getitem__(node, name)

    def load_config(project, path, overrides):
        return set_prefixes(create_config(*overrides, path=path))

    monkeypatch.setattr("fewbox_common.engine.script.load_config", load_config)
    monkeypatch.setattr(CfgNode, "__getitem__", record_key)
    return keys


STUDENT = "SOLVER.MAX_ITER 4 DATASETS.PSEUDO_BOXES {task}/points_truth.json"


@pytest.mark.parametrize(
    ("path", "overrides"),
    [
        (TINY_LABELLER_CONFIG, "SOLVER.MAX_ITER 6"),
        (RECIPE, "SOLVER.MAX_ITER 6 SOLVER.HELD_OUT_SHARE 0.1"),
        (RECIPE, "SOLVER.MAX_ITER 6 SOLVER.HELD_OUT_SHARE 0.1 MODEL.GROUP_HEADS.SAMPLE_ROIS True"),
        (FCOS, STUDENT),
        (FASTER_RCNN, f"{STUDENT} SOLVER.EPOCHS 1"),
    ],
    ids=["lite", "paper", "ablation", "fcos", "faster_rcnn"],
)
def test_every_supported_key_is_read(task, tmp_path, read_keys, path, overrides):
    test_file = task / ("points_truth.json" if "students" in path.parts else "points.json")
    options = [] if path == TINY_LABELLER_CONFIG else get_tiny_overrides(path)
    options += [word.format(task=task) for word in overrides.split()]
    options += ["DATASETS.TRAIN", f"('{task}/boxes.json',)", "DATASETS.TEST", f"('{test_file}',)"]
    options += ["DATASETS.IMAGES", task / "images", "OUTPUT_DIR", tmp_path]
    run_in_process(TRAIN_NET, "--config-file", path, *options)
    unread, cfg = DEFAULTS.keys() - read_keys - READ_ELSEWHERE, create_config(*options, path=path)
    assert [key for key in sorted(unread) if is_supported(cfg, key)] == []
