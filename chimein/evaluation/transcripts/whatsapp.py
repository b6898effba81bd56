"""WhatsApp's "Export chat". Dates and times follow the phone's region.

14/03/2026, 09:30 - Sam: from Android
[3/14/26, 9:30:05 AM] Sam: from an iPhone
"""

import re
from collections.abc import Iterator

from chimein.evaluation.transcripts.records import Record, Row, Source

_MARK = "\u200e"
"""An iPhone puts this invisible character before each text that the app wrote, in any language."""
_INVISIBLE = dict.fromkeys(map(ord, "\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069"))
_STAMP = (
    r"(?P<date>\d{1,4}\u200f?[./-] ?\d\d?\u200f?[./-] ?\d{1,4}"
    r"|\d\d?[ -][a-zA-Z]{3,9}[ -]\d{2,4}|[a-zA-Z]{3,9} \d\d?, \d{4})"
    r"(?P<before>[^\d\]]{1,10})(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d))?"
    r"(?P<after>[^\d\]\t<:–-]{0,12}?)"
)
# An IRC log can have an iPhone's stamp, but goes on with "<nick>" or "*** Joins".
_LAYOUTS = (re.compile(rf"[\u200e\u200f]?\[{_STAMP}\]\s(?!<|\*+ )"), re.compile(rf"\u200f?{_STAMP}\s[-–]\s"))
_MORNING = re.compile(r"\ba\.?\s?m\b|vorm|morgens|öö|ص|上午|凌晨|清晨|早上|午前|오전", re.IGNORECASE)
_LATER = re.compile(r"\bp\.?\s?m\b|nachm|mittags|abends|ös|م|下午|中午|傍晚|晚上|午後|오후", re.IGNORECASE)
_MENTION = re.compile("@\u2068([^\u2068\u2069]++)\u2069")
# What Android writes in place of a message, or adds to one: "<Media omitted>", "<This message was edited>".
_ANDROID_NOTE = re.compile(
    r"<[^\W\d_]++(?: [^\W\d_]++)++>\Z|\A[^\n]{1,200}\.\w{3,4} \(file attached\)$"
    r"|\A(?:This message was deleted|You deleted this message|null)\Z",
    re.MULTILINE,
)
_START_WITHIN = 5  # Lines.


def read(source: Source) -> list[Record] | None:
    # One layout serves the whole file, so a line that was pasted from another kind of phone stays text.
    starts = (layout for line in source.lines[:_START_WITHIN] for layout in _LAYOUTS if layout.match(line))
    if not (layout := next(starts, None)):
        return None
    rows = []
    for number, stamp, body in _entries(source, layout):
        speaker, _, text = body.partition(": ")
        # A notice has no colon, unless inside a quoted title: Sam changed the subject to "Trip: Rome".
        if "\n" in speaker or len(re.findall('["“”„«»]', speaker)) % 2 or text.startswith(_MARK):
            continue
        if stamp[0].startswith(_MARK) or text.endswith(">"):  # A caption or an edit, then the app's note.
            text = text.rpartition(_MARK)[0] or text
        mentions = [_name(each) for each in _MENTION.findall(text)]
        if text := _ANDROID_NOTE.sub("", text.translate(_INVISIBLE)).strip():
            fields = {"speaker": _name(speaker), "text": text, "at": _time(stamp), "mentions": mentions}
            rows.append(Row(source.line(number), fields))
    return [Record(source.path.stem, rows)]


def _entries(source: Source, layout: re.Pattern[str]) -> Iterator[tuple[int, re.Match[str], str]]:
    """Each entry's line number, time stamp and body. The body runs on to the next stamp."""
    stamps = [(at, stamp) for at, line in enumerate(source.lines) if (stamp := layout.match(line))]
    ends = [at for at, _ in stamps[1:]] + [len(source.lines)]
    for (at, stamp), end in zip(stamps, ends, strict=True):
        yield at + 1, stamp, "".join(source.lines[at:end])[stamp.end() :].strip()


def _name(written: str) -> str:
    """A tilde marks someone who is not in the phone's contacts."""
    return written.translate(_INVISIBLE).removeprefix("~").strip()


def _time(stamp: re.Match[str]) -> str:
    hour, period = int(stamp["hour"]), f"{stamp['before']} {stamp['after']}"
    if _LATER.search(period):
        hour = hour % 12 + 12
    elif _MORNING.search(period):
        hour %= 12
    return f"{stamp['date'].translate(_INVISIBLE)} {hour}:{stamp['minute']}:{stamp['second'] or '00'}"
