"""The thread that owns the model: what runs next, and which caches stay in memory."""

import gc
import threading
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from chimein.engines.base import Priority, Usage
from chimein.engines.embedded.forward import MAX_BATCH, Cache, Forward
from chimein.engines.token_level import common_prefix

# A new conversation looks for a shared preamble among this many recent ones, and copies it if that saves
# at least MIN_BORROWED tokens.
DONORS, MIN_BORROWED = 8, 32


@dataclass(eq=False, slots=True)
class Job:
    """One request. Its callbacks run on the model's thread."""

    key: str
    ids: list[int]
    priority: Priority
    choose: Callable[[Tensor], int | None]
    """Given the logits after `ids`, the token to add, or None to finish."""
    done: Callable[[Exception | None], None]
    cancelled: bool = False
    cache: Cache | None = None


class Scheduler:
    """Steps the most urgent jobs together. A step reads at most `step_tokens`, which bounds how long a
    cancellation or a live turn waits.

    Past `cache_bytes`, the idle caches that were used longest ago are dropped, and new jobs wait for
    running ones. One job always runs, however large.
    """

    def __init__(self, forward: Forward, usage: Usage, *, cache_bytes: int, step_tokens: int) -> None:
        self._usage = usage
        self._forward = forward
        self._cache_bytes = cache_bytes
        self._step_tokens = step_tokens
        self._idle: dict[str, Cache] = {}
        self._idle_bytes = 0
        self._token_bytes = 0
        self._jobs: list[Job] = []
        self._arrivals: list[Job] = []
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="chimein-model", daemon=True)
        self._thread.start()

    @property
    def cached_bytes(self) -> int:
        return self._idle_bytes

    def submit(self, job: Job) -> None:
        with self._changed:
            if self._closed:
                raise RuntimeError("the engine is closed")
            self._arrivals.append(job)
            self._changed.notify()

    def close(self) -> None:
        """Wait for the current step: exiting in the middle of one can abort the interpreter."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()
        # Tensors are freed here, because a daemon thread that frees one at exit aborts the interpreter too.
        self._idle.clear()
        vars(self).pop("_forward", None)
        gc.collect()

    @torch.inference_mode()
    def _run(self) -> None:
        while self._wait_for_work():
            for job in [job for job in self._jobs if job.cancelled]:
                self._finish(job)
            batch = self._most_urgent()
            try:
                self._step(batch)
            except Exception as error:
                for job in batch:
                    job.cache = None  # Some layers may hold tokens that others lack.
                    self._finish(job, error)
        for job in list(self._jobs):
            self._finish(job, RuntimeError("the engine is closed"))

    def _wait_for_work(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._arrivals or self._closed)
            self._jobs += self._arrivals
            self._arrivals.clear()
            return not self._closed

    def _most_urgent(self) -> list[Job]:
        priority = min((job.priority for job in self._jobs), default=None)
        # Background jobs go one by one, so that later ones can borrow a preamble from the first.
        limit = 1 if priority is Priority.BACKGROUND else MAX_BATCH
        batch: list[Job] = []
        room = self._cache_bytes
        for job in islice((job for job in self._jobs if job.priority is priority), limit):
            room -= len(job.ids) * self._token_bytes
            if batch and room < 0:
                break
            batch.append(job)
        return batch

    def _step(self, batch: list[Job]) -> None:
        served: list[tuple[Job, Cache, list[int]]] = []
        budget = self._step_tokens
        for job in batch:
            if job.cache is None:
                if budget <= 0:
                    break
                job.cache = self._cache_for(job)
            read = len(job.cache.ids)
            ids = job.ids[read : read + max(budget, 1)]
            budget -= len(ids)
            served.append((job, job.cache, ids))
        if not served:
            return
        logits = self._forward([(cache, ids) for _, cache, ids in served])
        for (job, cache, _), row in zip(served, logits, strict=True):
            if len(cache.ids) == len(job.ids) and not job.cancelled:
                if (token := job.choose(row)) is None:
                    self._finish(job)
                else:
                    job.ids.append(token)
        self._evict()

    def _cache_for(self, job: Job) -> Cache:
        cache = self._take(job.key) or self._forward.new_cache()
        wanted = job.ids[:-1]  # The last token is always read, for its logits.
        cache.rewind(common_prefix(cache.ids, wanted))
        if len(wanted) - len(cache.ids) >= MIN_BORROWED:
            running = (other.cache for other in self._jobs if other.cache)
            for donor in (*islice(running, DONORS), *islice(reversed(self._idle.values()), DONORS)):
                if (shared := common_prefix(donor.ids, wanted)) >= len(cache.ids) + MIN_BORROWED:
                    cache.borrow(donor, shared)
        self._usage.prompt_tokens += len(job.ids)
        self._usage.cached_tokens += len(cache.ids)
        return cache

    def _finish(self, job: Job, error: Exception | None = None) -> None:
        if job not in self._jobs:
            return
        self._jobs.remove(job)
        if job.key and job.cache and job.cache.ids:
            self._take(job.key)
            self._idle[job.key] = job.cache
            self._idle_bytes += (size := job.cache.bytes)
            self._token_bytes = min(self._token_bytes or size, size // len(job.cache.ids))
            self._evict()
        job.done(error)

    def _take(self, key: str) -> Cache | None:
        if cache := self._idle.pop(key, None):
            self._idle_bytes -= cache.bytes
        return cache

    def _evict(self) -> None:
        room = self._cache_bytes - self._token_bytes * sum(
            len(job.cache.ids) for job in self._jobs if job.cache
        )
        while self._idle and self._idle_bytes > room:
            self._take(next(iter(self._idle)))
