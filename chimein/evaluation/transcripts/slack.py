"""A Slack export: users.json, and a folder for each channel with a file for each day."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from chimein.errors import InputError
from chimein.evaluation.transcripts.records import Record, Row, Source, distinct_names, validated

_DAY = re.compile(r"\d{4}-\d\d-\d\d\.json")
_SPOKEN = (None, "bot_message", "file_share", "me_message", "thread_broadcast")
# A person <@U1>, a channel <#C1|general>, a group <!here>, or a link <https://example.com|its label>.
_MARKUP = re.compile(r"<([@#!]?)([^<>|]++)(?:\|([^<>]*+))?>")


class _Profile(BaseModel):
    display_name: str | None = None
    real_name: str | None = None

    @property
    def shown(self) -> str | None:
        return self.display_name or self.real_name


class _User(BaseModel):
    id: str
    name: str = ""
    profile: _Profile = _Profile()


class _Message(BaseModel):
    ts: float
    text: str | None = None
    subtype: str | None = None
    user: str | None = None
    username: str | None = None
    bot_id: str | None = None
    user_profile: _Profile = _Profile()
    thread_ts: float | None = None
    parent_user_id: str | None = None

    @property
    def account(self) -> str:
        return self.user or self.username or self.bot_id or "unknown"


def read_export(sources: Sequence[Source]) -> list[Record] | None:
    days = [each for each in sources if _DAY.fullmatch(each.path.name)]
    if not days or not isinstance(days[0].document, list):
        return None
    lists = [each for each in sources if each.path.name in ("users.json", "org_users.json")]
    return _channels(days, [user for source in lists for _, user in _items(source, _User)])


def read_day(source: Source) -> list[Record] | None:
    match source.document:
        case [{"type": "message", "ts": str()}, *_]:
            return _channels([source], [])
    return None


def _items[M: BaseModel](source: Source, model: type[M]) -> Iterator[tuple[str, M]]:
    if not isinstance(source.document, list):
        raise InputError(f"{source.path} should hold a JSON list, as it does in a Slack export.")
    for number, item in enumerate(source.document, 1):
        place = f"{source.path}, item {number}"
        yield place, validated(model, item, place)


def _channels(days: Sequence[Source], users: Sequence[_User]) -> list[Record]:
    channels: dict[Path, list[tuple[str, _Message]]] = {}
    for day in days:
        spoken = (item for item in _items(day, _Message) if item[1].subtype in _SPOKEN)
        channels.setdefault(day.path.parent, []).extend(spoken)
    listed = {user.id: user.profile.shown or user.name or user.id for user in users}
    # Those who speak come first, so that an account which nobody uses does not take their name.
    speakers = [
        (each.account, listed.get(each.account) or each.user_profile.shown or each.username or each.account)
        for messages in channels.values()
        for _, each in messages
    ]
    names = distinct_names([*speakers, *listed.items()])
    records = (Record(folder.name, list(_rows(messages, names))) for folder, messages in channels.items())
    return [record for record in records if record.rows]


def _rows(messages: list[tuple[str, _Message]], names: dict[str, str]) -> Iterator[Row]:
    starters = {message.ts: message.account for _, message in messages}
    last_repliers: dict[float, str] = {}
    for place, message in sorted(messages, key=lambda item: item[1].ts):
        replied_to = None
        if message.thread_ts and message.thread_ts != message.ts:
            replied_to = message.parent_user_id or starters.get(message.thread_ts)
            if replied_to == message.account:  # Whoever began the thread answers the last to write in it.
                replied_to = last_repliers.get(message.thread_ts)
            else:
                last_repliers[message.thread_ts] = message.account
        written = message.text or ""
        mentioned = [account for sign, account, _ in _MARKUP.findall(written) if sign == "@"]
        fields = {
            "speaker": names[message.account],
            "text": _plain(written, names),
            "at": message.ts,
            "reply_to": replied_to and names.get(replied_to, replied_to),
            "mentions": [names.get(account, account) for account in mentioned],
        }
        if fields["text"]:
            yield Row(place, fields)


def _plain(text: str, names: dict[str, str]) -> str:
    def shown(markup: re.Match[str]) -> str:
        sign, target, label = markup.groups()
        if sign == "!":
            return label or f"@{target}"
        return f"{sign}{names.get(target) or label or target}"

    # Slack escapes these three characters and no others.
    return _MARKUP.sub(shown, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()
