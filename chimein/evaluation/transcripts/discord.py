"""DiscordChatExporter's JSON, of one channel."""

import re

from pydantic import BaseModel, Field

from chimein.evaluation.transcripts.records import Record, Row, Source, distinct_names, validated

# The exporter writes the types that it has no name for as numbers. These two are a bot's answers to commands.
_SPOKEN = ("Default", "Reply", "20", "23")
_RAW_MENTION = re.compile(r"<@!?(\d+)>")  # Left in the text by `--markdown false`.


class _User(BaseModel):
    id: str
    name: str
    nickname: str | None = None


class _Reference(BaseModel):
    message: str | None = Field(None, alias="messageId")


class _Message(BaseModel):
    id: str
    type: str = "Default"
    timestamp: str
    content: str
    author: _User
    mentions: list[_User] = []
    reference: _Reference | None = None


def read(source: Source) -> list[Record] | None:
    match source.document:
        case {"guild": dict(), "channel": {"name": str(channel)}, "messages": list(entries)}:
            places = [f"{source.path}, message {n}" for n in range(1, len(entries) + 1)]
            messages = [validated(_Message, each, place) for each, place in zip(entries, places, strict=True)]
        case _:
            return None
    users = [each.author for each in messages] + [user for each in messages for user in each.mentions]
    names = distinct_names((user.id, user.nickname or user.name) for user in users)
    speakers: dict[str | None, str] = {each.id: names[each.author.id] for each in messages}
    rows = []
    for place, message in zip(places, messages, strict=True):
        text = _RAW_MENTION.sub(lambda raw: f"@{names.get(raw[1], raw[1])}", message.content).strip()
        replied = message.reference if message.type == "Reply" else None
        fields = {
            "speaker": names[message.author.id],
            "text": text,
            "at": message.timestamp,
            "reply_to": speakers.get(replied.message) if replied else None,
            "mentions": [names[user.id] for user in message.mentions],
        }
        if text and message.type in _SPOKEN:
            rows.append(Row(place, fields))
    return [Record(channel, rows)]
