"""Taking a deleted message's words out of the store."""

from chimein.core.erasure import Eraser
from chimein.core.events import Deleted, Fact
from chimein.errors import StoreError
from chimein.log import log
from chimein.runtime.replay import read_all
from chimein.stores import Store


async def erase_words(journal: Store, deleted: Deleted) -> list[Fact]:
    """Returns the facts that changed, as they now are. Doing it again changes nothing."""
    eraser = Eraser(deleted)
    facts = read_all(journal, deleted.room, deleted.of - 1)
    changed = [cleaned async for fact in facts if (cleaned := eraser.clean(fact)) != fact]
    await journal.rewrite(changed)
    try:
        await journal.scrub()
    except StoreError:  # Another program is reading the store. That must not hold the room up.
        log.warning("deleted_text_still_in_store_log", room=deleted.room)
    return changed
