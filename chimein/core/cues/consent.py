"""Reading a yes or a no to a request for approval. Only a plain yes from an approver approves."""

import tomllib
from collections.abc import Sequence
from enum import Enum, auto
from functools import cache
from importlib.resources import files
from itertools import takewhile

from chimein.core.cues.address import without_names
from chimein.core.cues.tracker import Cue, Cues
from chimein.core.cues.words import is_mark, split
from chimein.core.events import ApprovalRequest, Message
from chimein.core.state import State, speaker_of

MAX_CHARACTERS = 300
_LONGEST_PHRASE = 6
_YES = {"yes", "ok", "confirm"}
_THUMBS_UP = str.maketrans(dict.fromkeys("👍✅", " yes ") | dict.fromkeys("👎❌", " no "))


class Consent(Enum):
    YES = auto()
    NO = auto()
    CHANGED = auto()
    """A yes with a condition, or a no with something more: "yes, but only half"."""
    UNSURE = auto()
    """It may be a yes, so the request is put again."""
    NOT_ALLOWED = auto()
    """A yes from someone who may not give it."""


def consent_in(
    message: Message, cue: Cue, before: Cues, state: State, names: Sequence[str]
) -> tuple[ApprovalRequest, Consent] | None:
    """The request that a message answers, and how. `before` has heard everything up to the message."""
    waiting = [
        status.request
        for status in state.statuses.values()
        if status.request and status.request.agent == names[0] and status.request.seq < message.seq
    ]
    if not waiting or cue.for_others or len(message.text) > MAX_CHARACTERS:
        return None
    own = [each for each in waiting if message.speaker in each.approvers]
    request = max(own or waiting, key=lambda each: each.seq)
    kinds = _kinds(without_names(message.text, names), request)
    consent = _meaning(kinds, asks="?" in message.text)
    if consent is None or not own:
        return (request, Consent.NOT_ALLOWED) if consent is Consent.YES and cue.direct else None

    asked_at = state.status(request.job).asked_at
    since = [each for each in state.speech(upto=message.seq - 1) if each.seq > (asked_at or request.seq)]
    rival = None if cue.direct else before.question_for(message.speaker, len(since))
    if rival == "called" and "confirm" not in kinds:
        return None  # They are answering that person.
    if consent is not Consent.YES:
        is_first = not any(isinstance(each, Message) and each.speaker == message.speaker for each in since)
        return (request, consent) if cue.direct or is_first or "other" not in kinds else None
    # Someone else's "yes, do it" looks like a request to the cues, but asks nothing.
    unanswered = takewhile(lambda each: speaker_of(each) != message.speaker, since)
    if rival == "asked" and all(_meaning(_kinds(each.text, request), asks=False) for each in unanswered):
        rival = None
    agent_moved_on = any(getattr(each, "asker", None) == message.speaker for each in since)
    is_ambiguous = agent_moved_on or (rival is not None and "confirm" not in kinds)
    # "ok" is also how people acknowledge whatever was said last.
    is_ambiguous |= bool(since) and not cue.direct and not {"yes", "confirm"} & set(kinds)
    was_shown = asked_at in state.recent and asked_at < message.seq
    return request, Consent.YES if was_shown and not is_ambiguous else Consent.UNSURE


def _meaning(kinds: list[str], *, asks: bool) -> Consent | None:
    present = set(kinds) - {"filler"}
    opening = next((kind for kind in kinds if kind not in ("filler", "ok")), None)
    if present & {"no", "stop"} and "other" not in present:
        return Consent.NO
    if present & _YES and present <= _YES:
        return Consent.UNSURE if asks else Consent.YES
    if (opening == "no" and not asks) or (opening == "but" and present & _YES):
        return Consent.CHANGED
    if opening in ("yes", "confirm"):
        return Consent.CHANGED if present & {"but", "no", "stop"} else Consent.UNSURE
    return None


def _kinds(text: str, request: ApprovalRequest) -> list[str]:
    """The kind of each word or phrase. Repeating the action, or its verb, adds no condition to a yes."""
    words, action = _words(text.translate(_THUMBS_UP)), _words(request.action)
    repeated = dict.fromkeys([tuple(action), tuple(action[:1]), tuple(_words(request.to))], "filler")
    kinds, start = [], 0
    while start < len(words):
        for size in sorted({len(action), *range(1, _LONGEST_PHRASE + 1)} - {0}, reverse=True):
            phrase = tuple(words[start : start + size])
            if kind := _listed().get(phrase) or repeated.get(phrase):
                break
        kinds.append(kind or "other")
        start += len(phrase)
    return kinds


def _words(text: str) -> list[str]:
    return [word for word in split(text.replace("'", "").replace("’", "")) if not is_mark(word)]


@cache
def _listed() -> dict[tuple[str, ...], str]:
    kinds = tomllib.loads(files(__package__).joinpath("consent.toml").read_text(encoding="utf-8"))
    return {tuple(_words(entry)): kind for kind, entries in kinds.items() for entry in entries.split()}
