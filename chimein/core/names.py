"""Telling people apart by their user ids: two Sams are two people, and a rename is one."""

from collections.abc import Collection
from itertools import chain, count

from chimein.core.events import Message


class Names:
    """Give it a room's messages in order."""

    def __init__(self, agents: Collection[str]) -> None:
        self._agents = agents
        self._labels: dict[str, tuple[str, str]] = {}
        """By user id: the name that they were first seen with, and their label."""

    def copy(self) -> Names:
        other = Names(self._agents)
        other._labels = dict(self._labels)
        return other

    def label(self, name: str, user: str | None) -> str:
        """One label for a person whatever they are called now. A second Sam is "Sam2".

        A small model takes "Sam (2)" for the same person as "Sam".
        """
        if user is None:
            return name
        if user not in self._labels:
            taken = {label.casefold() for _, label in self._labels.values()}
            taken.update(map(str.casefold, self._agents))
            labels = chain([name], (f"{name}{number}" for number in count(2)))
            self._labels[user] = name, next(each for each in labels if each.casefold() not in taken)
        return self._labels[user][1]

    def knows(self, user: str | None) -> bool:
        return user is None or user in self._labels

    def shown(self, message: Message) -> str:
        """What the model is to call the speaker."""
        label = self.label(message.speaker, message.user)
        is_renamed = message.user is not None and self._labels[message.user][0] != message.speaker
        return f"{message.speaker} (earlier {label})" if is_renamed else label
