"""IRC logs.

09:30 <@sam> from irssi, under "--- Day changed Sat Mar 14 2026"
2026-03-14 09:30:05<tab>@sam<tab>from WeeChat
[09:30:05] <sam> from ZNC, in 2026-03-14.log
"""

import re

from chimein.errors import InputError
from chimein.evaluation.transcripts.records import Record, Row, Source

_STAMP = re.compile(
    r"\[?(?P<date>\d{4}-\d\d-\d\d[ T])?"
    r"(?P<time>\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z|[-+]\d\d:?\d\d)?)\]?(?=\s)"
)
_NICK = r"[~&@%+]{0,3}(?P<nick>[\w\[\]\\`^{|}][^\s<>]*+)"
_MESSAGE = (re.compile(rf"\s++< ?{_NICK}>\s?"), re.compile(rf"\t{_NICK}\t"))
_ACTION = re.compile(rf"\s++\*\s{_NICK} ")
_NOTICE = re.compile(r"\s++(?:-!-|\*\*\*|-->|<--|--)\s")
_NEW_DAY = re.compile(r"--- (?:Log opened|Day changed) \S+ (?P<day>\S+ +\S+) (?:[\d:]{8} )?(?P<year>\d{4})")
_DAY_IN_NAME = re.compile(r"[-_]?((?:19|20)\d\d)-?([01]\d)-?([0-3]\d)$")
_STYLES = re.compile(r"\x03(?:\d\d?(?:,\d\d?)?)?|[\x02\x0f\x11\x16\x1d-\x1f]")
_START_WITHIN = 20  # Lines.


def read(source: Source) -> list[Record] | None:
    if not any(map(_is_irc, source.lines[:_START_WITHIN])):
        return None
    name, day, rows = source.path.stem, "", []
    if dated := _DAY_IN_NAME.search(name):
        name, day = name[: dated.start()] or source.path.parent.name, "-".join(dated.groups())
    for place, line in source.numbered():
        if new_day := _NEW_DAY.match(line):
            day = f"{new_day['day']} {new_day['year']}"
        elif not (stamp := _STAMP.match(line)):
            if not line.startswith(("---", "****")):
                raise InputError(
                    f"{place}: each line of an IRC log begins with a time, unlike {line[:60]!r}."
                )
        elif said := next(
            filter(None, (each.match(line, stamp.end()) for each in (*_MESSAGE, _ACTION))), None
        ):
            text = _STYLES.sub("", line[said.end() :]).strip()
            at = stamp["date"] + stamp["time"] if stamp["date"] else f"{day} {stamp['time']}"
            text = f"*{text}*" if text and said.re is _ACTION else text  # As the IRC connector has it.
            if text:
                rows.append(Row(place, {"speaker": said["nick"], "text": text, "at": at}))
    return [Record(name, rows)]


def _is_irc(line: str) -> bool:
    stamp = _STAMP.match(line)
    return bool(
        _NEW_DAY.match(line)
        or (stamp and any(each.match(line, stamp.end()) for each in (*_MESSAGE, _NOTICE)))
    )
