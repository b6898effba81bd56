"""The Slack connector and the real slack-sdk, against a stand-in on loopback."""

import time
from dataclasses import replace

import anyio
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from connector_tools import FRAME, PATIENCE, never, running, slow_agent, stored, until
from slack_stand_in import (
    APP_TOKEN,
    BOT_TOKEN,
    DIRECT,
    GENERAL,
    LEE,
    ME,
    OTHER_SAM,
    RANDOM,
    SAM,
    StandIn,
    refusal,
)

from chimein import Agent, Job, reminders
from chimein.connectors import ConnectorError
from chimein.connectors.delivery import TryAgainError
from chimein.connectors.slack import Slack, client, socket
from chimein.errors import ApprovalNeededError

pytestmark = pytest.mark.anyio

ROOM = f"slack:{GENERAL}"


@pytest.fixture
async def service(monkeypatch):
    monkeypatch.setattr(client, "SECONDS_BETWEEN_MESSAGES", 0)
    stand_in = StandIn()
    async with TestServer(stand_in.app, host="127.0.0.1") as server:
        stand_in.url = server.make_url("")
        yield stand_in


def bot(service, bot_token=BOT_TOKEN, app_token=APP_TOKEN, **options):
    return Slack(bot_token, app_token, api_url=str(service.url / "api"), **options)


async def test_markup_becomes_what_people_see(service):
    async with running(bot(service), decide=never) as runtime:
        await service.say(ME, "Mine.", bot_id="B00")
        await service.deliver({"type": "message", "channel": GENERAL, "text": "It has no timestamp."})
        await service.say(LEE, "lee has joined the channel", subtype="channel_join")
        await service.say(
            SAM, f"<@{ME}> ask <@{LEE}> in <#C02|random>, <!here>: 1 &lt; 2 &amp;&amp; &amp;lt;"
        )
        await service.say(LEE, "<https://a.test/x|the plan> <http://b.test|b.test> <!subteam^S1|@ops>")
        alert = {"subtype": "bot_message", "bot_id": "B07", "attachments": [{"fallback": "Build failed"}]}
        await service.say(None, "", username="CI", **alert)
        messages = await stored(runtime, ROOM, 3)
    assert [(m.speaker, m.user, m.text, m.mentions, m.bot) for m in messages] == [
        ("Sam", "slack:U01", "@Jeeves ask @lee in #random, @here: 1 < 2 && &lt;", ("Ada", "lee"), False),
        ("lee", "slack:U03", "the plan (https://a.test/x) b.test @ops", (), False),
        ("CI", "slack:B07", "Build failed", (), True),
    ]


async def test_people_are_known_by_id_and_named_as_they_are_now(service):
    async with running(bot(service), decide=never) as runtime:
        await service.say(SAM, "one")
        await service.say(OTHER_SAM, "two")
        await service.deliver({"type": "user_change", "user": {"id": SAM, "profile": {"display_name": "S"}}})
        await service.say(SAM, "three")
        await stored(runtime, ROOM, 3)
        service.fail("users.info", refusal("ratelimited", 429))
        await service.say(LEE, "four")
        await service.say(LEE, "five")
        messages = await stored(runtime, ROOM, 5)
    assert [message.speaker for message in messages] == ["Sam", "Sam", "S", LEE, "lee"]
    assert [message.user[6:] for message in messages] == [SAM, OTHER_SAM, SAM, LEE, LEE]


async def test_it_answers_in_the_channel_and_in_private_and_acknowledges_each_event(service):
    async with running(bot(service), ["</response> Noon.", "</response> Just us."]) as runtime:
        question = service.message(SAM, f"what time is it <@{ME}>")
        envelopes = [await service.deliver(question), await service.deliver(question)]
        await service.sent(1)
        await service.say(SAM, "who can read this?", DIRECT)
        assert await service.sent(2) == [(GENERAL, None, "Noon."), (DIRECT, None, "Just us.")]
        await until(lambda: set(envelopes) <= set(service.acknowledged))
        assert len(await stored(runtime, ROOM, 1)) == 1


async def test_only_the_chosen_channels_are_heard(service):
    network = bot(service, channels=[GENERAL], private=False)
    async with running(network, decide=never) as runtime:
        for channel in (RANDOM, DIRECT, GENERAL):
            await service.say(SAM, "hello", channel)
        await stored(runtime, ROOM, 1)
        assert await runtime.rooms() == [ROOM]
    rooms = (f"{ROOM}/1.2", f"slack:{RANDOM}", f"slack:{DIRECT}", "slack:general", "lobby")
    assert list(filter(network.has_room, rooms)) == [f"{ROOM}/1.2"]


async def test_a_thread_is_a_room_that_begins_with_its_first_message(service):
    async with running(bot(service), ["</response> Redis.", "</response> Noon."]) as runtime:
        await service.say(SAM, "lunch is at noon")
        opener = await service.say(LEE, "sessions are moving to redis")
        await service.say(SAM, "Ada, where to?", under=opener)
        assert await service.sent(1) == [(GENERAL, opener["ts"], "Redis.")]
        prompt = str(runtime.engine.requests[-1])
        assert "moving to redis" in prompt
        assert "lunch" not in prompt
        await service.change(opener, text="Ada, when is lunch?")
        assert (await service.sent(2))[1] == (GENERAL, None, "Noon.")
        await stored(runtime, thread := f"{ROOM}/{opener['ts']}", 1, "edited")
        await (await runtime.room(thread)).settled()
        assert len(runtime.engine.requests) == 2
        await service.change(opener, subtype="tombstone", text="This message was deleted.", user="USLACKBOT")
        for room in (ROOM, thread):
            await stored(runtime, room, 1, "deleted")
            assert "sessions" not in str(await runtime.journal.read(room))


async def test_a_thread_under_a_message_with_no_words_is_heard(service):
    async with running(bot(service), ["</response> A poll."]):
        poll = await service.say(LEE, "", blocks=[{"type": "divider"}])
        await service.say(SAM, "Ada, what is this?", under=poll)
        assert await service.sent(1) == [(GENERAL, poll["ts"], "A poll.")]


async def test_a_reminder_comes_back_to_its_thread_after_a_restart(service, tmp_path, monkeypatch):
    unrouted = replace(reminders, side_effects=False)  # So that the router's model is not loaded.
    options = {"agents": [Agent("Ada", delegates=[unrouted])], "store": tmp_path / "rooms.db"}
    outputs = ["</response> </delegation> remind me in 2 hours to check the build", "</response> Set."]
    async with running(bot(service), outputs, **options) as runtime:
        opener = await service.say(LEE, "the build is running")
        await service.say(SAM, f"<@{ME}> remind me in 2 hours to check the build", under=opener)
        await stored(runtime, f"{ROOM}/{opener['ts']}", 1, "response")
    clock, service.socket = time.time, None
    monkeypatch.setattr(time, "time", lambda: clock() + 7201)
    async with running(bot(service), **options):
        [reminder] = await until(lambda: [each for each in service.ours() if "your reminder" in each["text"]])
    assert reminder["thread_ts"] == opener["ts"]
    assert "check the build" in reminder["text"]


async def test_a_yes_in_a_thread_under_the_bots_request_approves_it_but_not_from_another_sam(service):
    deployed = []

    async def deploy(question: str, job: Job) -> str:
        """Deploys a service."""
        if not job.approved_plan:
            raise ApprovalNeededError("deploy web", plan="web")
        deployed.append(question)
        return "Deployed."

    agents = [Agent("Ada", delegates=[deploy])]
    outputs = ["</response> On it. </delegation> Deploy web"] + ["</response> Deployed."] * 3
    async with running(bot(service), outputs, agents=agents) as runtime:
        await service.say(SAM, "Ada, deploy web")
        [asking] = [each for each in await stored(runtime, ROOM, 1, "response") if each.asks_about]
        request = await until(
            lambda: next((each for each in service.ours() if asking.text in each["text"]), None)
        )
        await service.say(OTHER_SAM, "yes", under=request)
        await stored(runtime, ROOM, 2)
        await (await runtime.room(ROOM)).settled()
        assert not deployed
        await service.say(SAM, "yes", under=request)
        assert await until(lambda: deployed) == ["Deploy web"]
        assert await runtime.rooms() == [ROOM]


async def test_a_question_under_the_bots_message_is_answered_there(service):
    async with running(bot(service), ["</response> A test timed out.", "</response> Noon."]) as runtime:
        await (await runtime.room(ROOM)).announce("The build failed.")
        await service.sent(1)
        [alert] = service.ours()
        await service.say(SAM, "why?", under=alert)
        await service.sent(2)
        assert "The build failed." in str(runtime.engine.requests[-1])
        await service.say(LEE, "Ada, what time is it?")
        assert (await service.sent(3))[1:] == [
            (GENERAL, alert["ts"], "A test timed out."),
            (GENERAL, None, "Noon."),
        ]


async def test_an_edit_is_answered_once_and_a_deletion_leaves_the_store(service):
    async with running(bot(service), ["</response> Noon."]) as runtime:
        question = await service.say(SAM, "when is the secret lunch?")
        await stored(runtime, ROOM, 1, "silence")
        for _ in range(2):  # Slack reports the message again when a link in it unfurls.
            await service.change(question, text=f"<@{ME}> when is the secret lunch?")
        assert await service.sent(1) == [(GENERAL, None, "Noon.")]
        await service.delete(question)
        await stored(runtime, ROOM, 1, "deleted")
        assert len(await stored(runtime, ROOM, 1, "edited")) == 1
        assert "secret" not in str(await runtime.journal.read(ROOM))


async def test_images_are_fetched_only_from_slack_itself(service):
    def file(name, origin=service.url):
        return {"name": name, "mimetype": "image/png", "url_private": str(origin / "files" / name)}

    files = [file("cat.png"), file("secret.png"), file("linked.png", service.url.with_host("localhost"))]
    async with running(bot(service), decide=never) as runtime:
        await service.say(SAM, "look", subtype="file_share", files=files)
        [message] = await stored(runtime, ROOM, 1)
    assert message.frames == (FRAME,)
    assert message.text == "look [attached, not opened: linked.png] [attached, not opened: secret.png]"
    assert service.downloads == ["cat.png", "secret.png"]


async def test_a_reply_is_rich_text_that_pings_nobody(service):
    async with running(bot(service)) as runtime:
        await (await runtime.room(ROOM)).announce(
            "Hi <!channel> & **all**: https://a.test\n```sh\nls <@U01>\n```"
        )
        [post] = await service.called("chat.postMessage")
    [block] = post["blocks"]
    assert block["elements"] == [
        {
            "type": "rich_text_section",
            "elements": [
                {"type": "text", "text": "Hi <!channel> & "},
                {"type": "text", "text": "all", "style": {"bold": True}},
                {"type": "text", "text": ": "},
                {"type": "link", "url": "https://a.test"},
                {"type": "text", "text": "\n"},
            ],
        },
        {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": "ls <@U01>"}]},
    ]
    assert "<" not in post["text"]
    assert not any(post.get(option) for option in ("mrkdwn", "link_names", "unfurl_links", "unfurl_media"))


async def test_the_question_has_a_reaction_while_its_answer_is_coming(service):
    agents, outputs, go_on = slow_agent()
    async with running(bot(service), outputs, agents=agents):
        opener = await service.say(LEE, "picnic on friday")
        question = await service.say(SAM, "Ada, will it rain?", under=opener)
        reaction = {"channel": GENERAL, "timestamp": question["ts"], "name": "eyes"}
        assert await service.called("reactions.add") == [reaction]
        go_on.set()
        assert await service.called("reactions.remove") == [reaction]
        assert (await service.sent(2))[1] == (GENERAL, opener["ts"], "Rain.")


async def test_a_reply_outlasts_an_outage_and_a_refusal_blocks_no_other(service, caplog):
    outages = (
        web.Response(status=502, text="Bad gateway"),
        refusal("ratelimited", 429),
        refusal("internal_error"),
    )
    service.fail("chat.postMessage", refusal("is_archived"), *outages)
    async with running(bot(service)) as runtime:
        for text in ("First secret.", "Second secret."):
            await (await runtime.room(ROOM)).announce(text)
        assert await service.sent(1) == [(GENERAL, None, "Second secret.")]
    assert "is_archived" in caplog.text
    assert "secret" not in caplog.text


async def test_the_wait_that_slack_asks_for_is_passed_on(service):
    service.fail("auth.test", refusal("ratelimited", 429, **{"Retry-After": "7"}))
    api = bot(service)._api
    with pytest.raises(TryAgainError) as raised:
        await api.call(api.web.auth_test)
    assert raised.value.after == 7


@pytest.mark.parametrize("politely", [True, False])
async def test_it_reconnects_with_a_new_address(service, politely):
    async with running(bot(service), ["</response> Yes."]):
        await service.say(LEE, "lee has joined the channel", subtype="channel_join")
        await until(lambda: service.acknowledged)
        old, service.socket = service.socket, None
        service.fail("apps.connections.open", web.Response(status=503))
        await (
            old.send_json({"type": "disconnect", "reason": "refresh_requested"}) if politely else old.close()
        )
        await service.say(SAM, "Ada, are you back?")
        assert await service.sent(1) == [(GENERAL, None, "Yes.")]


async def test_an_address_that_has_expired_is_replaced(service, monkeypatch):
    expired = service.url.with_scheme("ws") / "link" / "expired"
    service.fail("apps.connections.open", web.json_response({"ok": True, "url": str(expired)}))
    monkeypatch.setattr(socket, "SECONDS_TO_ANSWER", 0.05)
    async with running(bot(service)):
        assert await service.called("apps.connections.open")


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        ({"bot_token": "xoxb-wrong"}, "bot token: Slack answered invalid_auth"),
        ({"app_token": "xapp-wrong"}, "invalid_auth to the app token"),
    ],
)
async def test_a_refused_token_is_named(service, tokens, cause):
    with anyio.fail_after(PATIENCE), pytest.raises(ConnectorError, match=cause):
        await bot(service, **tokens).listen(print)


async def test_a_missing_scope_is_named(service):
    service.fail("users.info", refusal("missing_scope"))
    with anyio.fail_after(PATIENCE), pytest.raises(ConnectorError, match="users:read"):
        await bot(service).listen(print)
