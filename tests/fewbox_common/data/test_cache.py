import torch
from labeller_helpers import create_config

from fewbox_common.data.cache import DiskCache, MemoryCache


def create_entry(value):
    return {"x": torch.full((1000,), float(value))}  # 4,000 bytes


def test_a_disk_cache_stops_storing_at_its_limit(tmp_path):
    cache = DiskCache(create_config("CACHE.MAX_GB", 1e-5, "OUTPUT_DIR", tmp_path))
    for index in range(6):
        cache.store(str(index), create_entry(index))
    entries = [cache.load(str(index)) for index in range(6)]
    assert [entry and entry["x"][0].item() for entry in entries] == [0, 1, *[None] * 4]
    assert len(list(cache.directory.glob("*.safetensors"))) == 2


def test_only_a_runs_own_cache_is_discarded(tmp_path):
    for key, is_kept in (("OUTPUT_DIR", False), ("CACHE.DIR", True)):
        cache = DiskCache(create_config(key, tmp_path))
        cache.store("a", create_entry(1))
        cache.discard()
        assert bool(cache.load("a")) == is_kept


def test_a_memory_cache_evicts_the_least_recently_used_entry():
    cache = MemoryCache(max_bytes=8000)
    cache.store("a", create_entry(1))
    cache.store("b", create_entry(2))
    cache.load("a")
    cache.store("c", create_entry(3))
    assert [bool(cache.load(key)) for key in "abc"] == [True, False, True]
