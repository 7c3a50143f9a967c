"""CS-R-FCN: a detector from boxes and tags. Importing this registers its parts in detectron2."""

import os
from pathlib import Path

from csrfcn import lite, paper
from csrfcn.config import PROJECT, add_csrfcn_config
from csrfcn.data.ilsvrc import register_ilsvrc
from csrfcn.meta_arch import CSRFCN

__all__ = ["CSRFCN", "PROJECT", "add_csrfcn_config", "lite", "paper", "register_ilsvrc"]

register_ilsvrc(Path(os.getenv("DETECTRON2_DATASETS", "datasets"), "ilsvrc").expanduser())
