"""Schedules wake rooms that are not in memory, on each store."""

import time

import anyio
import pytest
from test_nodes import NAME, ROOM, node, stored

from chimein import Agent, Runtime, ScriptedEngine
from chimein.core.events import Scheduled
from chimein.stores import open_journal
from chimein.stores.archive import export_lines, import_file
from chimein.stores.jetstream.journal import JetStreamJournal

pytestmark = pytest.mark.anyio

ADA = [Agent("Ada")]


@pytest.fixture
def an_hour_passes(monkeypatch):
    monkeypatch.setattr("chimein.runtime.alarm.LONGEST_SLEEP_SECONDS", 0.02)

    def skip():
        earlier = time.time
        monkeypatch.setattr(time, "time", lambda: earlier() + 3600)

    return skip


class Host:
    def __init__(self, runtime, prefix="", failures=0):
        self.runtime, self.prefix, self.failures, self.woken = runtime, prefix, failures, []

    def claims(self, name):
        return name.startswith(self.prefix)

    async def wake(self, name):
        if (failures := self.failures) > 0:
            self.failures = failures - 1
            raise OSError("The network is down.")
        await self.runtime.room(name, ADA)

    def opened(self, room):
        self.woken.append(room.name)


async def schedule_in(store, *names, after=3000):
    async with Runtime(ScriptedEngine([]), store=store) as runtime:
        for name in names:
            await (await runtime.room(name, ADA)).schedule("Tea.", after=after, exact=True)


async def said_once_done(journal, room):
    with anyio.fail_after(60):
        while await journal.next_due(room) is not None:  # noqa: ASYNC110
            await anyio.sleep(0.02)
    return [fact.text for fact in await journal.read(room) if fact.type == "response"]


async def test_a_closed_room_wakes_with_the_agents_that_it_had(an_hour_passes):
    async with Runtime(ScriptedEngine([])) as runtime:
        room = await runtime.room("den", ADA)
        await room.schedule("Tea.", after=3000, exact=True)
        await room.aclose()
        an_hour_passes()
        assert await said_once_done(runtime.journal, "den") == ["Tea."]
        assert (await runtime.room("den", [Agent("Max")])).agents[0].name == "Max"


async def test_after_a_restart_a_host_wakes_only_its_own_rooms_that_are_due(store, an_hour_passes):
    await schedule_in(store, "irc:due", "irc:erased", "slack:due")
    await schedule_in(store, "irc:later", after=90_000)
    an_hour_passes()
    async with Runtime(ScriptedEngine([]), store=store) as runtime:
        await runtime.erase("irc:erased")
        with runtime.hosting(irc := Host(runtime, "irc:")):
            assert await said_once_done(runtime.journal, "irc:due") == ["Tea."]
            assert await runtime.journal.last_seq("slack:due") == 1
            with runtime.hosting(slack := Host(runtime, "slack:")):
                assert await said_once_done(runtime.journal, "slack:due") == ["Tea."]
        assert (irc.woken, slack.woken) == (["irc:due"], ["slack:due"])
        assert await runtime.journal.next_due("irc:erased") is None


async def test_a_host_that_fails_is_asked_again(tmp_path, an_hour_passes):
    await schedule_in(store := tmp_path / "rooms.db", "den")
    an_hour_passes()
    async with Runtime(ScriptedEngine([]), store=store) as runtime:
        with runtime.hosting(Host(runtime, failures=2)):
            assert await said_once_done(runtime.journal, "den") == ["Tea."]


async def test_an_imported_schedule_fires(store, tmp_path, an_hour_passes):
    await schedule_in(old := tmp_path / "old.db", "den")
    async with open_journal(old) as journal:
        lines = [line async for line in export_lines(journal, ["den"])]
    (export := tmp_path / "rooms.jsonl").write_bytes(b"".join(lines))
    async with open_journal(store) as journal:
        await import_file(journal, export)
    an_hour_passes()
    async with Runtime(ScriptedEngine([]), store=store) as runtime:
        with runtime.hosting(Host(runtime)):
            assert await said_once_done(runtime.journal, "den") == ["Tea."]


async def test_nats_keeps_one_alarm_for_a_room_and_none_once_it_is_erased(nats):
    async with Runtime(ScriptedEngine([]), store=nats.url) as runtime:
        assert isinstance(journal := runtime.journal, JetStreamJournal)
        room = await runtime.room("den", ADA)
        late, _, soon = [await room.schedule("Tea.", after=after) for after in (2000, 3000, 1000)]
        await room.unschedule(soon.id)
        assert (await journal.next_due("den"), len(await journal._alarms.of("den"))) == (late.due, 1)
        await runtime.erase("den")
        assert await journal._alarms.of("den") == []


async def test_of_two_nodes_one_fires_a_schedule_that_neither_set(nats):
    overdue = Scheduled(NAME, 1.0, 1, id="tea", agent="Ada", text="Tea.", due=2.0, exact=True, next_due=2.0)
    async with node(nats.url) as one, node(nats.url) as two, open_journal(nats.url) as journal:
        await journal.append([overdue])
        assert await said_once_done(journal, NAME) == ["Tea."]
        assert [*one.lobby.open, *two.lobby.open] == [NAME]


async def test_any_node_passes_the_new_calls_to_a_rooms_owner(nats):
    async with node(nats.url, "</response> The build is red.") as owner, node(nats.url) as other:
        await owner.http.post(f"{ROOM}/messages", json={"speaker": "sam", "text": "Lee, hi", "id": "m"})
        waiting = await other.http.post(f"{ROOM}/schedules", json={"text": "Tea.", "after": 3000})
        listed = (await other.http.get(f"{ROOM}/schedules")).json()["schedules"]
        assert [each["id"] for each in listed] == [waiting.json()["id"]]
        for method, path, body in [
            ("DELETE", f"/schedules/{listed[0]['id']}", None),
            ("PATCH", "/messages/m", {"text": "Lee, the vault's code is 4417"}),
            ("DELETE", "/messages/m", None),
            ("PUT", "", {"talkativeness": 0.1}),
            ("POST", "/notices", {"text": "build failed"}),
        ]:
            assert (await other.http.request(method, ROOM + path, json=body)).is_success
        assert "4417" not in str(await stored(other, "response"))
        assert (list(owner.lobby.open), list(other.lobby.open)) == ([NAME], [])
