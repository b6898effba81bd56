"""Where rooms' facts are kept: in memory, in SQLite or on NATS JetStream."""

import os
from importlib.util import find_spec

from chimein.errors import MissingExtraError, StoreError
from chimein.stores.base import PAGE, Store
from chimein.stores.memory import MemoryStore
from chimein.stores.sqlite import Journal

__all__ = ["PAGE", "Store", "is_url", "open_journal"]


def is_url(store: str | os.PathLike[str] | None) -> bool:
    return "://" in str(store)


def open_journal(store: str | os.PathLike[str] | None, *, create: bool = True) -> Store:
    """The journal in a SQLite file, in memory, or on NATS. Use it with `async with`."""
    if store is None or store == ":memory:":
        return MemoryStore()
    if "\0" in str(store):
        raise StoreError("The store's path holds a NUL character.")
    if not is_url(store):
        return Journal(store, create=create)
    if not str(store).startswith(("nats://", "tls://")):
        raise StoreError("The store must be the path of a file, or a URL that begins with nats:// or tls://.")
    if not find_spec("nats"):
        raise MissingExtraError("A NATS store", "nats")
    from chimein.stores.jetstream.journal import JetStreamJournal

    return JetStreamJournal(str(store), create=create)
