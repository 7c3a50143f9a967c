"""Boxes for every object, and a detector, from a few boxes and many clicks or tags."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fewbox import api

if TYPE_CHECKING:
    from fewbox.api import *  # noqa: F403

__all__ = api.__all__


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("fewbox")
    if name not in __all__:
        raise AttributeError(f"module 'fewbox' has no attribute {name!r}")
    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
