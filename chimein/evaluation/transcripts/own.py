"""chimein's own formats: JSON Lines, a store of rooms, and `speaker: text` lines."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anyio
from pydantic import BaseModel, ConfigDict

from chimein.core.events import Delegation, Edited, Message, Response
from chimein.errors import InputError
from chimein.evaluation.transcripts.records import Record, Row, Source, by_conversation, validated
from chimein.stores.sqlite import Journal
from chimein.text import split_speaker


class _Conversation(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str | None = None
    agent: str | None = None
    messages: list[dict[str, Any]]


def read_json(source: Source) -> list[Record] | None:
    """Each value is a conversation, a single message, or an event from `chimein history --json`."""
    if not source.is_json:
        return None
    records, rows = [], []
    for place, value in _values(source):
        if not isinstance(value, dict):
            raise InputError(f"{place}: expected one whole JSON object.")
        if "messages" in value:
            whole = validated(_Conversation, value, place)
            messages = [Row(f"{place}, message {n}", each) for n, each in enumerate(whole.messages, 1)]
            records.append(Record(whole.id, messages, whole.agent))
        else:
            rows.append(Row(place, value))
    return records + by_conversation(source.path.stem, _talk(rows))


def _values(source: Source) -> Iterator[tuple[str, object]]:
    if isinstance(source.document, list):
        yield from ((f"{source.path}, item {n}", value) for n, value in enumerate(source.document, 1))
    elif source.document is not None:
        yield source.line(1), source.document
    else:
        for place, line in source.numbered():
            try:
                yield place, json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{place}: JSON Lines needs one whole JSON object on each line.") from error


def read_store(path: Path) -> list[Record]:
    async def events() -> list[dict[str, Any]]:
        async with Journal(path, create=False) as journal:
            facts = [fact for room in await journal.rooms() for fact in await journal.read(room, limit=-1)]
        return [
            fact.to_dict() for fact in facts if isinstance(fact, Message | Edited | Response | Delegation)
        ]

    rows = [Row(f"{path}, event {event['seq']}", event) for event in anyio.run(events)]
    return by_conversation(path.stem, _talk(rows))


def _talk(rows: list[Row]) -> Iterator[Row]:
    """Turn events into messages, as they now read. Rows that are not events pass as they are.

    An agent's line labels the message before it `speak`. So one that told of a notice, or that answered a
    message which is now deleted, is left out.
    """
    events = [fields for _, fields in rows if _is_event(fields)]
    edits = {_key(each, each.get("id")): each for each in events if each["type"] == "edited"}
    deleted = {_key(each, each.get("id")) for each in events if each.get("deleted")}

    def is_unasked(event: dict[str, Any]) -> bool:
        ids = event.get("answers")
        if isinstance(ids, list) and ids:
            return all(_key(event, id) in deleted for id in ids)
        return bool(event.get("notice"))

    for place, fields in rows:
        if not _is_event(fields):
            yield Row(place, fields)
        elif fields["type"] == "message" and not fields.get("deleted"):
            edit = edits.get(_key(fields, fields.get("id")), {})
            changes: dict[str, Any] = {name: edit[name] for name in ("text", "mentions") if name in edit}
            yield Row(place, {"conversation": fields["room"], **fields, **changes})
        elif fields["type"] in ("response", "delegate") and not is_unasked(fields):
            yield Row(place, {"speaker": fields.get("agent"), "conversation": fields["room"], **fields})


def _is_event(fields: dict[str, Any]) -> bool:
    return {"type", "room"} <= fields.keys()


def _key(event: dict[str, Any], message_id: object) -> tuple[str, str]:
    return str(event["room"]), str(message_id)


def read_lines(source: Source) -> list[Record]:
    rows = []
    for place, line in source.numbered():
        if not (parts := split_speaker(line)):
            raise InputError(f"{place}: expected `speaker: text`, not {line[:60]!r}.")
        rows.append(Row(place, {"speaker": parts[0], "text": parts[1]}))
    return [Record(source.path.stem, rows)]
