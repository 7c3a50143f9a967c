"""Turning mappers' images into batches, with a frozen backbone's features taken from a cache."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from functools import cached_property
from itertools import batched
from typing import Protocol

import cv2
import torch
import torch.nn.functional as F
from detectron2.utils import comm
from torch import Tensor

from fewbox_common.data.batch import Features, ImageBatch, ImageInput, pad_and_stack
from fewbox_common.data.cache import Cache, MemoryCache, Tensors
from fewbox_common.data.samples import Sample
from fewbox_common.modeling.encoder import Encoder
from fewbox_common.ops.threads import map_in_threads
from fewbox_common.progress import report_progress

# On a GPU, this many images are mapped at a time, and those of one size form batches up to a limit.
GPU_CHUNK_SIZE, MAX_BATCH_PIXELS = 32, 6_000_000


class MappedSample(Protocol):
    image: ImageInput


class ImageCollator:
    def __init__(self, encoder: Encoder, cache: Cache | None = None) -> None:
        self.encoder, self.backbone, self.cache = encoder, encoder.backbone, cache
        self.device = self.backbone.normalize.mean.device

    def get_size(self, image: ImageInput) -> tuple[int, int]:
        """Return the width and height that the backbone gets `image` in, before any padding."""
        if not image.backbone_size:
            return image.size
        if self.backbone.fixed_size:
            return self.backbone.fixed_size[::-1]
        step = self.backbone.size_divisibility
        width, height = (max(1, round(side / step)) * step for side in image.backbone_size)
        return width, height

    def collate_images(self, images: Sequence[ImageInput]) -> ImageBatch:
        sizes = torch.tensor(list(map(self.get_size, images)), dtype=torch.float32)
        sizes = sizes.to(self.device, non_blocking=True)
        key = self._get_key(images[0]) if len(images) == 1 else ""
        # For repeated clicks on one image. The neck trains, so only a loaded model's may be kept.
        if key and isinstance(self.cache, MemoryCache) and not self.encoder.training:
            if not (features := self.cache.load(key)):
                features = self.encoder(ImageCollator(self.encoder).collate_images(images))
                self.cache.store(key, features)
            return ImageBatch(sizes, neck_features=features)
        if not self.backbone.is_frozen:
            return ImageBatch(sizes, self._stack_pixels(images))
        entries = self.load_features(images)
        levels = {name: pad_and_stack([entry[name] for entry in entries]) for name in entries[0]}
        on_device = {n: level.to(self.device).permute(0, 3, 1, 2) for n, level in levels.items()}
        return ImageBatch(sizes, backbone_features=on_device)

    def load_features(self, images: Sequence[ImageInput]) -> list[Tensors]:
        """Return each image's (H, W, C) features, computing and caching those that are missing."""
        cache = self.cache
        keys = [
            f"{self._get_key(i)} {self._digest}" if cache and i.cache_key else "" for i in images
        ]
        entries = [(cache and key and cache.load(key)) or {} for key in keys]
        missing = [index for index, entry in enumerate(entries) if not entry]
        for indices in self._group_by_size(images, missing):
            features = self._run_backbone([images[index] for index in indices])
            for row, index in enumerate(indices):
                entries[index] = {name: level[row] for name, level in features.items()}
                if cache and keys[index]:
                    cache.store(keys[index], entries[index])
        # Fresh features are on the device and cached ones are not.
        is_mixed = 0 < len(missing) < len(images)
        return [{n: x.cpu() for n, x in e.items()} for e in entries] if is_mixed else entries

    def map_batches[I: MappedSample, R](
        self,
        mapper: Callable[[Sample], I],
        run: Callable[[list[I]], Sequence[R]],
        samples: Iterable[Sample],
        is_interactive: bool = False,
    ) -> Generator[R]:
        """Yield each sample's result in order, from `run` on batches that need no padding.

        On a CPU, each thread runs batches of one image, which stay in the processor's cache.
        """

        def run_chunk(chunk: Sequence[Sample]) -> list[R]:
            inputs, results = list(map(mapper, chunk)), dict[int, R]()
            for indices in self._group_by_size(
                [entry.image for entry in inputs], range(len(inputs))
            ):
                results.update(zip(indices, run([inputs[i] for i in indices]), strict=True))
            return [results[index] for index in range(len(inputs))]

        chunk_size = 1 if self.device.type == "cpu" else GPU_CHUNK_SIZE
        chunks = batched(samples, chunk_size, strict=False)
        with closing(map_in_threads(run_chunk, chunks, is_interactive)) as results:
            for chunk_results in results:
                yield from chunk_results

    def precompute_features(
        self, mapper: Callable[[Sample], MappedSample], samples: Sequence[Sample], deadline: float
    ) -> int:
        """Cache the features of fixed views, and return how many were ready by `deadline`."""
        cache, world_size = self.cache, comm.get_world_size()
        if not (cache and self.backbone.is_frozen and samples[0].view):
            return len(samples)
        own_samples, ready_count = samples[comm.get_rank() :: world_size], len(samples)
        pending = (sample for sample in own_samples if not cache.is_full)
        results = self.map_batches(
            mapper, lambda b: self.load_features([e.image for e in b]), pending
        )
        with report_progress("Reading images", len(own_samples)) as update, closing(results):
            for count, _ in enumerate(results, 1):
                update(count, len(own_samples))
                if time.monotonic() > deadline:
                    ready_count = min(ready_count, count * world_size)
                    break
        return min(comm.all_gather(ready_count))

    def _group_by_size(
        self, images: Sequence[ImageInput], indices: Iterable[int]
    ) -> Generator[tuple[int, ...]]:
        groups = defaultdict(list)
        for index in indices:
            groups[self.get_size(images[index])].append(index)
        for (width, height), group in groups.items():
            yield from batched(group, max(1, MAX_BATCH_PIXELS // (width * height)), strict=False)

    def _run_backbone(self, images: Sequence[ImageInput]) -> Features:
        regions = images[0].exact_regions if len(images) == 1 else None
        # The frozen backbone is already in the precision that it runs in.
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            pixels = self._stack_pixels(images)
            pruning = [] if regions is None else [torch.from_numpy(regions)]
            features = self.backbone(pixels, *pruning)
        # bf16 halves the cache. Uncached features are rounded too, so that both agree.
        return {name: level.permute(0, 2, 3, 1).bfloat16() for name, level in features.items()}

    def _stack_pixels(self, images: Sequence[ImageInput]) -> Tensor:
        """Return (B, 3, H, W), resized, and padded with the colour that normalises to 0."""
        arrays, step, mean = [], self.backbone.size_divisibility, self.backbone.normalize.mean
        for image in images:
            size = self.get_size(image)
            method = cv2.INTER_AREA if size[0] < image.size[0] else cv2.INTER_CUBIC
            arrays.append(cv2.resize(image.pixels, size, interpolation=method))
        centered = [torch.from_numpy(a).to(self.device, non_blocking=True) for a in arrays]
        batch = pad_and_stack([pixels - mean.flatten() for pixels in centered])
        batch = F.pad(batch, (0, 0, 0, -batch.shape[2] % step, 0, -batch.shape[1] % step))
        return batch.permute(0, 3, 1, 2) + mean

    def _get_key(self, image: ImageInput) -> str:
        if image.cache_key and image.exact_regions is not None:
            return f"{image.cache_key} {image.exact_regions.tolist()}"
        return image.cache_key

    @cached_property
    def _digest(self) -> str:
        settings = f"{self.backbone.name} {self.backbone.output_shape()} {self.backbone.dtype}"
        digest = hashlib.sha256(settings.encode())
        for tensor in self.backbone.state_dict().values():
            digest.update(tensor.flatten().cpu().view(torch.uint8).numpy().data)
        return digest.hexdigest()
