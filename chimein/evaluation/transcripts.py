"""Reads conversations from JSON Lines, CSV, `speaker: text` lines or a store of rooms."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice, zip_longest
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import anyio
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, field_validator

from chimein.config import DEFAULT_NAME
from chimein.core.events import Delegation, Message, Response
from chimein.errors import InputError
from chimein.stores.sqlite import Journal
from chimein.text import split_speaker

M = TypeVar("M", bound=BaseModel)

_SQLITE_MAGIC = b"SQLite format 3\0"
_HEADER_WITHIN = 20  # Rows.
_LATEST_SECONDS = 1e11  # The year 5138, or 1973 in milliseconds.
_COLUMN_NAMES = {
    "speaker": ("speaker", "author", "sender", "user", "username", "name", "from"),
    "text": ("text", "message", "content"),
    "at": ("at", "time", "timestamp"),
    "conversation": ("conversation", "room", "channel"),
    **{name: (name,) for name in ("agent", "label", "kind", "reply_to")},
}


class Utterance(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    speaker: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    text: str
    at: float | None = None
    label: Literal["speak", "silent"] | None = None
    kind: str | None = None
    reply_to: str | None = None
    mentions: tuple[str, ...] = ()

    @field_validator("label", "kind", mode="before")
    @classmethod
    def _ignore_case(cls, value: object) -> object:
        return (value.strip().lower() or None) if isinstance(value, str) else value

    @field_validator("at")
    @classmethod
    def _is_not_milliseconds(cls, at: float | None) -> float | None:
        if at is not None and at > _LATEST_SECONDS:
            raise ValueError("this looks like milliseconds, so divide by 1,000")
        return at

    @field_validator("at", mode="before")
    @classmethod
    def _seconds(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        with suppress(ValueError):
            return float(value)
        with suppress(ValueError):
            moment = datetime.fromisoformat(value.strip())
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        raise ValueError("give seconds such as 12.5, or a time such as 2025-01-31T09:30:00")


class _Record(BaseModel):
    """A conversation as a file gives it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str | None = None
    agent: str | None = None
    messages: list[Utterance] = Field(repr=False)


@dataclass(frozen=True, slots=True)
class Conversation:
    id: str
    agent: str
    messages: list[Utterance]

    def is_own(self, message: Utterance) -> bool:
        return message.speaker.casefold() == self.agent.casefold()

    @property
    def agent_speaks(self) -> bool:
        return any(map(self.is_own, self.messages))


@dataclass(frozen=True, slots=True)
class Transcript:
    conversations: list[Conversation]
    labels_inferred: bool
    """Whether, for want of labels, `speak` only means that the agent spoke next."""


def read_transcript(path: Path, *, agent: str | None = None, room: str | None = None) -> Transcript:
    """Read a file. `agent` names the participant whose seat is taken, and `room` picks one conversation."""
    records = _records(path)
    if not any(record.messages for record in records):
        raise InputError(f"{path} holds no messages.")
    conversations = [_seat(record, f"{path.stem}/{n}", agent) for n, record in enumerate(records, 1)]
    if room is not None:
        rooms = ", ".join(repr(each.id) for each in conversations[:20])
        if not (conversations := [each for each in conversations if each.id == room]):
            raise InputError(f"{path} has no room {room!r}. It has: {rooms}.")
    for each in conversations:
        times = [message.at for message in each.messages if message.at is not None]
        if len(set(times)) > 1 and times == sorted(times, reverse=True):
            raise InputError(f"{path}: {each.id!r} has its newest message first. Put the oldest first.")
    if any(message.label for each in conversations for message in each.messages):
        return Transcript(conversations, labels_inferred=False)
    if not any(each.agent_speaks for each in conversations):
        speakers = Counter(message.speaker for each in conversations for message in each.messages)
        raise InputError(
            f"{path} has no labels, and {conversations[0].agent!r} never speaks in it. "
            f"Choose a participant with --name: {', '.join(name for name, _ in speakers.most_common(10))}."
        )
    return Transcript([_label_by_next_speaker(each) for each in conversations], labels_inferred=True)


def _seat(record: _Record, default_id: str, agent: str | None) -> Conversation:
    messages = record.messages
    if agent and record.agent and agent.casefold() != record.agent.casefold():
        # The labels say when somebody else should have spoken.
        messages = [message.model_copy(update={"label": None, "kind": None}) for message in messages]
    return Conversation(record.id or default_id, (agent or record.agent or DEFAULT_NAME).strip(), messages)


def _label_by_next_speaker(conversation: Conversation) -> Conversation:
    messages = conversation.messages
    labelled = [
        message.model_copy(update={"label": "speak" if conversation.is_own(following) else "silent"})
        if following and not conversation.is_own(message)
        else message
        for message, following in zip_longest(messages, messages[1:])
    ]
    return Conversation(conversation.id, conversation.agent, labelled)


def _records(path: Path) -> list[_Record]:
    try:
        with path.open("rb") as file:
            start = file.read(len(_SQLITE_MAGIC))
            if start == _SQLITE_MAGIC:
                return anyio.run(_stored_rooms, path)
            text = (start + file.read()).decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 and try again.") from error
    lines = io.StringIO(text, newline=None).readlines()
    if path.suffix.lower() in (".jsonl", ".json") or text.lstrip().startswith("{"):
        return _json_lines(path, lines)
    for delimiter in ",;\t|":
        if (rows := _table(path, lines, delimiter)) is not None:
            return _group(path, rows)
    if path.suffix.lower() in (".csv", ".tsv"):
        raise InputError(f"{path} needs a header row with the columns `speaker` and `text`.")
    return _group(path, _spoken_lines(path, lines))


def _json_lines(path: Path, lines: list[str]) -> list[_Record]:
    """Each line is a conversation, a single message, or an event from `chimein history --json`."""
    records, rows = [], []
    for number, line in _numbered(lines):
        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict):
            raise InputError(f"{path}, line {number}: JSON Lines needs one whole JSON object on each line.")
        if "messages" in value:
            records.append(_validate(_Record, value, path, number))
        elif not {"type", "room"} <= value.keys():
            rows.append((number, value))
        elif row := _row_of_event(value):
            rows.append((number, row))
    return records + _group(path, rows)


async def _stored_rooms(path: Path) -> list[_Record]:
    async with Journal(path, create=False) as journal:
        facts = [fact for room in await journal.rooms() for fact in await journal.read(room, limit=-1)]
    spoken = (fact for fact in facts if isinstance(fact, Message | Response | Delegation))
    return _group(path, ((fact.seq, row) for fact in spoken if (row := _row_of_event(fact.to_dict()))))


def _row_of_event(event: dict[str, Any]) -> dict[str, Any] | None:
    if event.get("type") not in ("message", "response", "delegate"):
        return None
    return {"speaker": event.get("agent"), "conversation": event.get("room"), **event}


def _table(path: Path, lines: list[str], delimiter: str) -> list[tuple[int, dict[str, Any]]] | None:
    """The rows under the header, or None if there is no header with this delimiter."""
    for skipped, line in enumerate(islice(lines, _HEADER_WITHIN)):
        header = [cell.strip(' "\n').casefold().replace(" ", "_") for cell in line.split(delimiter)]
        columns = {
            field: header.index(found[0])
            for field, names in _COLUMN_NAMES.items()
            if (found := [name for name in names if name in header])
        }
        if "speaker" in columns and "text" in columns:
            return list(_rows(path, lines, skipped, delimiter, columns, len(header)))
    return None


def _rows(
    path: Path, lines: list[str], skipped: int, delimiter: str, columns: dict[str, int], width: int
) -> Iterator[tuple[int, dict[str, Any]]]:
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        header = next(reader)
        for cells in reader:
            if any(cell.strip() for cell in cells[width:]):
                raise csv.Error(
                    f"more cells than the header has. Put text that holds {delimiter!r} in quotes"
                )
            if any(cell.strip() for cell in cells) and cells != header:
                given = {field: cells[at].strip() for field, at in columns.items() if at < len(cells)}
                yield skipped + reader.line_num, {k: v for k, v in given.items() if v or k == "text"}
    except csv.Error as error:
        raise InputError(f"{path}, line {skipped + reader.line_num}: {error}.") from error


def _spoken_lines(path: Path, lines: list[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in _numbered(lines):
        if not (parts := split_speaker(line)):
            raise InputError(f"{path}, line {number}: expected `speaker: text`, not {line[:60]!r}.")
        yield number, {"speaker": parts[0], "text": parts[1]}


def _numbered(lines: list[str]) -> Iterator[tuple[int, str]]:
    return ((number, line.strip()) for number, line in enumerate(lines, 1) if line.strip())


def _group(path: Path, rows: Iterable[tuple[int, dict[str, Any]]]) -> list[_Record]:
    """Gather single messages into conversations. A blank `conversation` continues the row above."""
    records: dict[str, _Record] = {}
    name = path.stem
    for number, row in rows:
        name = str(row.get("conversation") or name)
        record = records.setdefault(name, _Record(id=name, messages=[]))
        record.agent = record.agent or str(row.get("agent") or "") or None
        record.messages.append(_validate(Utterance, row, path, number))
    return list(records.values())


def _validate(model: type[M], value: dict[str, Any], path: Path, number: int) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        problem = first["msg"].removeprefix("Value error, ")
        found = "is missing" if first["type"] == "missing" else f"is {first['input']!r:.60}: {problem}"
        raise InputError(f"{path}, line {number}: `{where}` {found}.") from error
