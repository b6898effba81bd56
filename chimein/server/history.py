"""Reading a stored room without opening it, which any node of a cluster can do."""

from chimein.core.events import Configured, Fact, Summary
from chimein.stores import PAGE, Store


async def read_before(
    journal: Store, room: str, before: int, *, after: int = 0, limit: int = PAGE
) -> list[Fact]:
    """The last page of the facts between two `seq`s, oldest first."""
    last = min(before - 1, await journal.last_seq(room))
    limit = min(limit, last - after)
    while limit > 0:
        facts = await journal.read(room, last - limit, limit)
        if len(facts) == limit:
            return facts
        limit = len(facts)  # Large facts ended the page early, so it has to start later.
    return []


async def created_at(journal: Store, room: str) -> float | None:
    """It tells a room from an erased one of the same name."""
    return next((fact.at for fact in await journal.read(room, 0, 1)), None)


async def last_settings(journal: Store, room: str) -> Configured:
    """Each summary carries them, so this reads no further back than the last one."""
    before = await journal.last_seq(room) + 1
    while facts := await read_before(journal, room, before):
        for fact in reversed(facts):
            if isinstance(fact, Configured):
                return fact
            if isinstance(fact, Summary):
                return fact.configured or Configured(room, 0)
        before = facts[0].seq
    return Configured(room, 0)


async def has_job(journal: Store, room: str, job: str) -> bool:
    """A job is named for the `seq` of its delegation."""
    seq = job.removeprefix("job-")
    if not seq.isdecimal() or len(seq) > 18:
        return False
    facts = await journal.read(room, after=int(seq) - 1, limit=1)
    return any(fact.type == "delegate" and fact.job == job for fact in facts)
