"""The Telegram connector and the real aiogram, against a stand-in on loopback."""

import anyio
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from connector_tools import FRAME, PATIENCE, never, running, slow_agent, stored, until
from telegram_stand_in import GROUP, LEE, ME, OTHER_GROUP, OTHER_SAM, SAM, TOKEN, StandIn, refusal

from chimein.connectors import ConnectorError
from chimein.connectors.telegram import Telegram, client
from chimein.connectors.text import INVISIBLE

pytestmark = pytest.mark.anyio

ROOM = f"telegram:{GROUP}"


@pytest.fixture
async def service(monkeypatch):
    monkeypatch.setattr(client, "SECONDS_IN_GROUP", 0)
    stand_in = StandIn()
    async with TestServer(stand_in.app, host="127.0.0.1") as server:
        stand_in.url = str(server.make_url(""))
        yield stand_in


def bot(service, token=TOKEN, **options):
    return Telegram(token, api_url=service.url, **options)


def entity(type, offset, length, **fields):
    return {"type": type, "offset": offset, "length": length, **fields}


async def test_mentions_replies_and_senders_become_names(service):
    mentions = [entity("mention", 3, 11), entity("text_mention", 19, 3, user=LEE)]
    service.say(SAM, "🙂 @Jeeves_Bot ask lee", entities=mentions)
    service.say(OTHER_SAM, "/ask@jeeves_bot now", entities=[entity("bot_command", 0, 15)])
    service.say(LEE, "yes", reply_to_message=service.message(ME, "Noon."))
    service.say(LEE, None, new_chat_members=[LEE])
    service.deliver(message={"chat": "in a shape that aiogram does not know"})
    service.say(LEE, "news", sender_chat={"id": -7, "type": "channel", "title": "Ops"})
    async with running(bot(service), decide=never) as runtime:
        messages = await stored(runtime, ROOM, 4)
        await until(lambda: not service.updates)
    assert [(m.speaker, m.user, m.text, m.mentions, m.reply_to) for m in messages] == [
        ("Sam", "telegram:1", "🙂 @Jeeves ask lee", ("Ada", "lee"), None),
        ("Sam", "telegram:2", "/ask@Jeeves now", ("Ada",), None),
        ("lee", "telegram:3", "yes", (), "Ada"),
        ("Ops", "telegram:-7", "news", (), None),
    ]


async def test_it_answers_in_a_group_a_topic_and_a_private_chat(service):
    created = service.message(ME, None, forum_topic_created={"name": "t", "icon_color": 1})
    topic = {"message_thread_id": 9, "is_topic_message": True, "reply_to_message": created}
    async with running(
        bot(service), [f"</response> {word}" for word in ("One.", "Two.", "Three.")]
    ) as runtime:
        service.say(SAM, "Jeeves, what time is it?", message_thread_id=5)
        await service.sent(1)
        service.say(SAM, "Ada, and here?", **topic)
        await service.sent(2)
        service.say(SAM, "who can read this?", SAM["id"])
        assert await service.sent(3) == [(GROUP, None, "One."), (GROUP, 9, "Two."), (1, None, "Three.")]
        assert (await stored(runtime, f"{ROOM}/9", 1))[0].reply_to is None


async def test_only_the_chosen_chats_are_heard_and_the_log_gives_the_others_ids(service, caplog):
    network = bot(service, chats=[GROUP])
    for chat in (OTHER_GROUP, SAM["id"], OTHER_GROUP, GROUP):
        service.say(SAM, "hello", chat)
    async with running(network, decide=never) as runtime:
        await stored(runtime, ROOM, 1)
        assert await runtime.rooms() == [ROOM]
    assert caplog.text.count(str(OTHER_GROUP)) == 1
    assert list(filter(network.has_room, (f"{ROOM}/9", "telegram:1", "telegram:x"))) == [f"{ROOM}/9"]


async def test_a_question_from_long_before_the_bot_started_is_only_context(service):
    service.say(SAM, "Ada, is the old plan on?", date=1_700_000_000)
    service.say(LEE, "Ada, what did Sam ask?")
    async with running(bot(service), ["</response> About the plan."]) as runtime:
        assert await service.sent(1) == [(GROUP, None, "About the plan.")]
        assert (await stored(runtime, ROOM, 1, "response"))[0].asker == "lee"
        assert "old plan" in str(runtime.engine.requests[-1])


async def test_an_edit_that_adds_the_mention_is_answered(service):
    async with running(bot(service), ["</response> Noon."]) as runtime:
        question = service.say(SAM, "what time is it?")
        await stored(runtime, ROOM, 1, "silence")
        service.edit(question, text="@jeeves_bot what time is it?", entities=[entity("mention", 0, 11)])
        assert await service.sent(1) == [(GROUP, None, "Noon.")]


async def test_a_photo_is_fetched_at_a_useful_size_and_a_failure_does_not_log_the_token(service, caplog):
    def size(id, width):
        return {"file_id": id, "file_unique_id": id, "width": width, "height": 90}

    service.say(SAM, None, caption="look", photo=[size("small", 90), size("large", 1280), size("huge", 2560)])
    service.say(SAM, None, photo=[size("gone", 90)])
    async with running(bot(service), decide=never) as runtime:
        messages = await stored(runtime, ROOM, 2)
    assert [(m.text, m.frames) for m in messages] == [
        ("look", (FRAME,)),
        ("[attached, not opened: a photo]", ()),
    ]
    assert "image_skipped" in caplog.text
    assert TOKEN not in caplog.text


async def test_a_reply_is_plain_text_with_entities_and_pings_nobody(service):
    async with running(bot(service)) as runtime:
        await (await runtime.room(ROOM)).announce("🙂 @sam **<b>x</b>** /ban\n```py\n@cache\n```")
        [post] = await service.called("sendMessage")
    assert post["text"] == f"🙂 @{INVISIBLE}sam <b>x</b> /{INVISIBLE}ban\n@cache"
    assert post["entities"] == [entity("bold", 9, 8), entity("pre", 24, 6, language="py")]
    assert "parse_mode" not in post
    assert post["link_preview_options"] == {"is_disabled": True}


async def test_it_types_while_an_answer_is_coming(service):
    agents, outputs, go_on = slow_agent()
    async with running(bot(service), outputs, agents=agents):
        service.say(SAM, "Ada, will it rain?", message_thread_id=9, is_topic_message=True)
        sign = (await service.called("sendChatAction"))[0]
        go_on.set()
        await service.sent(2)
    assert sign == {"chat_id": GROUP, "message_thread_id": 9, "action": "typing"}


async def test_it_outlasts_outages_a_rate_limit_a_refusal_and_a_groups_new_id(service, caplog):
    service.fail("getUpdates", web.Response(status=502, text="<html>"), refusal(500, "Internal Server Error"))
    service.fail(
        "sendMessage",
        refusal(403, "Forbidden: bot was kicked"),
        refusal(429, "Too Many Requests", retry_after=1),
        refusal(400, "Bad Request: upgraded", migrate_to_chat_id=OTHER_GROUP),
    )
    async with running(bot(service), ["</response> One.", "</response> Two."]):
        service.say(SAM, "Ada, first?")
        await until(lambda: "bot was kicked" in caplog.text)
        service.say(SAM, "Ada, second?")
        assert await service.sent(1) == [(OTHER_GROUP, None, "Two.")]
    assert TOKEN not in caplog.text


async def test_a_refusal_names_its_cause(service):
    service.fail("getUpdates", refusal(409, "Conflict: terminated by other getUpdates request"))
    for token, cause in (("42:wrong", "refused the bot's token"), (TOKEN, "Another program")):
        with anyio.fail_after(PATIENCE), pytest.raises(ConnectorError, match=cause):
            await bot(service, token).listen(print)
