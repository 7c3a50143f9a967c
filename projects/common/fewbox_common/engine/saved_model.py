"""A saved model: a directory with safetensors weights and a JSON description. It holds no code."""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode, get_cfg
from detectron2.modeling import build_model
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from fewbox_common.annotations import assign_unique_ids
from fewbox_common.config.devices import resolve_device
from fewbox_common.config.loading import iter_config, merge_config, require_supported_keys
from fewbox_common.config.project import Project
from fewbox_common.data.randomness import fork_generators
from fewbox_common.engine.migrations import FORMAT_VERSION, SavedModel, migrate_model
from fewbox_common.errors import UserError
from fewbox_common.files import replace_atomically, write_json
from fewbox_common.metrics.estimate import ValidationResult

MODEL_DIRECTORY = "model"  # inside a run
DESCRIPTION_FILE, WEIGHTS_FILE = "model.json", "model.safetensors"
SAVED_SECTIONS = ("MODEL", "INPUT", "TEST")
MACHINE_KEYS = ("DEVICE", "PRECISION", "WEIGHTS")  # not saved: they hold paths and hardware
LOADING_ERRORS = (AssertionError, AttributeError, LookupError, OSError, RuntimeError, TypeError)


@dataclass
class ModelBundle:
    cfg: CfgNode
    model: Any  # a META_ARCH
    postprocessor: Any
    classes: list[str]  # in the order of the model's class indices
    class_ids: dict[str, int | None]  # of the training data in its order, unused classes included
    validation: list[ValidationResult] = field(default_factory=list)  # a labeller's results

    @property
    def modules(self) -> nn.ModuleDict:
        return nn.ModuleDict({"model": self.model, "postprocessor": self.postprocessor})

    def update_config(self, key: str, value: object) -> None:
        """Replace the frozen config with a copy in which `key` has a measured `value`."""
        self.cfg = self.cfg.clone()
        self.cfg.merge_from_list([key, value])


def build_bundle(
    project: Project, cfg: CfgNode, classes: Sequence[str], class_ids: Mapping[str, int | None]
) -> ModelBundle:
    """Build a model from a resolved config, with the weights of MODEL.WEIGHTS if that is set."""
    with fork_generators(cfg.SEED):
        try:
            parts = build_model(cfg), project.build_postprocessor(cfg)
        except KeyError as error:  # from a registry, or of a feature map's name
            raise UserError(f"The config names a part that does not exist: {error}") from error
    ids = assign_unique_ids(list(class_ids.values()))
    bundle = ModelBundle(cfg, *parts, list(classes), dict(zip(class_ids, ids, strict=True)))
    if cfg.MODEL.WEIGHTS:
        description, weights = _read_model(Path(cfg.MODEL.WEIGHTS))
        own = {name: tensor for name, tensor in weights.items() if name.startswith("model.")}
        try:
            if description["classes"] != bundle.classes:
                raise RuntimeError(f"its classes are {description['classes']}, not {classes}")
            nn.ModuleDict({"model": bundle.model}).load_state_dict(own)
        except RuntimeError as error:
            cause = " ".join(str(error).split())[:300]
            raise UserError(f"MODEL.WEIGHTS {cfg.MODEL.WEIGHTS} does not fit: {cause}") from error
    return bundle


def save_model(bundle: ModelBundle, run_directory: Path) -> None:
    weights = {name: tensor.contiguous() for name, tensor in bundle.modules.state_dict().items()}
    with replace_atomically(run_directory / MODEL_DIRECTORY / WEIGHTS_FILE) as temporary_path:
        temporary_path.write_bytes(save(weights))
    stock = get_cfg()
    description = {
        "format_version": FORMAT_VERSION,
        "classes": bundle.classes,
        "class_ids": bundle.class_ids,
        "config": {name: _find_changes(bundle.cfg[name], stock[name]) for name in SAVED_SECTIONS},
        "validation": bundle.validation,
    }
    write_json(run_directory / MODEL_DIRECTORY / DESCRIPTION_FILE, description, indent=2)


def _find_changes(node: CfgNode, stock: dict[str, Any]) -> dict[str, Any]:
    """Return what differs from detectron2's defaults, whose own keys vary between its versions."""
    return {
        key: _find_changes(value, stock.get(key, {})) if isinstance(value, dict) else value
        for key, value in node.items()
        if key not in MACHINE_KEYS and (key not in stock or stock[key] != value)
    }


def list_model_files(path: Path) -> list[Path]:
    """Return the description and the weights, given the model's directory or its run's."""
    for directory in (path / MODEL_DIRECTORY, path):
        if all((directory / name).is_file() for name in (DESCRIPTION_FILE, WEIGHTS_FILE)):
            return [directory / DESCRIPTION_FILE, directory / WEIGHTS_FILE]
    raise UserError(f"{path} holds no saved model. Name the directory of a run that has trained.")


def load_model(
    project: Project, path: Path, overrides: Sequence[str] = (), architecture: str = ""
) -> ModelBundle:
    """Load a run's model. It must be of `architecture`, or else of the project's META_ARCH."""
    directory, cfg = list_model_files(path)[0].parent, project.create_default_config()
    description, weights = _read_model(directory)
    expected = architecture or cfg.MODEL.META_ARCHITECTURE
    with _report_corruption(directory):
        saved = description["config"]
        if (actual := {**get_cfg().MODEL, **saved["MODEL"]}["META_ARCHITECTURE"]) != expected:
            raise UserError(f"{directory}: this is a {actual} model, but a {expected} is needed.")
        cfg.MODEL.META_ARCHITECTURE = actual
        _merge_saved_config(cfg, saved, directory)
        merge_config(cfg, None, overrides)
        require_supported_keys(project, cfg, overrides[::2], is_training=False)
        cfg.MODEL.PRETRAINED, cfg.MODEL.WEIGHTS = False, ""
        resolve_device(cfg)
        cfg.freeze()
        classes, class_ids = description["classes"], dict(description["class_ids"])
        if len(classes) != cfg.MODEL.ROI_HEADS.NUM_CLASSES or {*map(type, classes)} != {str}:
            raise ValueError("its class names do not fit its weights")
        bundle = build_bundle(project, cfg, classes, class_ids)
        bundle.class_ids = class_ids  # version 1 has none, and takes those of its input
        try:
            bundle.modules.eval().load_state_dict(weights)
        except RuntimeError as error:
            if keys := [key for key in overrides[::2] if not key.endswith(MACHINE_KEYS)]:
                message = (
                    f"{directory}: the weights do not fit one of {', '.join(keys)}. Remove it."
                )
                raise UserError(message) from error
            raise
        bundle.validation = [
            ValidationResult.create_validated(*row) for row in description["validation"]
        ]
    return bundle


def _read_model(path: Path) -> SavedModel:
    description_file, weights_file = list_model_files(path)
    with _report_corruption(directory := weights_file.parent):
        description = json.loads(description_file.read_bytes())
        if description["format_version"] > FORMAT_VERSION:
            raise UserError(f"{directory}: this model is from a newer fewbox. Upgrade fewbox.")
        return migrate_model(description, load_file(weights_file))


def _merge_saved_config(cfg: CfgNode, saved: dict[str, Any], directory: Path) -> None:
    known = dict(iter_config(cfg))
    for key, value in iter_config({name: saved[name] for name in SAVED_SECTIONS}):
        if key not in known:
            warnings.warn(f"{directory}: the unknown config key {key} is ignored.", stacklevel=2)
        elif key.rpartition(".")[2] not in MACHINE_KEYS:
            cfg.merge_from_list([key, repr(value)])


@contextmanager
def _report_corruption(directory: Path) -> Iterator[None]:
    try:
        yield
    except (*LOADING_ERRORS, SafetensorError, ValueError) as error:
        raise UserError(
            f"{directory}: this model is corrupt ({str(error)[:300]}). Copy the directory again."
        ) from error
