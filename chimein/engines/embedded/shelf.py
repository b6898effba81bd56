"""What the model has read of the runtime's fixed prompts, on disk.

On a CPU each takes seconds to read, and the first answers after a start would wait for several. They hold
nobody's words, so no room leaves a trace here.
"""

from contextlib import suppress
from pathlib import Path

import torch
import transformers
from transformers import PreTrainedConfig

from chimein.engines.embedded.cache_folder import CacheFolder, digest
from chimein.engines.embedded.forward import Cache
from chimein.engines.embedded.packed import PackedCache
from chimein.log import log

# For each model. Every set of delegates adds a prompt, so those that were used longest ago make way.
MAX_BYTES = 10**9
SUFFIX = ".prompt"


class Shelf:
    def __init__(self, model: str, config: PreTrainedConfig) -> None:
        self._folder = CacheFolder(model)
        self._arithmetic = digest(config.to_json_string(), transformers.__version__)
        self._settled: set[Path] = set()
        """Files that have been read, or that there has been an attempt to write."""

    def read(self, ids: list[int]) -> PackedCache | None:
        cache, file = PackedCache(), self._file(ids)
        try:
            cache.ids, cache.layers = list(ids), torch.load(file, weights_only=True)
        except Exception:  # A damaged file fails in many ways, and the cure for each is to write it again.
            self._settled.discard(file)
            return None
        with suppress(OSError):  # A folder that is read-only still serves.
            file.touch()
        self._settled.add(file)
        return cache

    def keep(self, cache: Cache, length: int) -> None:
        """Store a cache's first `length` tokens, unless they are here already."""
        assert isinstance(cache, PackedCache)
        if (file := self._file(cache.ids[:length])) in self._settled:
            return
        self._settled.add(file)
        # A slice would be saved with all the memory that it views, which has people's words too.
        layers = {layer: [each[:, :length].clone() for each in pair] for layer, pair in cache.layers.items()}
        size = sum(each.nbytes for pair in layers.values() for each in pair)
        try:
            self._make_room(size)
            self._folder.save(file, layers, size)
        except (OSError, RuntimeError) as error:
            log.debug("prompt_not_cached", folder=str(self._folder.path), because=str(error))

    def _file(self, ids: list[int]) -> Path:
        return self._folder.file(f"-{digest(ids, self._arithmetic)}{SUFFIX}")

    def _make_room(self, size: int) -> None:
        prompts = [each for each in self._folder.files() if each.suffix == SUFFIX]
        for each in sorted(prompts, key=lambda each: -each.stat().st_mtime):
            size += each.stat().st_size
            if size > MAX_BYTES:
                each.unlink(missing_ok=True)
