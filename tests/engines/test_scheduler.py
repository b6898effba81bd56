"""Which requests share each pass, on a stand-in for the model."""

import threading
from functools import partial

import pytest
import torch

from chimein.engines.base import Priority
from chimein.engines.embedded import scheduler
from chimein.engines.embedded.forward import Forward
from chimein.engines.embedded.packed import PackedCache
from chimein.engines.embedded.scheduler import Job, Scheduler

STEP = 64


class Bench(Forward):
    """A room's prompt is its letter over and over, so that each pass shows who read how much."""

    def __init__(self):
        self.passes, self.during, self.ended = [], {}, threading.Semaphore(0)
        self.scheduler = Scheduler(self, cache_bytes=10**9, step_tokens=STEP)

    def new_cache(self):
        return PackedCache()

    def _read(self, step):
        self.passes.append({chr(ids[0]): len(ids) for _, ids in step})
        self.during.get(len(self.passes), list)()
        return torch.zeros(len(step), 1)

    def ask(self, room, length, writes=0, then=None, priority=Priority.LIVE):
        tokens = iter([ord(room)] * writes)
        done = then or (lambda error: self.ended.release())
        self.scheduler.submit(Job(room, [ord(room)] * length, priority, lambda _: next(tokens, None), done))

    def finish(self, jobs):
        for _ in range(jobs):
            assert self.ended.acquire(timeout=30)
        return self.passes


@pytest.fixture
def bench():
    bench = Bench()
    yield bench
    bench.scheduler.close()


@pytest.mark.parametrize(("length", "reads"), [(20, [20]), (150, [64, 64, 22])])
def test_a_paste_delays_another_rooms_first_word_by_one_pass(bench, length, reads):
    bench.during[2] = lambda: bench.ask("q", length, writes=6)
    bench.ask("p", 1200)
    passes = bench.finish(2)
    alone = [{"q": count} for count in [*reads, 1, 1, 1]]
    assert passes[2 : 2 + len(alone)] == alone
    assert passes[2 + len(alone)] == {"q": 1, "p": 63}
    assert sum(each.get("p", 0) for each in passes) == 1200


def test_reading_ahead_takes_short_steps_and_gives_way_after_each(bench):
    bench.during[1] = lambda: bench.ask("q", 40)
    bench.ask("b", 40, priority=Priority.BACKGROUND)
    assert bench.finish(2) == [{"b": 16}, {"q": 40}, {"b": 16}, {"b": 8}]


def test_a_paste_does_not_slip_in_between_the_requests_of_one_turn(bench, monkeypatch):
    monkeypatch.setattr(scheduler, "LINGER", 10**6)  # The pause ends when the next request comes.

    def reply_soon(error):
        threading.Timer(0.05, bench.ask, ("r", 10)).start()

    bench.during[2] = lambda: bench.ask("q", 20, then=reply_soon)
    bench.during[4] = lambda: monkeypatch.setattr(scheduler, "LINGER", 0)
    bench.ask("p", 400)
    assert bench.finish(2)[2:5] == [{"q": 20}, {"r": 10}, {"p": 64}]


def test_a_stream_of_questions_does_not_starve_a_paste(bench):
    for number in range(1, 100):
        bench.during[number] = partial(bench.ask, chr(1000 + number), 10)
    bench.ask("p", 3 * STEP)
    passes = bench.finish(100)
    assert max(index for index, each in enumerate(passes) if "p" in each) <= 2 * (scheduler.PATIENCE + 1)


def test_short_prompts_still_share_a_pass(bench):
    bench.during[1] = lambda: [bench.ask(room, 20) for room in "abc"]
    bench.ask("z", 1)
    assert bench.finish(4)[1] == {"a": 20, "b": 20, "c": 20}


def test_prompts_of_one_size_fill_their_passes(bench):
    bench.during[1] = lambda: [bench.ask(room, 100) for room in "ab"]
    bench.ask("z", 1)
    assert bench.finish(3)[1:] == [{"a": 64}, {"a": 36, "b": 28}, {"b": 64}, {"b": 8}]
