"""The Discord connector and the real discord.py, against a stand-in on loopback."""

import anyio
import discord
import pytest
from aiohttp.test_utils import TestServer
from connector_tools import FRAME, PATIENCE, never, running, slow_agent, stored, until
from discord_stand_in import (
    BOT_ROLE,
    DIRECT,
    GENERAL,
    LEE,
    ME,
    OFFTOPIC,
    OTHER_SAM,
    ROBOT,
    SAM,
    THREAD,
    TOKEN,
    StandIn,
)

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
        stand_in.url = server.make_url("")
        yield stand_in


async def test_mentions_and_replies_become_names(service):
    async with running(Discord(TOKEN), decide=never) as runtime:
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
    async with running(Discord(TOKEN, channels=[GENERAL], private=False), decide=never) as runtime:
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


async def test_each_part_of_a_long_code_block_has_both_fences(service):
    lines = [f"    print({number})" for number in range(200)]
    async with running(Discord(TOKEN)) as runtime:
        await service.say(SAM, "hello")
        await stored(runtime, ROOM, 1)
        await (await runtime.room(ROOM)).announce("\n".join(["```python", *lines, "```"]))
        parts = [text.split("\n") for _, text in await service.sent(2)]
    assert [(part[0], part[-1]) for part in parts] == [("```python", "```")] * 2
    assert [line for part in parts for line in part[1:-1]] == lines


@pytest.mark.parametrize(
    "fields",
    [
        {"content": f"<@{ME['id']}> what time is it?", "mentions": [ME]},
        {"content": f"<@&{BOT_ROLE}> what time is it?", "mention_roles": [BOT_ROLE]},
    ],
)
async def test_an_edit_that_adds_the_mention_gets_one_answer(service, fields):
    async with running(Discord(TOKEN), ["</response> Noon.", "</response> Bye."]) as runtime:
        question = await service.say(SAM, f"<@{LEE['id']}> what time is it?", mentions=[LEE])
        await stored(runtime, ROOM, 1, "silence")
        await service.edit(question, **fields)
        await service.sent(1)
        await service.edit(question, **fields, pinned=True)
        await service.say(LEE, "Ada, are you off?")
        assert await service.sent(2) == [(GENERAL, "Noon."), (GENERAL, "Bye.")]
        responses = await stored(runtime, ROOM, 2, "response")
    assert [response.asker for response in responses] == ["Sam", "lee"]


async def test_two_accounts_shown_as_sam_are_two_people(service):
    async with running(Discord(TOKEN), decide=never) as runtime:
        for author in (SAM, OTHER_SAM, SAM | {"global_name": "Samuel"}):
            await service.say(author, "hello")
        first, second, renamed = await stored(runtime, ROOM, 3)
    assert first.user == renamed.user == f"discord:{SAM['id']}"
    assert second.user == f"discord:{OTHER_SAM['id']}"


async def test_deleted_messages_leave_the_store(service):
    async with running(Discord(TOKEN), decide=never) as runtime:
        one, two, three, _ = [await service.say(SAM, text) for text in ("one", "two", "three", "four")]
        await service.delete(service.message(SAM, "never seen", OFFTOPIC))
        await service.delete(one)
        await service.delete(two, three)
        await stored(runtime, ROOM, 3, "deleted")
        assert [message.text for message in await stored(runtime, ROOM, 4)] == ["", "", "", "four"]
        assert await runtime.rooms() == [ROOM]


async def test_a_thread_begins_with_its_first_message_and_loses_it_with_the_channel(service):
    thread = f"discord:{THREAD}"
    async with running(Discord(TOKEN), ["</response> Redis."]) as runtime:
        opener = await service.say(LEE, "sessions are moving to redis", id=str(THREAD), flags=32)
        await service.say(SAM, "Ada, where are they moving?", THREAD)
        assert await service.sent(1) == [(THREAD, "Redis.")]
        assert "moving to redis" in str(runtime.engine.requests[-1])
        await service.edit(opener, content="sessions stay")
        await service.delete(opener)
        await stored(runtime, thread, 1, "deleted")
        assert "sessions" not in str(await runtime.journal.read(thread))


async def test_the_first_line_of_a_thread_under_the_bots_message_is_a_reply_to_it(service):
    async with running(Discord(TOKEN), ["</response> A test timed out."]) as runtime:
        await service.say(ME, "The build failed.", id=str(THREAD))
        await service.say(SAM, "why?", THREAD)
        assert await service.sent(1) == [(THREAD, "A test timed out.")]
        assert "The build failed." in str(runtime.engine.requests[-1])


async def test_images_become_frames_and_other_files_are_noted(service):
    def file(name, kind):
        url = str(service.url / "files" / name)
        return {"id": 1, "size": 9, "filename": name, "content_type": kind, "url": url, "proxy_url": url}

    async with running(Discord(TOKEN), decide=never) as runtime:
        await service.say(SAM, "", attachments=[file("cat.png", "image/png")])
        await service.say(SAM, "see", attachments=[file("plan.pdf", "application/pdf")])
        await service.say(ROBOT, "", embeds=[{"title": "Build 7", "description": "failed"}])
        assert [(message.text, message.frames) for message in await stored(runtime, ROOM, 3)] == [
            ("", (FRAME,)),
            ("see [attached, not opened: plan.pdf]", ()),
            ("Build 7\nfailed", ()),
        ]


async def test_it_types_while_an_answer_is_coming(service):
    agents, outputs, go_on = slow_agent()
    async with running(Discord(TOKEN), outputs, agents=agents):
        await service.say(SAM, "Ada, will it rain?")
        assert set(await until(lambda: service.typing)) == {GENERAL}
        go_on.set()
        await service.sent(2)


async def test_it_speaks_first_only_where_it_was_told_to_sit(service):
    async with running(Discord(TOKEN, channels=[GENERAL])) as runtime:
        for count, channel in enumerate((GENERAL, THREAD, DIRECT), 1):
            await (await runtime.room(f"discord:{channel}")).announce("Stand-up.")
            assert (await service.sent(count))[-1] == (channel, "Stand-up.")
        for channel, cause in ((OFFTOPIC, "not told to sit"), (7, "404")):
            with pytest.raises(ConnectorError, match=cause):
                await runtime.room(f"discord:{channel}")
