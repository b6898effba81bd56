"""Guards against what small models get wrong in a reply."""

import ast
import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

from chimein.agents.figures import figures

MAX_READ_OUT = 400
# Given several people's lines in one message, a small model writes the next line of the chat, as one of them.
# So for one turn the agent says this between the chat and the question, which is then clearly for it.
HAS_READ = "I have read that. What would you like from me?"
# The model may then open its own reply with the same words.
_COPIED_OPENING = HAS_READ.partition(".")[0] + ". "
# Nothing longer is a speaker's label or a stage direction, so no more than this is ever held back for one.
_LONGEST_LABEL = 60

_SILENCE = re.compile(
    r"[\[(*<]+\s*(?:silence|silent|no (?:response|reply)|(?:stays|remains) (?:silent|quiet))\W*", re.I
)
# How the runtime's own lines in a prompt begin, which a small model may copy.
_RUNTIME_LINE = re.compile(
    r"\[(?:The time is|(?:Result|Failure) for|Notes on|That went to|Not done|Nobody has|Said earlier"
    r"|Earlier in this|You (?:can|are not)|No helper|If the next|Answer the next|This is for you"
    r"|Some earlier|silence\])"
)
_SPEECH = re.compile(r"\b(?:i|im|we|you|thanks?|thx|ok|okay|yes|sure|great|got it)\b|[?!]", re.IGNORECASE)
_PIECE = re.compile(r"[^\n]*?(?:\n|[.!?](?= )|$)")
_LABEL = re.compile(r"\s*[*_<\[]*([^:\n*<>\[\]]{1,40}?)[*>\]]*:[*_]*\s")


def has_figures(text: str) -> bool:
    return any(map(str.isdigit, text[:4000]))


def reads_well(result: str) -> bool:
    """Whether a result is a short piece of prose or a worked sum, and not data or a bare value."""
    return (
        len(result) <= MAX_READ_OUT
        and len(result.split()) > 1
        and not re.search(r"""[{<|]|\[["'\d]""", result)
    )


def readable(result: str) -> str:
    """JSON, or a Python dict or list, as words that people can read. Any other result is unchanged."""
    data = _as_data(result)
    return result if data is None else _in_words(data)


def _as_data(result: str) -> object:
    if result.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(result)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(result)
    return None


def _in_words(data: object, depth: int = 0) -> str:
    if isinstance(data, dict) and depth < 5:
        return "; ".join(f"{key}: {_in_words(value, depth + 1)}" for key, value in data.items()) or "nothing"
    if isinstance(data, list | tuple) and depth < 5:
        return ", ".join(_in_words(each, depth + 1) for each in data) or "nothing"
    return "yes" if data is True else "no" if data is False else "none" if data is None else str(data)


def keeps_figures(telling: str, result: str, question: str) -> bool:
    """Whether a telling makes no figure up and, where the result is brief, gives one of its figures."""
    said, asked, found = figures(telling), figures(question), figures(result)
    answers = figures(re.split("[=≈]", result)[-1]) or found
    answers = answers - asked or answers
    is_material = len(result) > MAX_READ_OUT or _as_data(result) is not None  # The telling picks from it.
    return said <= found | asked and (bool(said & answers) or not answers or is_material)


def asks_again(question: str, asked: str, result: str) -> bool:
    """A small model may delegate the same question again, or its result, as if someone had asked that."""
    return question == asked or (len(result) < MAX_READ_OUT and _gist(question) == _gist(result))


class Tidier:
    """Takes a reply piece by piece, and keeps in `text` what is certain to be the agent's own words.

    It drops a speaker's label at the start, stops at a line written for someone else, and drops a reply
    that is only a stage direction, one of `echoes` (what was just asked) or one of `repeats`.
    """

    def __init__(
        self,
        names: Sequence[str],
        asker: str,
        people: Collection[str],
        *,
        echoes: Sequence[str] = (),
        repeats: Sequence[str] = (),
    ) -> None:
        self.text = ""
        self.stopped = False
        self.dropped_because = ""
        self._own = {"assistant", *map(str.casefold, names)}
        self._asker = asker.casefold()
        self._labels = {*self._own, *people, self._asker, "user"} - {""}
        calls = ["", *(f"{_gist(name)} " for name in (*names, asker))]
        # A greeting may well be returned word for word.
        said = [_gist(text) for text in echoes if len(text) < 1000 and len(text.split()) > 2]
        bare = {text.removeprefix(call) for text in said for call in calls}
        self._unwanted = {call + text: "it would only echo the question" for text in bare for call in calls}
        fillers = HAS_READ, _COPIED_OPENING, HAS_READ.removeprefix(_COPIED_OPENING)
        repeats = [text for text in (*repeats, *fillers) if len(text) < 4000]
        self._unwanted |= dict.fromkeys(map(_gist, repeats), "it would only repeat itself")
        self._rest = ""
        """What has come in since the last piece that is known not to open with a label."""
        self._kept = ""
        self._at_start = True
        self._in_code = self._in_list = False

    def feed(self, more: str, *, final: bool = False) -> None:
        self._rest += "" if self.stopped else more
        while self._rest and not self.stopped and self._take_piece(final):
            pass
        kept = self._kept.rstrip() if self._kept[-1:].isspace() else self._kept
        if self.text or not self._may_be_unwanted(kept, final or self.stopped):
            self.text = kept

    def _take_piece(self, final: bool) -> bool:
        """Move one sentence or line, or as much as there is of it, into `_kept`. False if it has to wait."""
        if self._kept.endswith((".", "!", "?")) and self._rest.startswith(" "):
            self._kept, self._rest, self._at_start = self._kept + " ", self._rest[1:], True
            return True
        if self._at_start and not self._in_code:
            head = self._rest[:_LONGEST_LABEL]
            if not final and self._may_become_label(head):
                return False
            if not self._kept and head.lstrip().startswith(_COPIED_OPENING):
                self._rest = self._rest.lstrip().removeprefix(_COPIED_OPENING)
                return True
            if _RUNTIME_LINE.match(head.lstrip()):
                if not final and "]" not in self._rest:
                    return False
                self.stopped, self._rest = bool(self._kept), self._rest.partition("]")[2].lstrip()
                self.dropped_because = "the model chose silence"
                return True
            label = _LABEL.match(head + " " * final)
            if label and (progress := self._handle_label(label, final)) is not None:
                return progress
        piece = _PIECE.match(self._rest)[0]  # type: ignore[index]
        self._at_start = piece.endswith("\n")
        if "`" in piece:
            fences = (self._kept[-2:] + piece).count("```")
            self._in_code ^= bool(fences % 2)
        self._kept, self._rest = self._kept + piece, self._rest[len(piece) :]
        if not self._kept.strip():
            self._kept, self._at_start = "", True
        return True

    def _may_become_label(self, head: str) -> bool:
        if len(head) == _LONGEST_LABEL or "\n" in head.lstrip():
            return False
        start = head.lstrip().lstrip("*_<[").casefold()
        is_bracket = head.lstrip().startswith("[") and "]" not in head
        if not self._kept and len(start) < len(_COPIED_OPENING) and _COPIED_OPENING.startswith(head.lstrip()):
            return True
        return is_bracket or any(
            f"{name}:".startswith(start.replace("*", "").rstrip(">]")) for name in self._labels
        )

    def _handle_label(self, label: re.Match[str], final: bool) -> bool | None:
        """True if the label has been dealt with, False if that has to wait, and None if it is to be kept."""
        name, after = label[1].casefold(), self._rest[label.end() :]
        if self._in_list or name not in self._labels:
            return None
        if name in self._own:
            self._rest = after
        elif name == self._asker and not self._kept and after[:1].isalpha():
            self._rest = f"{label[1]}, {after}"  # On IRC, that is how one answers.
        elif not final:
            return False  # Only what follows can tell a list of people from lines written for them.
        elif self._is_list(label, after):
            self._in_list = True
            return None
        elif name == self._asker and not self._kept:
            self._rest = f"{label[1]}, {after}"
        else:
            self.stopped = True
        return True

    def _is_list(self, label: re.Match[str], after: str) -> bool:
        entry, *later = after.split("\n")
        before = self._kept.rstrip()
        if before.endswith(":") or "**" in label[0]:
            return True
        has_more = any(
            (found := _LABEL.match(line)) and found[1].casefold() not in self._own for line in later
        )
        return not _SPEECH.search(entry) and (
            has_more or bool(before and not before.endswith((".", "!", "?")))
        )

    def _may_be_unwanted(self, kept: str, final: bool) -> bool:
        gist = _gist(kept[:4000])
        if final:
            is_silence = _SILENCE.fullmatch(kept)
            cause = "the model chose silence" if is_silence else self._unwanted.get(gist, "")
            self.dropped_because = cause or self.dropped_because
            return bool(cause)
        is_aside = kept.startswith(("[", "(", "*")) and len(kept) < 24
        return is_aside or any(text.startswith(gist) for text in self._unwanted)


def _gist(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold().replace("'", "").replace("’", "")))
