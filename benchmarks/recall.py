"""How many of 20 facts the default model recalls once they have left the prompt, beside plain truncation."""

from dataclasses import replace

import anyio

from benchmarks.common import Rows, chatter, rate
from chimein import Agent, Room, Runtime, open_engine
from chimein.engines import Emit, Engine, Priority, Request
from chimein.errors import EngineError

# What someone says, the question, and a word that a right answer holds.
FACTS = (
    ("the wifi password is marmot72", "what is the wifi password?", "marmot72"),
    ("our flight leaves from gate B14", "which gate does our flight leave from?", "b14"),
    ("the plumber is called Orsolya", "what is the plumber called?", "orsolya"),
    ("the spare key is under the watering can", "where is the spare key?", "watering"),
    ("grandad is allergic to celery", "what is grandad allergic to?", "celery"),
    ("the rent is 1340 a month", "how much is the rent?", "1340"),
    ("the new kitten is named Pistachio", "what is the new kitten named?", "pistachio"),
    ("the bins go out on Thursday", "which day do the bins go out?", "thursday"),
    ("the hotel is in Trieste", "which city is the hotel in?", "trieste"),
    ("the bike lock code is 6029", "what is the bike lock code?", "6029"),
    ("we are painting the hall ochre", "what colour are we painting the hall?", "ochre"),
    ("the wedding is in October", "which month is the wedding in?", "october"),
    ("the car is parked on Larch Street", "where is the car parked?", "larch"),
    ("the book club is reading Persuasion", "what is the book club reading?", "persuasion"),
    ("the dentist moved to room 212", "which room did the dentist move to?", "212"),
    ("my niece is learning the oboe", "which instrument is my niece learning?", "oboe"),
    ("the cake should be lemon", "what flavour should the cake be?", "lemon"),
    ("the landlord's surname is Achebe", "what is the landlord's surname?", "achebe"),
    ("the ladder is in the neighbour's shed", "where is the ladder?", "shed"),
    ("the parcel number is 88317", "what is the parcel number?", "88317"),
)
CHATTER_BETWEEN = 2


class _Forgetful(Engine):
    """Writes no summaries, so older lines are just dropped."""

    def __init__(self, inner: Engine) -> None:
        self.name, self.context, self._inner = inner.name, inner.context, inner

    async def generate(self, request: Request, emit: Emit) -> bool:
        if request.priority is Priority.BACKGROUND:
            raise EngineError("No summaries.")
        return await self._inner.generate(replace(request, key=f"forgetful {request.key}"), emit)


async def _summarised_past(room: Room, seq: int, asides: list[tuple[str, str]]) -> None:
    """Keep talking until a summary covers `seq`, leaving time for each to be written."""
    for line in asides:
        async for _ in await room.say(*line):
            pass
        while room._core._summarising:  # noqa: ASYNC110
            await anyio.sleep(0.1)
        if room._core.state.summarised_upto >= seq:
            return
    raise AssertionError("The facts never left the prompt.")


async def _recalled(engine: Engine) -> int:
    asides = iter(line for line in chatter(2000) if "ada" not in line[1].lower())
    async with Runtime(engine, decide=lambda situation: situation.text.startswith("Ada, ")) as runtime:
        room = await runtime.room("bench", [Agent("Ada", max_tokens=20)])
        for statement, _, _ in FACTS:
            for line in (
                *(next(asides) for _ in range(CHATTER_BETWEEN)),
                ("sam", f"By the way, {statement}."),
            ):
                stated, *_ = [event async for event in await room.say(*line)]
        await _summarised_past(room, stated.seq, list(asides))
        right = 0
        for _, question, word in FACTS:
            events = [event async for event in await room.say("sam", f"Ada, {question}")]
            right += any(event.type == "response" and word in event.text.lower() for event in events)
        return right


async def _run() -> Rows:
    async with await open_engine() as engine:
        ours, truncated = await _recalled(engine), await _recalled(_Forgetful(engine))
    row = rate(ours, max(truncated, 1), f"of {len(FACTS)} facts; the peer is truncation")
    return {"recall": row | {"peer": truncated}}


def run(quick: bool) -> Rows:
    return {} if quick else anyio.run(_run)
