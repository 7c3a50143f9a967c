"""The Python calls and classes. `fewbox` exports the same names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fewbox_common.errors import UserError
from fewbox_common.progress import CancelledError

if TYPE_CHECKING:
    from fewbox.api.boxes import Boxes
    from fewbox.api.detector import Detector
    from fewbox.api.evaluation import evaluate
    from fewbox.api.files import check, convert
    from fewbox.api.labeller import Labeller
    from fewbox.api.runs import detect, label, train
    from fewbox_common.ingest.inputs import ReadOptions

# Imported on first use, so that `fewbox --help` is fast and `check` needs no torch.
_MODULES = {
    "Boxes": "fewbox.api.boxes",
    "ReadOptions": "fewbox_common.ingest.inputs",
    "evaluate": "fewbox.api.evaluation",
    **dict.fromkeys(["check", "convert"], "fewbox.api.files"),
    **dict.fromkeys(["detect", "label", "train"], "fewbox.api.runs"),
}
_TORCH_MODULES = {"Detector": "fewbox.api.detector", "Labeller": "fewbox.api.labeller"}
__all__ = ["Boxes", "CancelledError", "Detector", "Labeller", "ReadOptions", "UserError"]
__all__ += ["check", "convert", "detect", "evaluate", "label", "train"]


def __getattr__(name: str) -> Any:
    if name in _TORCH_MODULES:
        from fewbox.api.imports import prepare_model_imports

        with prepare_model_imports():
            return getattr(import_module(_TORCH_MODULES[name]), name)
    if name in _MODULES:
        return getattr(import_module(_MODULES[name]), name)
    raise AttributeError(f"module 'fewbox.api' has no attribute {name!r}")
