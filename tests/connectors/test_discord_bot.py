"""The Discord connector and the real discord.py, against a stand-in on loopback."""

import anyio
import discord
import pytest
from aiohttp.test_utils import TestServer
from connector_tools import PATIENCE, running, stored, until
from discord_stand_in import BOT_ROLE, DIRECT, GENERAL, LEE, ME, OFFTOPIC, ROBOT, SAM, THREAD, TOKEN, StandIn

from chimein.connectors import ConnectorError
from chimein.connectors.discord import Discord
from chimein.connectors.text import INVISIBLE

pytestmark = pytest.mark.anyio

ROOM = f"discord:{GENERAL}"


@pytest.fixture
async def service(monkeypatch):
    stand_in = StandIn()
    async with TestServer(stand_in.app, host="127.0.0.1") as server:
        monkeypatch.setattr(discord.http.Route, "BASE", str(server.make_url("/api")))
        monkeypatch.setattr(discord.gateway.DiscordWebSocket, "DEFAULT_GATEWAY", server.make_url("/gateway"))
        yield stand_in


async def test_mentions_and_replies_become_names(service):
    async with running(Discord(TOKEN), decide=lambda _: False) as runtime:
        mine = await service.say(ME, "Mine.")
        first = await service.say(SAM, f"<@{ME['id']}> ask <@{LEE['id']}>", mentions=[ME, LEE])
        for earlier in (mine, first):
            reference = {"message_id": earlier["id"], "channel_id": GENERAL}
            await service.say(LEE, "yes", type=19, message_reference=reference, referenced_message=earlier)
        await service.say(ROBOT, f"<@&{BOT_ROLE}> beep", mention_roles=[BOT_ROLE])
        messages = await stored(runtime, ROOM, 4)
    assert messages[0].id == first["id"]
    assert [(m.speaker, m.text, m.mentions, m.reply_to, m.bot) for m in messages] == [
        ("Sam", "@Jeeves ask @lee", ("Ada", "lee"), None, False),
        ("lee", "yes", (), "Ada", False),
        ("lee", "yes", (), "Sam", False),
        ("robot", "@adabot beep", ("Ada",), None, True),
    ]


async def test_it_answers_to_its_nickname_and_in_private(service):
    async with running(Discord(TOKEN), ["</response> Noon.", "</response> Just us."]) as runtime:
        await service.say(LEE, f"<@{SAM['id']}> lunch?", mentions=[SAM])
        await stored(runtime, ROOM, 1, "silence")
        await service.say(SAM, "Jeeves, what time is it?")
        await service.sent(1)
        await service.say(SAM, "who can read this?", DIRECT)
        assert await service.sent(2) == [(GENERAL, "Noon."), (DIRECT, "Just us.")]


async def test_only_the_chosen_channels_and_their_threads_are_heard(service):
    async with running(Discord(TOKEN, channels=[GENERAL], private=False), decide=lambda _: False) as runtime:
        await service.say(SAM, "a thread's title", type=18)
        for channel in (OFFTOPIC, DIRECT, THREAD):
            await service.say(SAM, "hello", channel)
        await stored(runtime, f"discord:{THREAD}", 1)
        assert await runtime.journal.rooms() == [f"discord:{THREAD}"]


async def test_a_long_reply_is_split_and_pings_nobody(service):
    output = f"!ban @everyone @here <@&{BOT_ROLE}> " + "word 🙂 " * 400 + "end"
    async with running(Discord(TOKEN), [f"</response> {output}"]):
        await service.say(SAM, "Ada, go on")
        pieces = [text for _, text in await service.sent(2)]
    assert " ".join(pieces).replace(INVISIBLE, "") == output
    assert all(len(piece.encode("utf-16-le")) <= 4000 for piece in pieces)
    assert not pieces[0].startswith("!")
    assert not any(ping in pieces[0] for ping in ("@everyone", "@here", "<@&"))
    assert all(body["allowed_mentions"] == {"parse": []} for _, body, _ in service.posts)


async def test_a_resumed_session_loses_nothing_and_repeats_nothing(service):
    async with running(Discord(TOKEN), ["</response> One.", "</response> Two."]) as runtime:
        first = await service.say(SAM, "Ada, first?")
        await service.sent(1)
        await service.drop(missing=service.message(SAM, "Ada, second?"))
        await service.deliver(first)
        await service.say(SAM, f"<@{LEE['id']}> bye", mentions=[LEE])
        assert await service.sent(2) == [(GENERAL, "One."), (GENERAL, "Two.")]
        texts = [message.text for message in await stored(runtime, ROOM, 3)]
    assert texts == ["Ada, first?", "Ada, second?", "@lee bye"]
    assert service.resumes == 1


async def test_a_reply_outlasts_an_outage_and_a_rate_limit(service):
    service.statuses += [503, 429, 503]
    async with running(Discord(TOKEN), ["</response> Here."]):
        await service.say(SAM, "Ada, hello?")
        assert await service.sent(1) == [(GENERAL, "Here.")]
    assert len(service.posts) == 4
    assert len({body["nonce"] for _, body, _ in service.posts}) == 1


async def test_a_forbidden_reply_is_logged_and_does_not_block_the_next(service, caplog):
    service.statuses.append(403)
    async with running(Discord(TOKEN), ["</response> One.", "</response> Two."]):
        await service.say(SAM, "Ada, first?")
        await until(lambda: "discord_refused_reply" in caplog.text)
        await service.say(SAM, "Ada, second?")
        assert await service.sent(1) == [(GENERAL, "Two.")]


@pytest.mark.parametrize(
    ("token", "close_code", "cause"), [("wrong", None, "token"), (TOKEN, 4014, "Message Content Intent")]
)
async def test_a_refusal_names_its_cause(service, token, close_code, cause):
    service.close_code = close_code
    with anyio.fail_after(PATIENCE), pytest.raises(ConnectorError, match=cause):
        await Discord(token).listen(print)


async def test_a_gateway_that_cannot_be_reached_is_an_error(service, monkeypatch):
    gateway = discord.gateway.DiscordWebSocket
    monkeypatch.setattr(gateway, "DEFAULT_GATEWAY", gateway.DEFAULT_GATEWAY.with_path("/nowhere"))
    with anyio.fail_after(PATIENCE), pytest.raises(ConnectorError, match="gateway"):
        await Discord(TOKEN).listen(print)
