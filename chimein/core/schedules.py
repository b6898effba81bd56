"""The life of schedules: each is set, gives its notice when it is due, and then ends or is set again."""

from dataclasses import replace

from chimein.agents.agent import checked_text
from chimein.agents.times import Clock, Duration, Moment
from chimein.core.commands import Outputs
from chimein.core.context import Context
from chimein.core.events import Announcement, Notice, Scheduled, Unscheduled
from chimein.errors import InputError

# Every summary carries the schedules that are waiting, so they are kept short.
MAX_CHARACTERS = 2000


def check_room_for_one(count: int, limit: int) -> None:
    if count >= limit:
        raise InputError(f"Too many schedules are waiting: a room holds up to {limit:,}. Cancel one first.")


def new(
    id: str,
    agent: str,
    text: str,
    clock: Clock,
    after: Duration | None,
    at: Moment | None,
    every: Duration | str | None,
    *,
    exact: bool,
) -> Scheduled:
    """A schedule that has yet to be numbered."""
    text = checked_text("The schedule", text, MAX_CHARACTERS)
    due, repeats = clock.plan(after, at, every)
    return Scheduled(
        "",
        0.0,
        id=id,
        agent=agent,
        text=text,
        due=due,
        first=due,
        every=repeats,
        timezone=clock.timezone,
        exact=bool(exact),
    )


def setting(context: Context, schedule: Scheduled) -> Scheduled:
    room, at, seq = context.stamp()
    next_due = min([schedule.due, *_due_times(context, but=schedule.id)])
    return replace(schedule, room=room, at=at, seq=seq, next_due=next_due)


def ending(context: Context, id: str, *, done: bool = False) -> Unscheduled:
    next_due = min(_due_times(context, but=id), default=None)
    return Unscheduled(*context.stamp(), id=id, cause="done" if done else "cancelled", next_due=next_due)


def waiting(context: Context) -> list[Scheduled]:
    """Soonest first. One that is being said is shown as it will be afterwards."""
    held = context.state.schedules.values()
    coming = (_repeated(context, each) if each.fired else each for each in held)
    return sorted(filter(None, coming), key=lambda each: each.due)


def deadline(context: Context) -> float | None:
    """They fire one at a time, so that a slow model cannot let them pile up in an inbox."""
    state = context.state
    if state.soonest is None or any(each.schedule for each in state.waiting_bulletins()):
        return None
    return state.soonest.due - context.epoch


def is_due(context: Context) -> bool:
    return (at := deadline(context)) is not None and at <= context.now


def fire(context: Context) -> Outputs:
    state = context.state
    while (due := state.soonest) and is_due(context):
        if not due.fired:
            agent = due.agent if due.agent in state.seats else next(iter(state.seats))
            kind = Announcement if due.exact else Notice
            yield context.record(
                kind(
                    *context.stamp(),
                    agent=agent,
                    text=due.text,
                    schedule=due.id,
                    asker=due.asker,
                    user=due.user,
                )
            )
        elif again := _repeated(context, due):
            yield context.record(setting(context, again))
        else:
            yield context.record(ending(context, due.id, done=True))


def drop_deleted(context: Context) -> Outputs:
    """End those that came from a message that has been deleted."""
    for id in [each.id for each in context.state.schedules.values() if not each.text]:
        yield context.record(ending(context, id))


def _repeated(context: Context, schedule: Scheduled) -> Scheduled | None:
    if schedule.every is None:
        return None
    clock = replace(context.clock, timezone=schedule.timezone)
    return replace(schedule, due=clock.next_after(schedule.first, schedule.every, schedule.due), fired=False)


def _due_times(context: Context, *, but: str) -> list[float]:
    return [each.due for each in context.state.schedules.values() if each.id != but]
