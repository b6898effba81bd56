"""Reading a yes or a no to a request for approval. Only a plain yes from an approver approves."""

import re
import tomllib
from collections.abc import Sequence
from enum import Enum, auto
from functools import cache
from importlib.resources import files
from itertools import takewhile

from chimein.core.cues.naming import with_name
from chimein.core.cues.tracker import Cue, Cues
from chimein.core.cues.words import QUESTION_MARKS, is_mark, split, tag
from chimein.core.events import ApprovalRequest, Message, Response, Speech, person
from chimein.core.state import State, person_of

MAX_CHARACTERS = 300
_LONGEST_PHRASE = 6
_YES = {"yes", "ok", "go", "confirm"}
_PRONOUNS = ("it", "that", "them")
_ONE_PERSON = ("him", "her")
# "Milk and some eggs" lists things for one verb, and so is one part.
_AND_A_THING = re.compile(r"\band (?:an?|some|\d+) ", re.IGNORECASE)
_JOINS_PARTS = frozenset({"and", "then", "or", "but", "also", "plus", "not", "dont", "without", "sign"})
# What each kind of verb in a reply amounts to, if the request has only one part.
_VERBS = {"repeat": "action", "carry_out": "filler", "dispatch": "go"}
_EMOJI = str.maketrans(dict.fromkeys("👍✅", " ok ") | dict.fromkeys("👎❌🛑✋", " no "))
# Any other sign may change the meaning, as the strokes in ~~yes~~ do. Skin tones and smiles do not.
_OTHER_SIGN = re.compile(r"""[^\w\s.,!?:;'’"“”()@—–。、，！？¡¿؟،\ufe0f\U0001f3fb-\U0001f3ff🙂😊🙏-]""")
_DRAWN_OUT = re.compile(r"(\w)\1{2,}")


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
        if status.request
        and status.request.agent == names[0]
        and status.request.seq < message.seq
        and message.at < status.request.expires
    ]
    if not waiting or cue.for_others or len(message.text) > MAX_CHARACTERS:
        return None
    own = [each for each in waiting if each.may_be_answered_by(message)]
    request = max(own or waiting, key=lambda each: each.seq)
    kinds = _kinds(with_name(message.text, names, " "), request)
    consent = _meaning(kinds, asks=not QUESTION_MARKS.isdisjoint(split(message.text)))
    if consent is None or not own:
        return (request, Consent.NOT_ALLOWED) if consent is Consent.YES and cue.direct else None

    between = _lines_between(request, message, state)
    has_spoken = any(person_of(each) == message.person for each in between)
    is_explicit = cue.direct or "confirm" in kinds
    rivals = [] if is_explicit else _rival_questions(message, between, before, request)
    if rivals[:1] == [(0, True)]:
        return None  # They are answering the person who has just spoken to them.
    if consent is not Consent.YES:
        # A longer line is more likely about something else if other talk has come first.
        is_elsewhere = "other" in kinds and (has_spoken or any(is_call for _, is_call in rivals))
        return None if is_elsewhere and not cue.direct else (request, consent)

    asked_in = state.status(request.job).asked_in
    is_casual = not {"yes", "go"} & set(kinds) or message.person != person(request.asker, request.user)
    doubts = (
        asked_in not in state.recent or asked_in > message.seq,  # They have not just been shown the action.
        any(_answers_other_question(each, request, message.person) for each in between),
        bool(rivals),
        has_spoken and not is_explicit,  # "oops, I meant staging"
        is_casual
        and not is_explicit
        and any(isinstance(each, Message) for each in between),  # "pizza!", "ok"
    )
    return request, Consent.UNSURE if any(doubts) else Consent.YES


def _rival_questions(
    message: Message, between: list[Speech], before: Cues, request: ApprovalRequest
) -> list[tuple[int, bool]]:
    """Other people's lines that a yes could be answering, as (lines ago, whether it calls the speaker)."""
    found = []
    for age, (line, (to, asks)) in enumerate(zip(between, before.latest(), strict=False)):
        if isinstance(line, Message) and line.person != message.person:
            is_call = to == message.speaker.casefold()
            # Someone else's "yes, do it" has the form of a request, but asks nothing.
            if is_call or (
                asks and to is None and not _meaning(_kinds(line.text[:MAX_CHARACTERS], request), asks=False)
            ):
                found.append((age, is_call))
    return found


def _lines_between(request: ApprovalRequest, message: Message, state: State) -> list[Speech]:
    """What was said since the line that led to the request being put, from the newest back."""
    asked = state.recent.get(state.status(request.job).asked_in)
    start = state.jobs[request.job].upto
    if isinstance(asked, Response) and asked.upto > request.seq:  # It has been put again.
        start = asked.upto
    lines = takewhile(lambda each: each.seq > start, state.speech(upto=message.seq - 1))
    # The cues pass over images without words, and so must this, to stay in step with them.
    return [each for each in lines if each.text or not isinstance(each, Message)]


def _answers_other_question(line: Speech, request: ApprovalRequest, who: str) -> bool:
    """Whether the agent has turned to something else with this person since it asked."""
    if isinstance(line, Message) or line.seq < request.seq:
        return False
    return person(line.asker, line.user) == who and getattr(line, "asks_about", None) != request.job


def _meaning(kinds: list[str], *, asks: bool) -> Consent | None:
    present = set(kinds) - {"filler", "action"}
    opening = next((kind for kind in kinds if kind not in ("filler", "action", "part", "ok")), None)
    if present & {"no", "stop"} and "other" not in present:
        return Consent.NO
    if present and present <= _YES:
        return Consent.UNSURE if asks else Consent.YES
    is_refusal = (opening == "no" and not asks) or (opening == "stop" and bool({"action", "part"} & {*kinds}))
    if is_refusal or (opening == "but" and present & _YES):
        return Consent.CHANGED
    if opening in _YES:
        return Consent.CHANGED if present & {"but", "no", "stop"} else Consent.UNSURE
    return None


def _kinds(text: str, request: ApprovalRequest) -> list[str]:
    """The kind of each word or phrase. Repeating the action adds no condition to a yes. Nor does a verb,
    unless it may pick out a part: "yes, mute him" is only half of "mute and ban him"."""
    words, action = _words(text.translate(_EMOJI)), _words(request.action)
    name = tuple(_words(request.to))
    pronouns = _PRONOUNS if "and" in action else _PRONOUNS + _ONE_PERSON
    with_pronouns = [(word, pronoun) for word in {*action} & {*words} for pronoun in pronouns]
    repeats = dict.fromkeys([tuple(action[:1]), name, name[:1], *with_pronouns], "repeat")
    repeats[tuple(action)] = "action"
    verbs = dict.fromkeys(_VERBS, "part") if _has_several_parts(request.action) else _VERBS
    kinds: list[str] = []
    start = 0
    while start < len(words):
        # After a yes, "cancel it" repeats a request to cancel a meeting. Alone, it is a no.
        is_verb = not _YES.isdisjoint(kinds) and words[start : start + 1] == action[:1]
        for size in sorted({len(action), *range(1, _LONGEST_PHRASE + 1)} - {0}, reverse=True):
            phrase = tuple(words[start : start + size])
            if kind := (None if is_verb else _listed().get(phrase)) or repeats.get(phrase):
                break
        kinds.append(verbs.get(kind, kind) if kind else "other")
        start += len(phrase)
    return kinds


def _has_several_parts(action: str) -> bool:
    clauses = [tag(split(clause)).tags for clause in re.split(r"[,;.\n]\s", action)]
    requests = sum(any("request" in tags for tags in clause) for clause in clauses)
    return requests > 1 or not _JOINS_PARTS.isdisjoint(_words(_AND_A_THING.sub(" ", action)))


def _words(text: str) -> list[str]:
    plain = _DRAWN_OUT.sub(r"\1", _OTHER_SIGN.sub(" sign ", text.replace("_", " ")))
    return [word for word in split(plain.replace("'", "").replace("’", "")) if not is_mark(word)]


@cache
def _listed() -> dict[tuple[str, ...], str]:
    kinds = tomllib.loads(files(__package__).joinpath("consent.toml").read_text(encoding="utf-8"))
    return {tuple(_words(entry)): kind for kind, entries in kinds.items() for entry in entries.split()}
