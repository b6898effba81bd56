"""Telegram Desktop's result.json, of one chat or of a whole account."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from chimein.evaluation.transcripts.records import Record, Row, Source, distinct_names, validated


class _Part(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: str
    text: str = ""
    user_id: str | None = None


class _Message(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: int
    type: str
    date: str | None = None
    """Local time. Older exports have no other."""
    date_unixtime: str | None = None
    sender: str | None = Field(None, alias="from")
    from_id: str = ""
    text: str | list[str | _Part] = ""
    reply_to_message_id: int | None = None
    reply_to_peer_id: str | None = None
    """Set when the reply is to a message in another chat."""

    @property
    def account(self) -> str:
        return self.from_id.removeprefix("user") or self.sender or ""


class _Chat(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str = ""
    name: str | None = None
    messages: list[Any] = []


class _Chats(BaseModel):
    chats: list[_Chat] = Field(alias="list")


def read(source: Source) -> list[Record] | None:
    match source.document:
        case {"chats": {"list": list()}}:
            groups = [source.document[key] for key in ("chats", "left_chats") if key in source.document]
            chats = [chat for group in groups for chat in validated(_Chats, group, str(source.path)).chats]
        case {"type": str(), "messages": [{"type": str(), "date": str()}, *_]}:
            chats = [validated(_Chat, source.document, str(source.path))]
        case _:
            return None
    titles = distinct_names((str(n), chat.name or chat.id) for n, chat in enumerate(chats))
    records = (_record(source, chat, title) for chat, title in zip(chats, titles.values(), strict=True))
    return [record for record in records if record.rows]


def _record(source: Source, chat: _Chat, title: str) -> Record:
    places = (f"{source.path}, message {n} of {title!r}" for n in range(1, len(chat.messages) + 1))
    entries = (
        (place, validated(_Message, each, place)) for place, each in zip(places, chat.messages, strict=True)
    )
    messages = [(place, message) for place, message in entries if message.type == "message"]
    names = distinct_names((each.account, each.sender or "Deleted Account") for _, each in messages)
    speakers: dict[int | None, str] = {each.id: names[each.account] for _, each in messages}
    rows = []
    for place, message in messages:
        parts = [message.text] if isinstance(message.text, str) else message.text
        text = "".join(part if isinstance(part, str) else part.text for part in parts).strip()
        named = [part for part in parts if isinstance(part, _Part) and part.type == "mention_name"]
        fields = {
            "speaker": names[message.account],
            "text": text,
            "at": message.date_unixtime or message.date,
            "reply_to": None if message.reply_to_peer_id else speakers.get(message.reply_to_message_id),
            "mentions": [names.get(part.user_id or "", part.text) for part in named],
        }
        if text:
            rows.append(Row(place, fields))
    return Record(title, rows)
