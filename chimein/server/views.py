"""Events as one client is shown them."""

from typing import Any

from chimein.core.events import Decision, Delegation, Delta, Error, Event, Prompt, Response
from chimein.runtime.room import Room
from chimein.server import markdown
from chimein.server.tokens import Guest

MAX_LISTED_SCHEDULES = 20
# An error's own text can name the model's address, and quote its server.
ERROR_FOR_GUESTS = "Something went wrong on the server. Try again, or tell whoever runs it."
_NOT_FOR_GUESTS = ("metadata", "instructions")


class View:
    """`html` adds the rendered form of what agents say."""

    def __init__(self, guest: Guest | None, *, html: bool = False) -> None:
        self._guest = guest
        self._html = html
        self._drafts: dict[str | None, str] = {}

    def hides(self, event: Event) -> bool:
        return self._guest is not None and isinstance(event, Prompt)

    def show(self, event: Event) -> dict[str, Any]:
        shown = event.to_dict()
        if self._html:
            shown |= self._rendered(event)
        if self._guest:
            shown = _without_private_fields(shown)
            if isinstance(event, Error):
                shown["text"] = ERROR_FOR_GUESTS
        return shown

    def _rendered(self, event: Event) -> dict[str, Any]:
        if isinstance(event, Decision | Error):
            self._drafts.pop(event.agent, None)
        if isinstance(event, Response) and event.asks_about:
            return {"html": None}  # People must see every character of what they approve.
        if isinstance(event, Response | Delegation):
            return {"html": markdown.render(event.text)}
        if isinstance(event, Delta):
            self._drafts[event.agent] = draft = self._drafts.get(event.agent, "") + event.text
            lines, _, rest = draft.rpartition("\n")
            if "\n" in event.text and (html := markdown.render(lines + "\n")):
                return {"html": html, "rest": rest}
        return {}


def _without_private_fields(value: Any) -> Any:
    """At any depth, since a summary holds other events."""
    if isinstance(value, dict):
        return {
            key: _without_private_fields(part) for key, part in value.items() if key not in _NOT_FOR_GUESTS
        }
    return [_without_private_fields(part) for part in value] if isinstance(value, list) else value


def status_of(room: Room) -> dict[str, Any]:
    """What is open in a room, which a client could otherwise learn only by reading its whole history."""
    schedules = room.schedules()
    jobs = [
        _fields(job, "job", "agent", "to", "question", "asker", "user")
        | {"request": request and _fields(request, "action", "approvers", "expires")}
        for job, request in room.jobs
    ]
    return {
        "type": "status",
        "room": room.name,
        "working": sorted(room.thinking),
        "jobs": jobs,
        "schedules": [
            _fields(each, "id", "text", "due", "every", "asker", "user")
            for each in schedules[:MAX_LISTED_SCHEDULES]
        ],
        "more_schedules": max(len(schedules) - MAX_LISTED_SCHEDULES, 0),
    }


def _fields(event: Event, *names: str) -> dict[str, Any]:
    return {name: getattr(event, name) for name in names}
