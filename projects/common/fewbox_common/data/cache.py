"""Tensors that are computed once and kept, under a size limit."""

import hashlib
import shutil
from pathlib import Path
from threading import Lock

import torch
from detectron2.config import CfgNode
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from fewbox_common.files import replace_atomically, write_text

type Tensors = dict[str, torch.Tensor]
type Cache = MemoryCache | DiskCache

CACHE_DIRECTORY = "feature_cache"  # in OUTPUT_DIR
MIN_FREE_BYTES = 500e6  # of the disk, for checkpoints and results


class MemoryCache:
    """Evicts the least recently used entry. With `is_full` set, it stores nothing more."""

    def __init__(self, max_bytes: float = 300e6) -> None:
        self.max_bytes, self.is_full = max_bytes, False
        self._entries: dict[str, Tensors] = {}
        self._byte_count, self._lock = 0, Lock()

    def load(self, key: str) -> Tensors | None:
        if tensors := self._entries.get(key):
            self.store(key, tensors)  # which marks it as the most recently used
        return tensors

    def store(self, key: str, tensors: Tensors) -> None:
        if self.is_full:
            return
        with self._lock:
            self._byte_count += _count_bytes(tensors) - _count_bytes(self._entries.pop(key, {}))
            self._entries[key] = tensors
            while self._byte_count > self.max_bytes:
                self._byte_count -= _count_bytes(self._entries.pop(next(iter(self._entries))))


def _count_bytes(tensors: Tensors) -> int:
    return sum(tensor.nbytes for tensor in tensors.values())


class DiskCache:
    """Once full it stores nothing more: training reads in cycles, so eviction gains nothing."""

    def __init__(self, cfg: CfgNode) -> None:
        self.is_shared = bool(cfg.CACHE.DIR)
        self.directory = Path(cfg.CACHE.DIR or Path(cfg.OUTPUT_DIR, CACHE_DIRECTORY)).expanduser()
        self.max_bytes, self.is_full = cfg.CACHE.MAX_GB * 1e9, False

    def load(self, key: str) -> Tensors | None:
        try:
            return load_file(self._get_path(key))
        except FileNotFoundError, SafetensorError:
            return None

    def store(self, key: str, tensors: Tensors) -> None:
        if self.is_full:
            return
        content = save({name: tensor.contiguous() for name, tensor in tensors.items()})
        self.directory.mkdir(parents=True, exist_ok=True)
        # The total is kept in a file, since several threads and processes fill one directory.
        total_file = self.directory / "bytes_used"
        with FileLock(self.directory / "lock"):
            total = len(content) + (int(total_file.read_text()) if total_file.exists() else 0)
            if total > self.max_bytes or shutil.disk_usage(self.directory).free < MIN_FREE_BYTES:
                self.is_full = True
                return
            write_text(total_file, str(total))
        with replace_atomically(self._get_path(key)) as temporary_path:
            temporary_path.write_bytes(content)

    def discard(self) -> None:
        """Delete a run's own cache. A directory that CACHE.DIR names is kept for other runs."""
        if not self.is_shared:
            shutil.rmtree(self.directory, ignore_errors=True)

    def _get_path(self, key: str) -> Path:
        return self.directory / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.safetensors"
