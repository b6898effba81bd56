"""People's lines as plain text: who speaks one, and how to show it."""

import re

_LABEL = re.compile(
    r"""
    (?P<speaker>
        [^\s:：,?!]{1,40}
      | [^\s:：,?!\d\[(][^:：,?!]{1,40}?  # Several words, unless they open with a date or an aside.
    )
    \s?[:：](?!//|(?<=\d:)\d)\s*  # Not the colon of "http://" or "12:30".
    """,
    re.VERBOSE,
)
# Escape sequences and bidirectional overrides in someone's text could redraw the reader's screen.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def split_speaker(line: str) -> tuple[str, str] | None:
    """The two parts of `speaker: text`, or None if the line is not of that form."""
    label = _LABEL.match(line)
    return (label["speaker"].rstrip(), line[label.end() :]) if label else None


def printable(text: str) -> str:
    """Later lines are indented, so that none passes for another speaker's."""
    return _UNPRINTABLE.sub("\ufffd", "\n  ".join(text.splitlines()))
