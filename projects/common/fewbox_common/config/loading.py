"""Reading a config without running its code, and refusing the keys that nothing would read."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from operator import getitem
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import CfgNode

from fewbox_common.config.defaults import COMMON_KEYS
from fewbox_common.config.devices import resolve_device
from fewbox_common.config.project import Project
from fewbox_common.errors import UserError

CHOICES = {
    "SOLVER.OPTIMIZER": ("SGD", "AdamW"),
    "SOLVER.LR_SCHEDULER_NAME": ("WarmupMultiStepLR", "WarmupCosineLR"),
    "SOLVER.WARMUP_METHOD": ("linear", "constant"),
    "SOLVER.CLIP_GRADIENTS.CLIP_TYPE": ("value", "norm"),
}
RANGES = {  # inclusive bounds, for the keys that each pattern matches
    r"(UNIFORM|UNIFORM_CLICK|HELD_OUT|NESTED)_SHARE$|DROPOUT$": (0, 1),
    r"^SEED|BASE_LR$|LABEL_ZOOM$|VIEWS\.SIDE$": (0, math.inf),
    r"CHECKPOINT_PERIOD$|VIEWS\.(PER_IMAGE|MAX_TOTAL)$|NMS_TOPK_|IMS_PER_BATCH$": (1, math.inf),
}
COMPONENT_KEYS = {"MODEL.META_ARCHITECTURE", "INPUT.MAPPER"}
COMPONENT_KEYS |= {
    f"MODEL.{x}.NAME" for x in ("BACKBONE", "NECK", "PROPOSAL_GENERATOR", "ROI_HEADS")
}
# Matches the keys that only training reads.
TRAINING_KEY = re.compile(
    r"^(SOLVER|DATALOADER|DATASETS)\.|^MODEL\.WEIGHTS|PRETRAINED|EVAL_PERIOD|_TRAIN|LOSS|DROPOUT"
    r"|JITTER|TAG_RULE|TAGGED_TOPK|PER_IMAGE(?<!DETECTIONS_PER_IMAGE)|MAX_TOTAL|VARY_UP_TO|OBJECT_SIDE"
)
ALTERNATIVES = {
    "MODEL.BACKBONE.FREEZE_AT": "MODEL.TRUNK.TUNED_LEVELS",
    "MODEL.RESNETS.DEPTH": "MODEL.TRUNK.NAME",
    "INPUT.MIN_SIZE_TRAIN": "INPUT.VIEWS.SIDE or INPUT.SQUARE_SIDE",
    "SOLVER.STEPS": "SOLVER.DROP_EPOCHS, with WarmupMultiStepLR",
    "SOLVER.REFERENCE_WORLD_SIZE": "SOLVER.REFERENCE_BATCH",
}


def load_config(project: Project, path: Path | None, overrides: Sequence[str] = ()) -> CfgNode:
    """Merge a YAML file and KEY VALUE `overrides` into the defaults, and choose the device."""
    cfg, baseline = project.create_default_config(), project.create_default_config()
    merge_config(cfg, path, overrides)
    files = (file.resolve() for file in (list_config_files(path) if path else ()))
    merge_config(baseline, next((f for f in files if project.presets_directory in f.parents), None))
    inherited = {key: json.dumps(value) for key, value in iter_config(baseline)}  # tuples as lists
    changed = [key for key, value in iter_config(cfg) if json.dumps(value) != inherited[key]]
    require_supported_keys(project, cfg, [*changed, *overrides[::2]])
    resolve_device(cfg)
    return cfg


def merge_config(cfg: CfgNode, path: Path | None, overrides: Sequence[str] = ()) -> None:
    if path:
        try:
            cfg.merge_from_file(str(path), allow_unsafe=False)
        except (AssertionError, KeyError, TypeError, ValueError, yaml.YAMLError) as error:
            raise UserError(f"{path}: this config cannot be used: {error}") from error
    if len(overrides) % 2:
        raise UserError(f"Config overrides come in pairs, KEY VALUE: {' '.join(overrides)}")
    for key, value in zip(overrides[::2], overrides[1::2], strict=True):
        _apply_override(cfg, key, value)
    for (key, value), (pattern, (low, high)) in product(iter_config(cfg), RANGES.items()):
        if re.search(pattern, key) and not low <= value <= high:
            bounds = f"from {low} to {high}" if high < math.inf else f"{low} or more"
            raise UserError(f"{key} must be {bounds}, not {value}.")
    for key, choices in CHOICES.items():
        if (value := get_config_value(cfg, key)) not in choices:
            raise UserError(f"{key} is {' or '.join(choices)}, not {value!r}.")


def require_supported_keys(
    project: Project, cfg: CfgNode, keys: Sequence[str], is_training: bool = True
) -> None:
    """Refuse those of `keys` that the components which `cfg` selects do not read."""
    table = [*project.supported_keys.items(), *COMMON_KEYS.items()]
    values = {f"{key} {value}" for key, value in iter_config(cfg)}
    values |= {f"{key} nonzero" for key, value in iter_config(cfg) if value}
    supported: list[str] = []
    for condition, prefixes in table:
        words = condition.split()
        if {"INPUT.MAPPER", "MODEL.NECK.NAME"}.intersection(words).difference(supported):
            continue  # a student has neither, whatever their defaults are
        if values.issuperset(map(" ".join, zip(words[::2], words[1::2], strict=True))):
            supported += prefixes.split()
    for key in COMPONENT_KEYS & {*supported}:
        if not any(f"{key} {get_config_value(cfg, key)}" in condition for condition, _ in table):
            supported += ["MODEL", "INPUT", "TEST"]  # a user's own component may read any of them
    for key in keys:
        if TRAINING_KEY.search(key) and not is_training:
            raise UserError(
                f"{key} has no effect on a saved model, which does not train. Remove it."
            )
        if not any(f"{key}.".startswith(f"{prefix}.") for prefix in supported):
            hint = f"Use {ALTERNATIVES[key]}." if key in ALTERNATIVES else "Remove it."
            raise UserError(f"{key} has no effect with this model and solver. {hint}")


def set_derived_value(cfg: CfgNode, key: str, value: Any, default: Any) -> None:
    """Set a key that follows from the data, and refuse a configured value that contradicts it."""
    if (configured := get_config_value(cfg, key)) not in (default, value):
        raise UserError(f"{key} is {configured}, but the data makes it {value}. Remove the key.")
    cfg.merge_from_list([key, value])


def copy_with_class_count(cfg: CfgNode, class_count: int) -> CfgNode:
    cfg = cfg.clone()
    cfg.defrost()
    set_derived_value(cfg, "MODEL.ROI_HEADS.NUM_CLASSES", class_count, default=80)
    return cfg


def get_config_value(cfg: CfgNode, key: str) -> Any:
    return reduce(getitem, key.split("."), cfg)


def iter_config(node: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each dotted key with its value."""
    for name, value in node.items():
        if isinstance(value, dict):
            yield from iter_config(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def list_config_files(path: Path) -> list[Path]:
    """Return a valid config file and those that it inherits from through _BASE_."""
    base = (yaml.load(path.read_bytes(), yaml.BaseLoader) or {}).get("_BASE_")
    return [path, *(list_config_files(path.parent / Path(base).expanduser()) if base else [])]


def _apply_override(cfg: CfgNode, key: str, value: str) -> None:
    try:
        current = get_config_value(cfg, key)
    except (KeyError, TypeError) as error:
        raise UserError(f"{key} is not a config key. See docs/configs.md.") from error
    try:
        # yacs would refuse "5" for a float, and for a directory of that name.
        if isinstance(current, float):
            cfg.merge_from_list([key, float(value)])
        else:
            cfg.merge_from_list([key, repr(str(value)) if isinstance(current, str) else value])
    except ValueError as error:
        raise UserError(f"{key} takes a value like {current!r}, not {value!r}.") from error
