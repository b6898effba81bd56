"""How long to wait for someone who has paused, since they may have more to say."""

import math
import re
from collections.abc import Sequence

from chimein.agents.instructions import with_examples
from chimein.core.speech.dictation import is_dictating
from chimein.core.speech.plain import WORD
from chimein.core.speech.settings import VoiceSettings
from chimein.core.speech.words import CLOSERS, QUESTION_MARKS, classes, ends_with, spoken_words
from chimein.engines.base import Request

_TRAILING_OFF = (",", "，", "、", ":", "-", "—", "…", "...")
_FULL_STOPS = (".", "!", "。", "！", "।")
LAST_MARKS = (*QUESTION_MARKS, *_FULL_STOPS)
# What a model writes after a whole thought. Some tokenizers join a mark to the space or line break beside it.
END_TOKENS = ("\n", " ?", *LAST_MARKS, *(f"{mark}\n" for mark in LAST_MARKS))

# In log odds that the speaker has finished: from here up the wait is shortest, and from here down longest.
FINISHED, UNFINISHED = -1.6, -4.0
# A model underrates the end of a long request, and overrates that of its first words.
USUAL_WORDS, LENGTH_WEIGHT = 7, 0.75
# A recogniser puts a question mark after many an unfinished question, so it counts for little.
QUESTION_MARK_ODDS = 1.0
# The model reads up to twice this much of the end of a long turn.
READ_CHARACTERS = 200

# With these before it, models of every size give much the same probabilities. Recognisers differ in their
# capitals, so these do too.
_EXAMPLES = """Things that people said to a voice assistant, one to a line:
- What time does the pharmacy on Mill Road close tonight?
- turn the heating in the kitchen down a bit.
- (Asked: Which size?) Large.
- Wer hat gestern das Spiel gewonnen?
- could you remind me to call my sister when i get home?
- (Asked: Should I send it?) No.
- """


def words_to_judge(text: str, names: Sequence[str] = ()) -> str:
    """Without full stops, which recognisers put at every pause, or the call of a name that means nothing to
    the model."""
    words = " ".join(text.split()).rstrip("".join(LAST_MARKS) + CLOSERS)
    if name := "|".join(map(re.escape, names)):
        words = re.sub(rf"(?i)^(?:(?:hey|hi|ok|okay),? )?(?:{name})[,.]? |, (?:{name})$", "", words)
    words = re.sub(r"(?<=\w)(?:\.+(?= )|。)", "", words)
    # The start moves in steps, so that the engine's cache serves in between.
    return words[max(len(words) // READ_CHARACTERS - 1, 0) * READ_CHARACTERS :]


def ending_request(words: str, asked: str = "", room: str = "") -> Request:
    """A prompt that stops where `words` do. `asked` is the agent's question, if they follow one."""
    line = f"(Asked: {asked}) {words}" if asked else words
    messages = [*with_examples("You are a voice assistant."), {"role": "user", "content": _EXAMPLES + line}]
    return Request(messages, key=f"{room}\nending", max_tokens=1)


def wait_after(
    text: str,
    settings: VoiceSettings,
    *,
    p_end: float | None = None,
    p_sound: float | None = None,
    asked: str = "",
    names: Sequence[str] = (),
) -> float:
    """`p_end` is a language model's verdict and `p_sound` an audio model's. With neither, rules decide."""
    if promises_more(text, names):
        return settings.long_wait
    if p_end is None and p_sound is None:
        wait = _wait_by_rules(text, settings)
    else:
        odds = 0.0 if p_end is None else _odds_of_words(text, p_end, asked, names)
        if p_sound is not None:
            odds += _log_odds(p_sound) + FINISHED * (p_end is None)  # On its own, it turns at one half.
        # To be of any use a longer wait must outlast a pause for thought, so it rises steeply at first.
        doubt = math.cbrt(min(max((FINISHED - odds) / (FINISHED - UNFINISHED), 0), 1))
        wait = settings.short_wait + doubt * (settings.long_wait - settings.short_wait)
    if is_dictating(text, asked):
        return max(wait, min(settings.dictation_wait, settings.long_wait))
    return wait


def promises_more(text: str, names: Sequence[str]) -> bool:
    """Whether it trails off, or only calls the agent, as "Hey, Ada" does. No model need be asked then."""
    words = spoken_words(text)
    if not words or ends_with(text, _TRAILING_OFF):
        return True
    called = {word for name in names for word in spoken_words(name)}
    if words[-1] in called:
        return all("hail" in tags for tags in classes([word for word in words if word not in called]))
    return "filler" in classes(words)[-1] and not ends_with(text, QUESTION_MARKS)


def _odds_of_words(text: str, p_end: float, asked: str, names: Sequence[str]) -> float:
    length = USUAL_WORDS if asked else max(len(WORD.findall(words_to_judge(text, names))), 1)
    odds = _log_odds(p_end) + LENGTH_WEIGHT * math.log(length / USUAL_WORDS)
    return odds + QUESTION_MARK_ODDS * ends_with(text, QUESTION_MARKS)


def _log_odds(p: float) -> float:
    p = min(max(p, 1e-6), 1 - 1e-6)
    return math.log(p / (1 - p))


def _wait_by_rules(text: str, settings: VoiceSettings) -> float:
    """A question hands the turn over, whereas a statement is often followed by another."""
    if ends_with(text, QUESTION_MARKS):
        return settings.short_wait
    last = classes(spoken_words(text))[-1]
    is_open = "opens" in last or ("leans" in last and not ends_with(text, _FULL_STOPS))
    return settings.long_wait if is_open else settings.wait
