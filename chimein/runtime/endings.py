"""Asking a model whether someone who has paused has finished."""

import atexit
import threading
from concurrent.futures import Future
from functools import cache

import anyio

from chimein.core.speech.commands import JudgeEnding
from chimein.core.speech.ending import END_TOKENS, ending_request
from chimein.core.speech.inputs import EndingJudged
from chimein.engines import Engine, Request
from chimein.engines.token_level import hide_progress_in_logs
from chimein.runtime.effects import Post, log_fault

CACHE_BYTES = 2**28


async def judge_ending(engine: Engine, work: JudgeEnding, post: Post) -> None:
    post(EndingJudged(work.speaker, work.words, await _p_end(engine, work.request, work.small_model)))


async def warm_judge(engine: Engine, small_model: str | None) -> None:
    """Wait until verdicts come quickly. Without this, word rules stand in while a small model loads."""
    await _p_end(engine, ending_request(""), small_model, waits=True)


async def _p_end(
    engine: Engine, request: Request, small_model: str | None, *, waits: bool = False
) -> float | None:
    if engine.scripted:
        return None
    try:
        if (p_end := await engine.p_end(request, END_TOKENS)) is not None or small_model is None:
            return p_end
        loading = _load(small_model)
        if waits:
            await anyio.to_thread.run_sync(loading.result, abandon_on_cancel=True)
        small = loading.result() if loading.done() else None
        return await small.p_end(request, END_TOKENS) if small else None
    except Exception as error:  # Word rules take over.
        log_fault("ending_not_judged", error)
        return None


@cache
def _load(model: str) -> Future[Engine | None]:
    """Start loading a model that all the rooms in the process will share. It gives None if that fails."""
    loading = Future[Engine | None]()

    def load() -> None:
        try:
            from chimein.engines.embedded import TransformersEngine

            hide_progress_in_logs()
            engine = TransformersEngine.load(model, cache_bytes=CACHE_BYTES)
            atexit.register(engine.scheduler.close)
            loading.set_result(engine)
        except Exception as error:
            log_fault("ending_model_not_loaded", error, model=model)
            loading.set_result(None)

    threading.Thread(target=load, name="chimein-load").start()
    return loading
