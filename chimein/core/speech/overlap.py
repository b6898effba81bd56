"""What it means when someone talks while the agent does."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from enum import StrEnum
from itertools import dropwhile

from chimein.core.speech.words import QUESTION_MARKS, classes, ends_with, spoken_words, without_beginning

_LISTENING = frozenset({"filler", "agreement", "reaction"})
_COMMAND = frozenset({"halt", "refusal"})
# An answer takes a moment to come, and by then the agent may be this many words into its next sentence.
ANSWER_LAG_WORDS = 4
# Recognisers garble some of an echo. With fewer of its words matching, it is somebody's own speech.
ECHO_SHARE = 0.7

_RECENT_QUESTION = re.compile(rf"[{''.join(QUESTION_MARKS)}]\S{{0,8}}(?:\s+\S+){{0,{ANSWER_LAG_WORDS}}}\s*$")


class Overlap(StrEnum):
    BACKCHANNEL = "backchannel"
    INTERRUPT = "interrupt"


def classify_overlap(saying: str, heard: str) -> Overlap:
    """Whether `heard` leaves the floor with a speaker who has got as far as `saying`.

    Only what is known to be a listener's noise does, so a command in any language interrupts.
    """
    return Overlap.INTERRUPT if takes_floor(saying, heard) else Overlap.BACKCHANNEL


def takes_floor(saying: str, heard: str, *, complete: bool = True) -> bool:
    """Unless `complete`, last words that may yet grow into a backchannel are not counted."""
    words = spoken_words(heard)
    if not complete and not _has_command(words):
        words = without_beginning(words)
    found = classes(words)
    if any(tags & _COMMAND or not tags & _LISTENING for tags in found):
        return True
    if any("agreement" in tags for tags in found):
        asked = _RECENT_QUESTION.search(saying[-200:]) is not None
        return asked or (any("yes" in tags for tags in found) and _is_asking(saying))
    return len(found) == 1 and ends_with(heard, QUESTION_MARKS)  # "Huh?"


def is_echo(played: str, heard: str, *, complete: bool) -> bool:
    """Whether `heard` is the microphone picking up `played`. A command on its own never is."""
    words = spoken_words(heard)
    if complete and all(tags & _COMMAND for tags in classes(words)):
        return False
    blocks = SequenceMatcher(None, words, spoken_words(played), autojunk=False).get_matching_blocks()
    echoed = {index for block in blocks for index in range(block.a, block.a + block.size)}
    rest = [word for index, word in enumerate(words) if index not in echoed]
    return len(echoed) >= ECHO_SHARE * len(words) and not _has_command(rest)


def only_halts(heard: str, names: Iterable[str]) -> bool:
    """Whether `heard` asks for quiet and nothing else, as "okay, Ada, stop please" does."""
    called = {word for name in names for word in spoken_words(name)}
    found = classes([word for word in spoken_words(heard) if word not in called])
    return any("halt" in tags for tags in found) and all(
        tags & (_COMMAND | _LISTENING | {"polite"}) for tags in found
    )


def has_command(heard: str) -> bool:
    return _has_command(spoken_words(heard))


def _has_command(words: list[str]) -> bool:
    return any(tags & _COMMAND for tags in classes(words))


def _is_asking(saying: str) -> bool:
    """Whether the sentence under way, which has no mark yet, begins as a yes-or-no question does."""
    sentence = classes(spoken_words(re.split(r"[.!?](?:\s|$)", saying)[-1]))
    opening = list(dropwhile(lambda tags: tags & (_LISTENING | {"link"}), sentence))[:2]
    return len(opening) == 2 and "auxiliary" in opening[0] and "subject" in opening[1]
