"""Taking "remind me at 5 to book a table for Friday" apart: whom to remind, when, and of what."""

import re
from dataclasses import dataclass
from itertools import pairwise

from chimein.agents.time_words import Phrase, phrases
from chimein.agents.when import NO_SUCH_REPEAT, ONE_TIME, When
from chimein.errors import DeclinedError, InputError

ASK_WHEN = 'When should I remind you? Give me a time, such as "in 20 minutes" or "Friday at 9".'

REMIND = r"r[emin]{3,5}d"
"""With the usual slips of the finger."""
ASKS = re.compile(
    rf"\b(?:{REMIND} (?P<whom>(?:the (?:whole )?)?(?!to |in |at |on |about )[@\w.-]+"
    r"(?: all| both| and (?!remind)[@\w.-]+)?)"
    r"|(?:ping|nudge|tell|alert|notify|message|poke|buzz|bug|wake) (?P<pinged>me|us)(?: up)?"
    r"|let (?:me|us) (?:know|forget)|give (?:me|us) a (?:nudge|shout|ping)"
    rf"|(?P<noun>{REMIND}er|timer|alarm)s?(?: for (?:me|us))?|{REMIND})\b"
    r"(?: when it(?:'?s| is)(?= \d| noon))?",
    re.IGNORECASE,
)
_WHOM = {"me": None, "myself": None, "us": "everyone", "us all": "everyone", "us both": "everyone"}
_GLUE = re.compile(r"[ ,]*(?:(?:of|on|at|for|starting|sharp) )?", re.IGNORECASE)
_BESIDE_ASKING = re.compile(r"[ ,:]*(?:(?:please|pls|again|for|can you|could you|and) )*", re.IGNORECASE)
_PART_OF_SUBJECT = re.compile(
    r"\b(?:the|my|our|a|an|your|his|her|their|for|until|till|from|since|about) $", re.IGNORECASE
)
_HARD_REPEAT = re.compile(
    r"\b(?:until|till|except|excluding|between|twice|times a|apart from|but not"
    r"|for (?:the next|\d+|a|two|three) ?(?:\w+ )?(?:day|week|month|hour)s?)\b",
    re.IGNORECASE,
)
_UNREAD = re.compile(
    r"[ ,]*(?:before|after|earlier|prior|past|or|utc|gmt|[\w/]+ time|\d|\w+/\w+)\b", re.IGNORECASE
)
_RECALL = re.compile(
    r"\W*(?:again\W+)?(?:of )?(?:wh(?:at|o|y|ere|ich|en (?:is|was|did|we|the \w+ is))|how)", re.IGNORECASE
)
_MANNERS = r"please|pls|plz|thanks|thank you|thx|ty|cheers|ok|okay|for me|(?:can|could|would|will) (?:you|u)"
_OPENING = re.compile(
    rf"^(?:[ ,:;.?!-]|(?:{_MANNERS}|again|sharp|sometime|(?:that )?i (?:need|have) to"
    r"|to|about|abt|that|of|for|re|saying)\b(?![-']))+",
    re.IGNORECASE,
)
_CLOSING = re.compile(rf"(?:[ ,:;.?!-]|\b(?:{_MANNERS}|so|and|set an?|for(?= *$)))$", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Request:
    when: When
    subject: str
    whom: str | None
    """None for the asker."""


def read_request(text: str) -> Request:
    """The time is the one beside "remind me", or else the last. Any other belongs to the subject."""
    asking = ASKS.search(text)
    start, end = asking.span() if asking else (0, 0)
    noun = ((asking and asking["noun"]) or "").lower()
    whom = asking and (asking["whom"] or asking["pinged"])
    if (
        whom
        and asking
        and asking["whom"]
        and any(each.start == asking.start("whom") for each in phrases(text))
    ):
        whom, end = None, asking.start("whom")  # As in "remind tomorrow to call".
    runs = _runs(text, bare_lengths=noun in ("timer", "alarm"))
    chosen = _beside(text, runs, start, end) if asking else []
    others = [run for run in runs if run not in chosen and _could_be_the_time(text, run, bool(noun))]
    last = others[-1] if others else None
    is_at_end = last is not None and not _trimmed(text[last[-1].end :])
    if last and not chosen:
        if len(others) > 1 and not is_at_end:
            raise InputError(ONE_TIME)
        chosen = [last]
    elif last and is_at_end and _completes(text, chosen, last):
        chosen.append(last)

    if _RECALL.match(text, end) or not (asking or chosen):
        raise DeclinedError("That is not about reminders.")
    if not chosen:
        raise InputError(ASK_WHEN)
    when = When.of(phrase for run in chosen for phrase in run)
    _refuse_what_was_not_read(text, chosen, runs, when)
    blanked = list(text)
    for run in chosen:
        blanked[run[0].start : run[-1].end] = " " * (run[-1].end - run[0].start)
    rest = "".join(blanked)
    # Words ahead of "remind me" are the subject only if none follow it: "I have to go at 3, remind me".
    subject = _trimmed(rest[end:]) or (
        "" if noun or len(rest[:start].split()) < 3 else _trimmed(rest[:start])
    )
    subject = "" if subject.lower() in ("don't", "dont") else subject
    return Request(when, subject, _WHOM.get(whom.lower(), whom) if whom else None)


def _runs(text: str, *, bare_lengths: bool) -> list[list[Phrase]]:
    """Phrases that follow one another tell one time."""
    runs: list[list[Phrase]] = []
    for phrase in phrases(text, bare_lengths=bare_lengths):
        if runs and _GLUE.fullmatch(text, runs[-1][-1].end, phrase.start):
            runs[-1].append(phrase)
        else:
            runs.append([phrase])
    return runs


def _beside(text: str, runs: list[list[Phrase]], start: int, end: int) -> list[list[Phrase]]:
    after = [run for run in runs if _BESIDE_ASKING.fullmatch(text, end, run[0].start)]
    before = [run for run in runs if _BESIDE_ASKING.fullmatch(text, run[-1].end, start)]
    # In "the call is at 3, remind me at 2:50", the first is no part of it.
    return [run for run in before if not after or len(text[: run[0].start].split()) < 3] + after


def _could_be_the_time(text: str, run: list[Phrase], may_follow_for: bool) -> bool:
    before = _PART_OF_SUBJECT.search(text, 0, run[0].start)
    if before and not (may_follow_for and before[0] == "for "):
        return False
    # Each of these is an everyday word too: "buy sun cream", "send weekly report", "say good morning".
    is_doubtful = re.fullmatch(
        r"sun|sat|wed|\w+ly|morning|afternoon|evening|night|\d+/\d+", text[run[0].start : run[-1].end].lower()
    )
    return not is_doubtful or (is_doubtful[0].endswith("ly") and not _trimmed(text[run[-1].end :]))


def _completes(text: str, chosen: list[list[Phrase]], last: list[Phrase]) -> bool:
    """As in "remind me tomorrow to call at 5", but not "remind me tomorrow that it starts at 5"."""
    if not re.match(r" to ", text[chosen[-1][-1].end :], re.IGNORECASE):
        return False
    one, other = When.of(phrase for run in chosen for phrase in run), When.of(last)
    if one.names_time:
        return not (one.names_day or one.every or other.names_time)
    return not (other.names_day or other.every)


def _refuse_what_was_not_read(
    text: str, chosen: list[list[Phrase]], runs: list[list[Phrase]], when: When
) -> None:
    """Better no reminder than one at a time that was only half understood."""
    for one, other in pairwise(runs):
        between = text[one[-1].end : other[0].start].strip(" ,").lower()
        if (one in chosen or other in chosen) and between in ("or", "and", "and again", "then"):
            raise InputError(ONE_TIME)
    for run in chosen:
        if when.every and _HARD_REPEAT.search(text):
            raise InputError(NO_SUCH_REPEAT)
        if re.search(r"\b(?:first|second|third|fourth|\d(?:st|nd|rd|th)) $", text[: run[0].start].lower()):
            raise InputError(NO_SUCH_REPEAT)
        if re.search(r"\b(?:before|after) $", text[: run[0].start].lower()) or _UNREAD.match(
            text, run[-1].end
        ):
            raise InputError(ASK_WHEN)
        if re.match(r" and (?:at )?\d", text[run[-1].end :]):
            raise InputError(ONE_TIME)


def _trimmed(words: str) -> str:
    words = _OPENING.sub("", " ".join(words.split()))
    while closing := _CLOSING.search(words, max(len(words) - 12, 0)):
        words = words[: closing.start()]
    return words
