"""WebVTT captions of a meeting. Zoom writes "Sam: hello", and Teams "<v Sam>hello</v>"."""

import html
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from chimein.errors import InputError
from chimein.evaluation.transcripts.records import Record, Row, Source

_TIME = r"(?:\d{1,4}:)?\d\d?:\d\d?[.,]\d{1,3}"
_TIMING = re.compile(rf"({_TIME}) *--> *({_TIME})")
_VOICE = re.compile(r"<v(?:\.[^\s<>]++)?\s([^<>]++)>")
_LABEL = re.compile(r"([^:?!]{1,80}): ")
_TAG = re.compile(r"</?(?:[vcibu]|ruby|rt|lang)(?:[\s.][^<>]*+)?>|<[\d:.]++>")
_LONGEST_PAUSE = 1.0  # Seconds, within a sentence.


class _Cue(NamedTuple):
    start: float
    end: float
    place: str
    text: str


def read(source: Source) -> list[Record] | None:
    if not source.text.lstrip().startswith("WEBVTT"):
        return None
    cues = sorted(_cues(source), key=lambda cue: cue.start)  # Teams lists overlapping speech out of order.
    has_voices = any(_VOICE.search(cue.text) for cue in cues)
    turns: list[tuple[str, _Cue, list[str]]] = []
    speaker, last_end = None, 0.0
    for cue in cues:
        for named, text in _speeches(cue.text, has_voices):
            if not (speaker := named or speaker) or not text:
                continue
            # Captions are cut to fit the screen, so one sentence may take several.
            is_unfinished = turns and turns[-1][0] == speaker and turns[-1][2][-1][-1] not in ".?!。？！"
            if is_unfinished and cue.start - last_end <= _LONGEST_PAUSE:
                turns[-1][2].append(text)
            else:
                turns.append((speaker, cue, [text]))
            last_end = cue.end
    if cues and not turns:
        raise InputError(
            f"{source.path} does not say who speaks. Export the transcript with speakers' names."
        )
    rows = [
        Row(cue.place, {"speaker": who, "text": " ".join(said), "at": cue.start}) for who, cue, said in turns
    ]
    return [Record(source.path.stem, rows)]


def _cues(source: Source) -> Iterator[_Cue]:
    """A block's timing is on its first line, or on its second, under an id. Blocks with none are notes."""
    for _, block in groupby(enumerate(source.lines, 1), key=lambda item: item[1].isspace()):
        lines = [(number, line.strip()) for number, line in block]
        for at, (number, line) in enumerate(lines[:2]):
            if timing := _TIMING.match(line):
                text = " ".join(line for _, line in lines[at + 1 :])
                yield _Cue(_seconds(timing[1]), _seconds(timing[2]), source.line(number), text)
                break
            if "-->" in line and not lines[0][1].startswith("NOTE"):
                raise InputError(f"{source.line(number)}: expected `00:01:02.500 --> 00:01:04.000`.")


def _speeches(text: str, has_voices: bool) -> Iterator[tuple[str | None, str]]:
    """Who says what in one cue. No name means that the last speaker goes on."""
    if has_voices:
        parts = ["", *_VOICE.split(text)]
    elif label := _LABEL.match(text):
        parts = [label[1], text[label.end() :]]
    else:
        parts = ["", text]
    plain = [html.unescape(_TAG.sub("", part)).strip() for part in parts]
    return zip(plain[::2], plain[1::2], strict=True)


def _seconds(time: str) -> float:
    return sum(float(part) * 60.0**n for n, part in enumerate(reversed(time.replace(",", ".").split(":"))))
