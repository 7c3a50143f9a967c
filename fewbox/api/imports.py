"""Importing the models, which takes seconds and needs a package that is not on PyPI."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from fewbox_common.errors import UserError
from fewbox_common.memory import suspend_garbage_collection


@contextmanager
def prepare_model_imports() -> Iterator[None]:
    if not find_spec("detectron2"):
        raise UserError("This needs detectron2. Install it with: python -m fewbox.install")
    with suspend_garbage_collection():
        yield
