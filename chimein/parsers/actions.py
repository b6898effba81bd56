"""Reading an action out of a model's content, and saying which of its speech is safe to stream."""

from dataclasses import replace
from itertools import takewhile
from typing import NoReturn

from chimein.actions import DELEGATION_SPELLINGS, MARKER_PATTERN, RESPONSE, SILENCE, Action, ActionKind
from chimein.parsers.events import collect
from chimein.parsers.lexer import BLANK, Lexer, Steps, discard, markers
from chimein.parsers.registry import create

_MARKERS = (SILENCE, RESPONSE, *DELEGATION_SPELLINGS)
_ANY_MARKER = markers(*_MARKERS)


class _Speech:
    """Text with its markers deleted and its outer whitespace trimmed, released as soon as that is certain."""

    def __init__(self, released: list[str]) -> None:
        self._released = released
        self._started = False
        self._trailing: list[str] = []  # Whitespace and broken markers, which count only if words follow.
        # Deleting a marker joins its neighbours, which can spell another. So unfinished markers stack up.
        self._fragments: list[str] = []

    def write(self, text: str) -> None:
        first, *rest = text.split("<")
        self._extend(first)
        for piece in rest:
            self._fragments.append("<")
            self._extend(piece)

    def close(self) -> None:
        """Drop markers that were cut short. A lone `<` is text."""
        self._release("")
        kept = "".join(takewhile(lambda piece: piece.strip() in ("", "<"), self._trailing))
        self._trailing.clear()
        self._release(kept)

    def _extend(self, text: str) -> None:
        position = 0
        while self._fragments and position < len(text):
            fragment = self._fragments[-1] + text[position]
            if fragment in _MARKERS:
                self._fragments.pop()
            elif fragment in _ANY_MARKER.undecided:
                self._fragments[-1] = fragment
            else:
                break
            position += 1
        if position < len(text):
            self._release(text[position:])

    def _release(self, text: str) -> None:
        self._trailing += self._fragments
        self._fragments.clear()
        if words := text.rstrip():
            speech = "".join(self._trailing) + words
            self._released.append(speech if self._started else speech.lstrip())
            self._started = True
            self._trailing.clear()
        self._trailing.append(text[len(words) :])


class ActionParser:
    """Reads one action from content, with the reasoning already split off.

    `settled` is None until it is known whether the agent speaks. Unmarked text settles nothing before
    `finish`, because a later marker would overrule it.
    """

    def __init__(self) -> None:
        self.settled: bool | None = None
        self._raw: list[str] = []
        self._spoken: list[str] = []
        self._released: list[str] = []
        self._speech = _Speech(self._released)
        self._question: list[str] | None = None
        self._lexer = Lexer(self._read(), self._released)

    def feed(self, text: str) -> str:
        """Returns the speech that is newly safe to say. All of it together starts the action's text."""
        speech = "".join(self._lexer.feed(text))
        self._raw.append(text)
        self._spoken.append(speech)
        return speech

    def finish(self) -> Action:
        self._spoken += self._lexer.finish()
        raw = "".join(self._raw)
        if self.settled is None:
            self.settled = not _is_cut_silence(raw.strip())
            if self.settled:
                return replace(_read_whole(RESPONSE + _without_cut_opening(raw)), raw=raw)
        if not self.settled:
            return Action(ActionKind.SILENCE, raw=raw)
        self._speech.close()
        text = "".join(self._spoken + self._released)
        if self._question is None:
            return Action(ActionKind.RESPONSE, text, raw=raw)
        return Action(ActionKind.DELEGATE, text, _cleaned("".join(self._question)) or None, raw)

    def _read(self) -> Steps[NoReturn]:
        opening = yield from _read_opening()
        marker = opening or (yield markers(SILENCE, RESPONSE), discard)
        self.settled = marker == RESPONSE
        if self.settled:
            # A model that was made to start with the marker may still think first.
            if (yield markers("<think>", only=BLANK), discard):
                yield markers("</think>"), discard
            yield markers(*DELEGATION_SPELLINGS), self._speech.write
            self._question = []
        while True:
            yield markers(), discard if self._question is None else self._question.append


def _read_opening() -> Steps[str | None]:
    """The marker that the first non-blank text stands for, near misses included."""
    if not (yield markers("<", only=BLANK), discard):
        return None
    inside: list[str] = []
    closer = yield markers(">", only="A-Za-z/ "), inside.append
    tag = f"<{''.join(inside)}{closer}"
    if not MARKER_PATTERN.fullmatch(tag) or tag in DELEGATION_SPELLINGS:
        return None
    return SILENCE if "silence" in tag.lower() else RESPONSE


def _is_cut(text: str, marker: str) -> bool:
    """Whether `text` is the start of `marker` or of a near miss, and more than a lone `<`."""
    name = marker.strip("</>")
    return len(text) > 1 and any(f"<{slash}{name}/".startswith(text.lower()) for slash in ("/", ""))


def _is_cut_silence(text: str) -> bool:
    return not text or _is_cut(text, SILENCE)


def _without_cut_opening(raw: str) -> str:
    return "" if _is_cut(raw.strip(), RESPONSE) else raw


def _cleaned(text: str) -> str:
    parts: list[str] = []
    speech = _Speech(parts)
    speech.write(text)
    speech.close()
    return "".join(parts)


def _read_whole(content: str) -> Action:
    parser = ActionParser()
    parser.feed(content)
    return parser.finish()


def parse_action(raw: str) -> Action:
    """Read the action in a whole output. Markers inside a `<think>` block count for nothing."""
    parser = create("hermes")
    return replace(_read_whole(collect(parser.feed(raw) + parser.finish()).content), raw=raw)
