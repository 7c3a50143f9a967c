"""Detecting changes to files, and writing files atomically."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from uuid import uuid4


def get_file_version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def compute_file_digest(path: Path) -> str:
    return _compute_digest(path, get_file_version(path))


@lru_cache(maxsize=2**16)
def _compute_digest(path: Path, version: tuple[int, int]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid4().hex}.part")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: object, indent: int | None = None) -> None:
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")
