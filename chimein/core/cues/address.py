"""Reads one message by itself: whom it calls, whom it only talks about, and whether it asks anything."""

import re
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from chimein.core.cues import words
from chimein.core.cues.words import LEAD_IN, UNKNOWN, Tagged, Tags

# Stand-ins among the case-folded names of speakers, which hold no capitals.
AGENT = "AGENT"
STRANGER = "STRANGER"

_ASKING: Tags = frozenset({"wh", "aux", "request"})
_PRONOUN: Tags = frozenset({"you", "me", "we", "it", "anyone"})
_SKIPPED: Tags = LEAD_IN | {"title", "at"}
_CLOSING: Tags = frozenset({"thanks", "dismissal"})
_FILLING: Tags = _SKIPPED | _CLOSING | {"pause"}
# Endings that make an unlisted word an adverb, an adjective or an abstract noun.
_NO_NAME = re.compile(
    r"\w{3,}(ally|ully|[cdgnst]ly|[rstv]ely|arily|mente|ement|weise|\w(ing|ful|ous|tion|ness|ble|sis))"
)
_PLURAL = re.compile(r"\w+[^su]s")
_NOT_FOR_A_NAME = ("are", "aren't", "am", "were", "do")  # One name cannot be their subject.
_LONGEST_UNSPACED_NAME = 4
_SHORT_MESSAGE = 40  # Words and marks.
_LONGEST_FAREWELL = 3  # Words after the thanks or the dismissal.


class Use(IntEnum):
    """How a name is used, from weakest to strongest."""

    ABSENT = 0
    TOPIC = 1
    UNCLEAR = 2
    CALLED = 3


class Reading(NamedTuple):
    agent: Use
    other: Use
    to: str | None  # The other person who is, or may be, called.
    guessed: bool  # `to` is only an unknown word in the place of a name.
    heads_question: bool  # That word is not greeted, and a question follows it: "Oslo, is it big?".
    opens: Tags  # The classes of the first word after any names and lead-ins.
    has: Tags
    asks: bool
    asks_later: bool  # A later clause asks, even with no question mark: "it never came, where is it".
    closes: bool  # Nothing but thanks or a dismissal.
    size: int
    in_doubt: (
        bool  # Only meaning can tell whether the agent is called: "ada has dad left", "ada has no clue".
    )


def read(text: str, names: Mapping[str, str]) -> Reading:
    """Read `text`. `names` maps each name that may occur in it to the participant meant."""
    text = words.clip(text)
    split = words.split(words.without_quotes(text))
    meant = _join_names(split, names)
    message = words.tag(split)
    has = UNKNOWN.union(*message.tags)
    uses = _uses(message, meant, has)
    agent = uses.pop(AGENT, Use.ABSENT)
    in_doubt = agent is Use.UNCLEAR
    if agent is not Use.CALLED and (opening := _opening_use(message, meant, has)):
        agent, in_doubt = max(agent, opening[0]), opening[1]
    to = max(uses, key=uses.__getitem__, default=None)
    other = uses[to] if to else Use.ABSENT
    guessed = heads_question = False
    if Use.CALLED not in (agent, other) and (index := _find_stranger(message, meant, has, text)):
        to, other, guessed = STRANGER, Use.CALLED, "dear" not in message.tags[index]
        heads_question = guessed and _heads_question(message, index)
    unnamed = [tags for word, tags in zip(message.words, message.tags, strict=True) if word not in meant]
    first = next(filter(_is_content, unnamed), None)
    if first is None and has.isdisjoint({"question", "greeting", "thanks"}):
        other = min(other, Use.TOPIC)  # A name by itself is most often an answer.
    opens = first or UNKNOWN
    anywhere = bool(split) and words.is_unspaced(split[-1]) and not has.isdisjoint(_ASKING)
    asks = "question" in has or not opens.isdisjoint(_ASKING) or anywhere
    return Reading(
        agent=agent,
        other=other,
        to=to if other >= Use.UNCLEAR else None,
        guessed=guessed and other is Use.CALLED,
        heads_question=heads_question,
        opens=opens,
        has=has,
        asks=asks,
        asks_later=_asks_later(message, has),
        closes=not has.isdisjoint(_CLOSING) and _closes(unnamed),
        size=len(split),
        in_doubt=in_doubt,
    )


def outline(text: str, names: Mapping[str, str]) -> tuple[str | None, bool, int]:
    """Of the agent's own line, all that matters: whom it calls, whether it asks, and its size."""
    split = words.split(words.without_quotes(words.clip(text)))
    if not _join_names(split, names):  # Most replies name nobody, and then need no closer reading.
        return None, not words.QUESTION_MARKS.isdisjoint(split), len(split)
    reading = read(text, names)
    to = None if reading.to == STRANGER else reading.to  # "Canberra, I think" calls nobody.
    return to, "question" in reading.has, reading.size


def _opening_use(message: Tagged, meant: Mapping[str, str], has: Tags) -> tuple[Use, bool] | None:
    """A line that opens with the agent's name calls it, unless the name is the subject of what follows.
    Returns the use, and whether it is in doubt."""
    tags, index = message.tags, 1
    while meant.get(message.words[index]) != AGENT:
        if index == len(tags) - 1 or tags[index].isdisjoint({"greeting", "comma", "at"}):
            return None
        index += 1
    word, following = message.words[index + 1], tags[index + 1]
    if word.startswith("'") or (message.language != "en" and "after" in following):
        return None
    if tags[index] & {"aux", "request"} and following & (_PRONOUN | {"before", "subject"}):
        return None  # The name is a verb here: "will you feed her".
    if "after" in following or (not following and word.endswith("ed")):
        return Use.CALLED if "question" in has and "more" not in following else Use.TOPIC, True
    may_be_verb = not following and _PLURAL.fullmatch(word) and len(tags) > index + 4
    return Use.CALLED, bool(may_be_verb or tags[index])


@lru_cache(maxsize=4096)
def _spellings(name: str, short: bool) -> tuple[list[str], ...]:
    """The words of a name and, if `short`, its first word: "Mary Jones" is called "Mary"."""
    written = words.split(name)
    parts = [word for word in written if not words.is_mark(word)]
    if parts and parts != written:
        return written, parts  # "Dr. Nova" is also typed without its full stop.
    if short and len(parts) > 1 and len(parts[0]) > 2 and not words.tag(parts[:1]).tags[1]:
        return parts, parts[:1]
    return (parts,) if parts else ()


def _join_names(split: list[str], names: Mapping[str, str]) -> dict[str, str]:
    """Make each name in `split` one word, in place, and say whom those words mean."""
    present = set(split)
    found = [
        (parts, who)
        for name, who in names.items()
        for parts in _spellings(name, who != AGENT)
        if parts[0] in present
    ]
    meant: dict[str, str] = {}
    for parts, who in sorted(found, key=lambda each: -len(each[0])):
        joined = "".join(parts)
        meant.setdefault(joined, who)
        if len(parts) > 1:
            for start in range(len(split) - len(parts), -1, -1):
                if split[start : start + len(parts)] == parts:
                    split[start : start + len(parts)] = [joined]
    return meant


def _uses(message: Tagged, meant: Mapping[str, str], has: Tags) -> dict[str, Use]:
    """The strongest use of each participant's name."""
    uses: dict[str, Use] = {}
    for index, word in enumerate(message.words if meant else ()):
        if who := meant.get(word):
            uses[who] = max(_use(message, index, has), uses.get(who, Use.ABSENT))
    return uses


def _use(message: Tagged, index: int, has: Tags) -> Use:
    tags = message.tags
    before = tags[index - 1]
    end = index + 2 if "title" in tags[index + 1] else index + 1
    starts, ends = _starts_clause(tags, index), "pause" in tags[end]
    if "at" in before or ("you" in has and _is_one_of_two(tags, index)):
        return Use.CALLED
    if starts and ends:
        introduced = "comma" in before and "assistant" in tags[index - 2]  # "Meet our assistant, Ada."
        return Use.TOPIC if introduced else Use.CALLED
    if starts:
        use = _leading_use(message, end, has)
    elif "before" in before or "aux" in before:
        is_heading = ends and "stop" not in tags[end] and _begins_asking(tags, end + 1)  # "For Ada: why?"
        use = Use.UNCLEAR if is_heading else Use.TOPIC
    elif ends:
        use = _trailing_use(message, index, has)
    else:
        use = Use.UNCLEAR if _begins_asking(tags, end) else Use.TOPIC
    # "Will", "May" and "love" are ordinary words unless they plainly call.
    tells = "dear" in tags[index] and "plain" not in tags[index] and not tags[end].isdisjoint(_PRONOUN)
    plainly_calls = use is Use.CALLED and (ends or tells or _begins_asking(tags, end))
    return Use.ABSENT if tags[index] and not plainly_calls else use


def _starts_clause(tags: list[Tags], index: int) -> bool:
    index -= 1
    while "pause" not in tags[index]:
        opens_with_and = "more" in tags[index] and "pause" in tags[index - 1]
        if tags[index].isdisjoint(_SKIPPED) or ("before" in tags[index] and not opens_with_and):
            return False
        index -= 1
    return True


def _is_one_of_two(tags: list[Tags], index: int) -> bool:
    """Whether the name is half of an opening such as "Ada and Lee, ..."."""
    return (
        index in (1, 3) and len(tags) > 5 and "more" in tags[2] and "comma" in tags[4] and not tags[4 - index]
    )


def _begins_asking(tags: list[Tags], index: int) -> bool:
    """Whether a question or a command starts here: "can you" and "what", but not "can do"."""
    if "aux" in tags[index]:
        return not tags[index + 1].isdisjoint(_PRONOUN)
    return not tags[index].isdisjoint(_ASKING) and "after" not in tags[index]


def _asks_later(message: Tagged, has: Tags) -> bool:
    if "wonders" in has and "wh" in has:
        return True
    tags = message.tags
    starts = (index for index in range(2, len(tags) - 1) if "pause" in tags[index - 1])
    # "..., which is annoying" goes on telling.
    return any(
        _begins_asking(tags, index) and "request" not in tags[index] and message.words[index] != "which"
        for index in starts
    )


def _leading_use(message: Tagged, following: int, has: Tags) -> Use:
    """A name starts a clause with no comma after it: "ada is it raining", or "ada is clever"."""
    tags, word = message.tags, message.words[following]
    if word.startswith("'"):
        return Use.TOPIC
    if _begins_asking(tags, following) or ("you" in tags[following] and "after" not in tags[following]):
        return Use.CALLED
    if "aux" in tags[following] and (inverted := _inverted_use(message, following)):
        return inverted if "question" not in has else Use.CALLED
    if "after" in tags[following]:
        if "aux" not in tags[following]:
            adverb = message.language == "en" and _begins_asking(tags, following + 1)  # "Ada just tell me".
            return Use.UNCLEAR if adverb else Use.TOPIC
        # "Ada is the shop open?" has both signs of a question, and "Ada is the best" has one.
        signs = ("question" in has) + ("before" in tags[following + 1])
        return (Use.TOPIC, Use.UNCLEAR, Use.CALLED)[signs]
    if message.language == "en" and not tags[following]:
        takes_object = message.words[following + 1] in ("the", "a", "it", "me", "us")
        if word.endswith("ed") or (word.endswith("s") and takes_object):
            return Use.TOPIC
    speaks_up = tags[following] & (LEAD_IN | {"me", "we"}) or not has.isdisjoint({"question", "request"})
    return Use.CALLED if speaks_up else Use.UNCLEAR


def _inverted_use(message: Tagged, aux: int) -> Use | None:
    """An auxiliary follows the name, and may have a subject of its own: "ada can dogs eat grapes"."""
    tags, verb, word = message.tags, message.words[aux], message.words[aux + 1]
    if message.language != "en" or "pause" in tags[aux + 1] or "pause" in tags[aux + 2]:
        return None
    if verb in _NOT_FOR_A_NAME or word in ("he", "she"):
        return Use.CALLED
    is_modal, is_unknown = "modal" in tags[aux], not tags[aux + 1] and not _NO_NAME.fullmatch(word)
    if is_modal and ("subject" in tags[aux + 1] or (is_unknown and _PLURAL.fullmatch(word))):
        return Use.CALLED
    # "Ada can bleach kill mould" and "Ada can speak fluent French" differ only in meaning.
    wants_verb = is_modal or verb in ("does", "did")
    may_be_verb = tags[aux + 2] <= {"request", "plain"} and "pause" not in tags[aux + 3]
    return Use.UNCLEAR if wants_verb and is_unknown and may_be_verb else None


def _trailing_use(message: Tagged, index: int, has: Tags) -> Use:
    """A name ends a clause with no comma before it: "what time is it ada", or "don't wake ada"."""
    tags = message.tags
    before = tags[index - 1]
    if "request" in before and message.words[index - 1] != "please":
        # The verb may take the name, or end a question: "when do we start ada".
        return Use.UNCLEAR if "wh" in tags[1] and "aux" in has else Use.TOPIC
    if "dear" in tags[index] and (before or "you" not in has or "request" in has):
        return Use.ABSENT  # "Did you feed the cat love" calls someone, and "what do you love" does not.
    start = index - 1
    while "pause" not in tags[start - 1] and tags[start - 1].isdisjoint(LEAD_IN):
        start -= 1
    if _begins_asking(tags, start):
        return Use.CALLED
    # "Sam likes ada, and so do I", but "quick one ada, how far is it?"
    goes_on_telling = "comma" in tags[index + 1] and not _begins_asking(tags, index + 2)
    return Use.TOPIC if goes_on_telling else Use.UNCLEAR


def _find_stranger(message: Tagged, meant: Mapping[str, str], has: Tags, text: str) -> int | None:
    """Where somebody who has not spoken is called: "Lee, ...", "lee did you ...", "..., Dad?"."""
    tags = message.tags
    for index in range(1, len(tags) - 1):
        word, here = message.words[index], tags[index]
        # The rest is pasted or dictated ("Proofread this: Hi Lee, ..."), or too long to guess in.
        if word in (":", "\n") or ("stop" in here and len(tags) > _SHORT_MESSAGE):
            break
        if "dear" in here:
            if _use(message, index, has) is Use.CALLED:
                return index
        elif (not here or "name" in here) and word not in meant and _starts_clause(tags, index):
            end = _end_of_name(message, index)
            if end and _is_set_off(message, index, end, has, text):
                return index
    return None


def _end_of_name(message: Tagged, start: int) -> int | None:
    """Where a run of unknown words ends, if it could be a name."""
    first = message.words[start]
    if "name" in message.tags[start]:
        return start + 1 if "comma" in message.tags[start + 1] else None
    if not first[0].isalpha() or _NO_NAME.fullmatch(first) or words.is_lead_in(first):
        return None
    if words.is_unspaced(first):  # A name may hold any character, so only its length tells.
        ends = range(start + 1, min(start + _LONGEST_UNSPACED_NAME + 1, len(message.tags)))
        end = next((end for end in ends if message.tags[end] & {"pause", "title"}), None)
        if end is None or message.tags[end - 1] & {"after", "plain", "wh"}:
            return None
    else:
        end = start + 1 if message.tags[start + 1] else start + 2
    return end + 1 if "title" in message.tags[end] else end


def _is_set_off(message: Tagged, start: int, end: int, has: Tags, text: str) -> bool:
    """Whether the words around a possible name treat it as one."""
    tags, before, after = message.tags, message.tags[start - 1], message.tags[end]
    if "title" in before:
        return "pause" in after
    if "at" in before:
        return True
    if "stop" in after:
        # "Can you come, Lee?", but neither "can you make it short, punchy?" nor "... in Cork, Ireland?".
        capital = message.words[start].capitalize() in text or text.islower()
        place = start > 3 and not tags[start - 2] and message.words[start - 2].capitalize() in text
        return "greeting" in before or ("comma" in before and capital and not place and "you" in has)
    if "comma" in before and tags[start - 2].isdisjoint(LEAD_IN):
        return False  # Mid-sentence, unknown words between commas are most often a list.
    if "pause" in after:
        listed = not tags[end + 1] and bool(tags[end + 2] & {"comma", "more"})
        return "you" in has or ("comma" in after and not listed)
    # Speech has no commas: "lee did you ...". Other languages put a verb in that place.
    speech = message.language == "en" and end == start + 1 and after & {"you", "wh", "aux"}
    return bool(speech) and any("you" in each for each in tags[end : end + 3])


def _heads_question(message: Tagged, start: int) -> bool:
    tags, end = message.tags, _end_of_name(message, start)
    if end is None or "comma" not in tags[end] or tags[start - 1] & {"greeting", "at", "title"}:
        return False
    return not tags[end + 1].isdisjoint({"wh", "aux", "question"})


def _closes(tags: list[Tags]) -> bool:
    """Whether it only ends an exchange, unlike "lights off, thanks" or "never mind, set a timer"."""
    first = next((index for index, each in enumerate(tags) if each & _CLOSING), None)
    if first is None or any("question" in each for each in tags):
        return False
    before, after = ([each for each in part if _is_content(each)] for part in (tags[:first], tags[first:]))
    return (
        all(each & (_PRONOUN | {"aux"}) for each in before)
        and len(after) <= _LONGEST_FAREWELL
        and all(each.isdisjoint({"wh", "request"}) for each in after)
    )


def _is_content(tags: Tags) -> bool:
    return not tags.isdisjoint(_ASKING) or tags.isdisjoint(_FILLING)
