"""The thread that owns the model: what runs next, and which caches stay in memory."""

import gc
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from chimein.engines.base import Priority
from chimein.engines.devices import is_out_of_memory
from chimein.engines.embedded.cores import CoreShare
from chimein.engines.embedded.draft import Draft
from chimein.engines.embedded.forward import MAX_BATCH, Cache, Forward
from chimein.engines.embedded.guessing import guess
from chimein.engines.embedded.shelf import Shelf
from chimein.engines.token_level import common_prefix

# A new conversation looks for a shared preamble among this many recent ones, and copies it if that saves
# at least MIN_BORROWED tokens.
DONORS, MIN_BORROWED = 8, 32
# A job has said its first word after about this many tokens.
FIRST_WORD_TOKENS = 4
# A job that has been left out of this many steps in a row goes first in the next.
PATIENCE = 32
# A turn is several requests in a row. After one ends, a long prompt waits for this share of the time that
# a full step takes, so that the next request does not arrive just behind such a step.
LINGER = 0.25
# A step cannot be broken off, so a live turn may have to wait for a background one. Those take this share
# of the usual tokens.
BACKGROUND_SHARE = 0.25
# With nothing to do, the thread still looks at the cores this often, so that a turn's first pass suits them.
IDLE_LOOK_SECONDS = 2.0


@dataclass(eq=False, slots=True)
class Job:
    """One request. Its callbacks run on the model's thread."""

    key: str
    ids: list[int]
    priority: Priority
    choose: Callable[[Tensor], int | None]
    """Given the logits after `ids`, the token to add, or None to finish."""
    done: Callable[[Exception | None], None]
    begun: Callable[[int, int], None] = lambda prompt, cached: None
    """Told the length of the prompt, and how much of it a cache held."""
    max_tokens: int = 0
    """How many tokens it may write. No guess goes further."""
    fixed: int = 0
    """How many of its first tokens belong on the shelf."""
    cancelled: bool = False
    cache: Cache | None = None
    size: int = 0
    """How many tokens of its prompt no cache held."""
    produced: int = 0
    left_out: int = 0


class Scheduler:
    """Steps the most urgent jobs together. A step reads at most `step_tokens`, which bounds how long a
    cancellation or a live turn waits. The job with the least to read goes first, and a long prompt keeps
    out of the steps that lead to a much shorter job's first word.

    Past `cache_bytes`, the idle caches that were used longest ago are dropped, and new jobs wait for
    running ones. One job always runs, however large.
    """

    def __init__(
        self,
        forward: Forward,
        *,
        cache_bytes: int,
        step_tokens: int,
        cores: CoreShare | None = None,
        draft: Draft | None = None,
        shelf: Shelf | None = None,
    ) -> None:
        self._shelf = shelf
        self._cores = cores
        self._draft = draft
        self._forward = forward
        self._cache_bytes = cache_bytes
        self._step_tokens = step_tokens
        self._idle: dict[str, Cache] = {}
        self._idle_bytes = 0
        self._token_bytes = 0
        self._full_step_seconds = 0.0
        self._just_finished = False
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
        self._draft = None
        gc.collect()

    @torch.inference_mode()
    def _run(self) -> None:
        while self._wait_for_work():
            if self._cores:
                self._cores.adjust()
            for job in [job for job in self._jobs if job.cancelled]:
                self._finish(job)
            batch = self._share_out(self._most_urgent())
            if not batch or self._lingered(batch):
                continue
            try:
                self._step(batch)
            except Exception as error:
                while self._idle and is_out_of_memory(error):
                    self._take(next(iter(self._idle)))
                for job in batch:
                    job.cache = None  # Some layers may hold tokens that others lack.
                    self._finish(job, error)
        for job in list(self._jobs):
            self._finish(job, RuntimeError("the engine is closed"))

    def _wait_for_work(self) -> bool:
        with self._changed:
            timeout = IDLE_LOOK_SECONDS if self._cores else None
            self._changed.wait_for(lambda: self._jobs or self._arrivals or self._closed, timeout)
            arrivals, self._arrivals = self._arrivals, []
            is_open = not self._closed
        for job in arrivals:
            self._fetch_opening(job)
        self._jobs += arrivals
        return is_open

    def _fetch_opening(self, job: Job) -> None:
        is_unread = job.fixed and self._source(job)[1] < job.fixed
        if self._shelf and is_unread and (cache := self._shelf.read(job.ids[: job.fixed])):
            self._put(job.key, cache)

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

    def _share_out(self, jobs: list[Job]) -> dict[Job, int]:
        """How many tokens each job reads in the next step. One that is writing always gets its one."""
        unread = {
            job: len(job.ids) - (len(job.cache.ids) if job.cache else self._source(job)[1]) for job in jobs
        }
        shares: dict[Job, int] = {}
        budget, shortest_waiting = self._step_tokens, math.inf
        if jobs and jobs[0].priority is Priority.BACKGROUND:
            budget = math.ceil(budget * BACKGROUND_SHARE)
        for job in sorted(jobs, key=lambda job: (job.left_out < PATIENCE, unread[job])):
            if job.cache is None:
                job.size = unread[job]
            # Prompts of about the same size share steps, since taking turns would waste passes.
            is_long = unread[job] > self._step_tokens and job.size > 2 * shortest_waiting
            if not job.produced and (budget <= 0 or is_long):
                job.left_out += 1
                continue
            shares[job], job.left_out = min(unread[job], max(budget, 1)), 0
            budget -= shares[job]
            if job.produced < FIRST_WORD_TOKENS:
                shortest_waiting = min(shortest_waiting, job.size)
        return shares

    def _lingered(self, shares: dict[Job, int]) -> bool:
        """Whether a job arrived during the pause that `LINGER` describes."""
        just_finished, self._just_finished = self._just_finished, False
        if not just_finished or len(shares) > 1 or sum(shares.values()) < self._step_tokens:
            return False
        with self._changed:
            pause = LINGER * self._full_step_seconds
            return self._changed.wait_for(lambda: bool(self._arrivals) or self._closed, pause)

    def _step(self, shares: dict[Job, int]) -> None:
        began, step, guessed = time.perf_counter(), [], []
        spare = (self._forward.cheap_tokens - sum(shares.values())) // len(shares)
        for job, share in shares.items():
            cache = job.cache = job.cache or self._cache_for(job)
            guesses = self._guesses(job, spare, alone=len(shares) == 1)
            step.append((cache, job.ids[len(cache.ids) :][:share] + guesses))
            guessed.append(len(guesses))
        logits = self._forward(step, guessed).split_with_sizes([count + 1 for count in guessed])
        if sum(shares.values()) >= self._step_tokens:
            self._full_step_seconds = time.perf_counter() - began
        for job, (cache, _), rows in zip(shares, step, logits, strict=True):
            if len(cache.ids) >= len(job.ids):
                self._write(job, cache, rows)
        self._evict()

    def _guesses(self, job: Job, spare: int, *, alone: bool) -> list[int]:
        limit = min(spare, job.max_tokens - job.produced - 1)
        if not job.produced or limit < 1:
            return []
        if self._draft and alone:
            return self._draft.guess(job.ids, limit, job.produced)
        return guess(job.ids, limit)

    def _write(self, job: Job, cache: Cache, logits: Tensor) -> None:
        """Add a token, and another for as long as the one just added had been guessed."""
        for row in logits:
            read = len(job.ids)
            if (token := None if job.cancelled else job.choose(row)) is None:
                break
            job.ids.append(token)
            job.produced += 1
            if cache.ids[read : read + 1] != [token]:
                break
        cache.rewind(read)
        if token is None:
            self._finish(job)

    def _source(self, job: Job) -> tuple[Cache | None, int]:
        """The cache that a job should begin from, its own or another's, and how many tokens that gives."""
        wanted = job.ids[:-1]  # The last token is always read, for its logits.
        source = self._idle.get(job.key)
        length = common_prefix(source.ids, wanted) if source else 0
        if len(wanted) - length >= MIN_BORROWED:
            running = (other.cache for other in self._jobs if other.cache)
            for donor in (*islice(running, DONORS), *islice(reversed(self._idle.values()), DONORS)):
                if donor.can_borrow and (shared := common_prefix(donor.ids, wanted)) >= length + MIN_BORROWED:
                    source, length = donor, shared
        return source, length

    def _cache_for(self, job: Job) -> Cache:
        source, length = self._source(job)
        cache = self._take(job.key) or self._forward.new_cache()
        if source is None or source is cache:
            cache.rewind(length)
        else:
            cache.borrow(source, length)
        job.begun(len(job.ids), len(cache.ids))
        return cache

    def _finish(self, job: Job, error: Exception | None = None) -> None:
        if job not in self._jobs:
            return
        self._jobs.remove(job)
        self._just_finished |= job.priority is Priority.LIVE
        if job.key and job.cache and job.cache.ids:
            self._put(job.key, job.cache)
            self._evict()
        job.done(error)
        if self._shelf and job.cache and 0 < job.fixed <= len(job.cache.ids):
            self._shelf.keep(job.cache, job.fixed)

    def _put(self, key: str, cache: Cache) -> None:
        self._take(key)
        self._idle[key] = cache
        self._idle_bytes += (size := cache.bytes)
        self._token_bytes = min(self._token_bytes or size, size // len(cache.ids))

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
