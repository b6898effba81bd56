"""Recall of facts that are buried in 10,000 messages: by the look-up alone, and by the default model."""

import random
import time
from collections.abc import Sequence

import anyio

from benchmarks.common import Rows, chatter, cost, rate
from benchmarks.recall_facts import FACTS, UNRELATED
from chimein import Agent, Runtime, open_engine
from chimein.core.events import Fact, Message, Silence, Summary
from chimein.runtime.recall import Recall
from chimein.stores import open_journal

ROOM = "bench"
MESSAGES = 10_000
MODEL_QUESTIONS = 20
TARGET_MS = 50


def buried(facts: Sequence[Sequence[str]], messages: int = MESSAGES) -> list[Fact]:
    """A room's journal, with the facts at seeded places in its chatter. A summary without notes ends it."""
    chance, asides = random.Random(0), chatter(messages)
    placed = [(float(place), *line) for place, line in enumerate(asides)]
    for said, *_ in facts:
        if said.startswith("PASTE "):
            filler = [text for _, text in chance.sample(asides, 120)]
            said = "\n".join([*filler[:80], said.removeprefix("PASTE "), *filler[80:]]).replace(" / ", " ")
            placed.append((chance.randrange(messages) + 0.5, "sam", said))
            continue
        moments = said.split(" ... ")
        for place, moment in zip(sorted(chance.sample(range(messages), len(moments))), moments, strict=True):
            offset = chance.random()
            placed += [
                (place + offset, *line) for line in zip(("sam", "lee"), moment.split(" / "), strict=False)
            ]
    journal: list[Fact] = []
    for _, speaker, text in sorted(placed, key=lambda line: line[0]):
        seq = len(journal) + 1
        journal.append(Message(ROOM, 0.0, seq, id=str(seq), speaker=speaker, text=text))
        journal.append(Silence(ROOM, 0.0, seq + 1, agent="Ada", upto=seq, cause="not for us"))
    return [*journal, Summary(ROOM, 0.0, len(journal) + 1, upto=len(journal), memory=())]


def is_found(fact: Sequence[str], lines: list[Message]) -> bool:
    """Whether the line with the last word on it is among them."""
    last = fact[0].removeprefix("PASTE ").replace(" ... ", " / ").split(" / ")[-1]
    return any(last in line.text for line in lines)


async def _looked_up() -> Rows:
    journal, rows, slowest = buried(FACTS), {}, 0.0
    async with open_journal(None) as store:
        await store.append(journal)
        recall = Recall(store, ROOM)
        await recall.catch_up(len(journal))
        for half, facts in (("tuned on", FACTS[::2]), ("held back", FACTS[1::2])):
            for wording, column in (("same words", 1), ("other words", 2)):
                right = 0
                for fact in facts:
                    began = time.process_time()
                    right += is_found(fact, await recall.look_up(f"Ada, {fact[column]}", len(journal)))
                    slowest = max(slowest, time.process_time() - began)
                rows[f"look_up: {half}, {wording}"] = rate(right, len(facts), "found; the peer is all")
        quiet = sum([not await recall.look_up(f"Ada, {each}", len(journal)) for each in UNRELATED])
    return rows | {
        "look_up: unrelated": rate(quiet, len(UNRELATED), "that bring up nothing; the peer is all"),
        "look_up: slowest": cost(slowest * 1000, TARGET_MS, "CPU ms; the peer is the target"),
    }


async def _answered() -> Rows:
    """The room is made afresh for each question, so the run needs no summary from the model."""
    journal, right = buried(FACTS), 0
    async with await open_engine() as engine, Runtime(engine) as runtime:
        for _, question, _, word in FACTS[:MODEL_QUESTIONS]:
            await runtime.journal.append(journal)
            room = await runtime.room(ROOM, [Agent("Ada", max_tokens=20)])
            events = [event async for event in await room.say("sam", f"Ada, {question}")]
            right += any(event.type == "response" and word in event.text.lower() for event in events)
            await runtime.erase(ROOM)
    return {"recall": rate(right, MODEL_QUESTIONS, "right answers; the peer is all")}


def run(quick: bool) -> Rows:
    return anyio.run(_looked_up) | ({} if quick else anyio.run(_answered))
