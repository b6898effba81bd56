import asyncio
import traceback
from collections import Counter
from contextlib import AsyncExitStack

import anyio
import pytest
from nats.aio.client import Client
from nats.errors import TimeoutError as NatsTimeoutError
from nats.js import JetStreamContext
from nats_servers import free_ports, running_nats
from test_store_contract import said

from chimein.errors import SecondWriterError, StoreError
from chimein.stores import open_journal
from chimein.stores.jetstream import connection
from chimein.stores.jetstream.journal import INDEX_PAGE

pytestmark = pytest.mark.anyio


def lose_acknowledgements(monkeypatch, count, *, stored):
    publish, lost = JetStreamContext.publish, []

    async def unreliable(*arguments, **keywords):
        if len(lost) == count:
            return await publish(*arguments, **keywords)
        if stored and not lost:
            await publish(*arguments, **keywords)
        lost.append(True)
        raise NatsTimeoutError

    monkeypatch.setattr(JetStreamContext, "publish", unreliable)


@pytest.mark.parametrize("stored", [True, False])
async def test_an_unacknowledged_append_is_stored_once(nats, monkeypatch, stored):
    async with open_journal(nats.url) as journal:
        lose_acknowledgements(monkeypatch, 2, stored=stored)
        await journal.append([said(1), said(2)])
        await journal.append([said(3)])
        assert await journal.read("den") == [said(1), said(2), said(3)]


async def test_an_append_that_is_never_acknowledged_closes_the_room_and_says_why(nats, monkeypatch):
    async with open_journal(nats.url) as journal:
        monkeypatch.setattr(connection, "PATIENCE_SECONDS", 0.2)
        lose_acknowledgements(monkeypatch, 99, stored=True)
        with pytest.raises(SecondWriterError, match="may or may not be stored"):
            await journal.append([said(1)])
        assert await journal.find_message("den", "m1") == said(1)


async def test_reads_wait_out_a_long_election_without_each_asking_again(nats, monkeypatch):
    request, asked = Client.request, Counter()

    async def electing(client, subject, body, seconds):
        asked[body] += 1
        if anyio.current_time() < elected_at:
            await anyio.sleep_forever()
        return await request(client, subject, body, seconds)

    async with open_journal(nats.url) as journal:
        monkeypatch.setattr(connection, "PATIENCE_SECONDS", 5)
        monkeypatch.setattr(Client, "request", electing)
        elected_at = anyio.current_time() + 3.5
        assert await asyncio.gather(*(journal.last_seq(str(room)) for room in range(20))) == [0] * 20
    assert sorted(asked.values())[:20] == [2] * 20


async def test_a_slow_store_is_given_longer(nats, monkeypatch):
    request = Client.request

    async def slow(*arguments):
        await anyio.sleep(0.15)
        return await request(*arguments)

    async with open_journal(nats.url) as journal:
        await journal.append([said(1)])
        monkeypatch.setattr(connection, "ATTEMPT_SECONDS", 0.05)
        monkeypatch.setattr(Client, "request", slow)
        assert await journal.last_seq("den") == 1


async def test_what_was_read_ahead_is_used_only_within_its_block_and_is_still_fenced(nats):
    async with open_journal(nats.url) as journal, open_journal(nats.url) as other:
        await other.append([said(1)])
        async with journal.read_ahead("den"):
            await other.append([said(2)])
            assert await journal.read_recent("den") == [said(1)]
            with pytest.raises(SecondWriterError):
                await journal.append([said(2, id="late")])
        assert await journal.read_recent("den") == [said(1), said(2)]


async def test_a_stale_owners_page_of_the_index_hides_and_doubles_nothing(nats):
    facts = [said(seq) for seq in range(1, 61)]
    async with AsyncExitStack() as stack:
        stale, second, third, cold = [await stack.enter_async_context(open_journal(nats.url)) for _ in "1234"]
        for fact in facts[:20]:
            await (stale if fact.seq < INDEX_PAGE else second).append([fact])
        assert await third.last_seq("den") == 20
        await stale._save_index("den", stale._cached("den"))
        for fact in facts[20:]:
            await (second if fact.seq == 21 else third).append([fact])
        sent = cold.connection.client.stats["out_msgs"]
        assert await cold.read("den") == facts
        assert cold.connection.client.stats["out_msgs"] - sent < len(facts)
        for after in range(0, 60, 7):
            assert await third.read("den", after, 20) == facts[after : after + 20]


async def test_a_stale_owner_does_not_bring_back_the_text_of_an_erased_room(nats):
    async with open_journal(nats.url) as stale, open_journal(nats.url) as other:
        for room, appends in (("den", INDEX_PAGE - 1), ("attic", INDEX_PAGE)):
            for seq in range(1, appends + 1):
                await stale.append([said(seq, room)])
            await other.delete(room)
            with pytest.raises(SecondWriterError):
                await stale.append([said(appends + 1, room)])
        assert await other._stream.subjects(">") == []


async def test_an_erasure_that_is_cut_short_leaves_an_empty_room(nats, monkeypatch):
    async def fail(*arguments):
        raise StoreError

    async with open_journal(nats.url) as journal, open_journal(nats.url) as other:
        for seq in range(1, 41):
            await journal.append([said(seq)])
        monkeypatch.setattr(connection.Stream, "erase", fail)
        with pytest.raises(StoreError):
            await journal.delete("den")
        assert await other.read("den") == []
        await other.append([said(1, text="anew")])
        await other.append([said(2)])
        assert await journal.read("den") == [said(1, text="anew"), said(2)]


async def test_a_newer_store_is_refused(nats, monkeypatch):
    with monkeypatch.context() as newer:
        for module in ("base", "jetstream.journal"):
            newer.setattr(f"chimein.stores.{module}.FORMAT_VERSION", 99)
        async with open_journal(nats.url):
            pass
    with pytest.raises(StoreError, match="version 99"):
        async with open_journal(nats.url):
            pass


async def test_format_1_is_read_as_it_is_and_migrated_by_a_writer(nats, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr("chimein.stores.jetstream.journal.FORMAT_VERSION", 1)
        async with open_journal(nats.url) as journal:
            await journal.append([said(1)])
            before = (await journal._stream._api("INFO"))["config"]
    for create, version in ((False, 1), (True, 2)):
        async with open_journal(nats.url, create=create) as journal:
            assert await journal.read("den") == [said(1)]
            after = (await journal._stream._api("INFO"))["config"]
            assert after == before | {"description": f"chimein journal, format {version}"}


async def test_a_full_store_says_so_and_can_erase_a_room(nats):
    async with open_journal(nats.url) as journal:
        await journal.append([said(1, "attic")])
        for seq in range(1, 21):
            await journal.append([said(seq, text="x" * 5000)])
        info = await journal._stream._api("INFO")
        await journal._stream._api("UPDATE", **info["config"] | {"max_bytes": info["state"]["bytes"]})
        with pytest.raises(StoreError, match="it is full") as refusal:
            await journal.append([said(21)])
        assert "127.0.0.1" not in str(refusal.value)
        with pytest.raises(StoreError, match="it is full"):
            await journal.check()
        await journal.delete("den")
        await journal.append([said(2, "attic", "x" * 5000)])
        await journal.check()
        assert await journal.rooms() == ["attic"]


async def test_a_password_is_used_and_never_shown(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.3)
    caplog.set_level("DEBUG")
    with running_nats(tmp_path, options=["--user", "sam", "--pass", "hunter@2"]) as nats:
        address = nats.url.removeprefix("nats://")
        async with open_journal(f"nats://sam:hunter%402@{address}") as journal:
            assert await journal.rooms() == []
        causes = {
            f"nats://sam:hunter3@{address}": "Authorization",
            f"nats://sam:hunter2@127.0.0.1:{free_ports(1)[0]}": "Is nats-server running",
            f"tls://sam:hunter%402@{address}": "secure connection",
            f"nats://sam:hunter/2@{address}": "Percent-encode",
            f"nats://{address}?password=hunter2": "looks like",
            f"redis://sam:hunter2@{address}": "nats://",
        }
        for url, cause in causes.items():
            with pytest.raises(StoreError, match=cause) as refusal:
                async with open_journal(url):
                    pass
            assert "hunter" not in "".join(traceback.format_exception(refusal.value)) + caplog.text
