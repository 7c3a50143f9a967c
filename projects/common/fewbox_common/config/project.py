"""What the shared code needs to know about one project."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from detectron2.config import CfgNode, get_cfg
from torch import nn

from fewbox_common.config.defaults import KeyTable


@dataclass(frozen=True)
class Project:
    add_config: Callable[[CfgNode], None]
    supported_keys: KeyTable  # in addition to COMMON_KEYS
    presets_package: str
    # Builds the weights that a predictor uses outside the META_ARCH. They are saved with it.
    build_postprocessor: Callable[[CfgNode], nn.Module] = nn.Identity

    @property
    def presets_directory(self) -> Path:
        return Path(str(files(self.presets_package))).resolve()

    def create_default_config(self) -> CfgNode:
        cfg = get_cfg()
        self.add_config(cfg)
        return cfg
