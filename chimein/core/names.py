"""Telling people apart by their user ids: two Sams are two people, and a rename is one."""

from chimein.core.events import Message


class Names:
    """Give it a room's messages in order."""

    def __init__(self) -> None:
        self._labels: dict[str, tuple[str, str]] = {}
        """By user id: the name that they were first seen with, and their label."""
        self._holders: dict[str, int] = {}

    def copy(self) -> "Names":
        other = Names()
        other._labels, other._holders = dict(self._labels), dict(self._holders)
        return other

    def label(self, name: str, user: str | None) -> str:
        """One label for a person whatever they are called now. A second Sam is "Sam (2)"."""
        if user is None:
            return name
        if user not in self._labels:
            place = self._holders[name.casefold()] = self._holders.get(name.casefold(), 0) + 1
            self._labels[user] = name, name if place == 1 else f"{name} ({place})"
        return self._labels[user][1]

    def shown(self, message: Message) -> str:
        """What the model is to call the speaker."""
        label = self.label(message.speaker, message.user)
        is_renamed = message.user is not None and self._labels[message.user][0] != message.speaker
        return f"{message.speaker} (earlier {label})" if is_renamed else label
