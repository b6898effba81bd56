"""Tells lines that a server or bouncer replays from those that are being said now. No I/O happens here."""

from datetime import UTC, datetime

from irctokens.line import Line

from chimein.connectors.recent import Recent

REPLAYS = ("chathistory", "draft/chathistory", "znc.in/playback")
MAX_CLOCK_ERROR = 60.0


class History:
    """Follows one connection, which began at `now` by our clock."""

    def __init__(self, now: float) -> None:
        self._replays = Recent[bool]()  # By the name of each open batch.
        self._connected_at = now - MAX_CLOCK_ERROR
        self._joined_at: dict[str, float] = {}

    def note_welcome(self, line: Line) -> None:
        """The server's own clock is the better guide, since ours may differ from it by any amount."""
        self._connected_at = sent_at(line) or self._connected_at

    def note_join(self, line: Line, channel: str) -> None:
        self._joined_at[channel] = sent_at(line) or 0.0

    def note_batch(self, line: Line) -> None:
        match line.params:
            case [name, kind, *_] if name.startswith("+"):
                self._replays[name[1:]] = kind in REPLAYS or self._is_in_replay(line)
            case [name]:
                self._replays.pop(name[1:], None)

    def is_replayed(self, line: Line, target: str) -> bool:
        arrived = max(self._connected_at, self._joined_at.get(target, 0.0))
        return self._is_in_replay(line) or (sent_at(line) or arrived) < arrived

    def _is_in_replay(self, line: Line) -> bool:
        return self._replays.get((line.tags or {}).get("batch", ""), False)


def sent_at(line: Line) -> float | None:
    try:
        time = datetime.fromisoformat((line.tags or {}).get("time", ""))
    except ValueError:
        return None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
