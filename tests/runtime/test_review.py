"""Nothing that a reviewed agent says is heard or stored before its review. Promise 13."""

import anyio
import pytest
from stand_ins import Plain, kinds, said

from chimein import Agent, Delegate, Output
from chimein.runtime import effects

pytestmark = pytest.mark.anyio

REPLY = "The code is zebra. Keep it safe."


async def redact(text):
    return text.replace("zebra", "secret")


async def hang(text):
    await anyio.sleep_forever()


def fail(text):
    raise ValueError(text)


@pytest.mark.parametrize(
    ("review", "outcome", "heard"),
    [
        (lambda text: True, "response", REPLY),
        (redact, "response", "The code is secret. Keep it safe."),
        *[(lambda text, verdict=verdict: verdict, "silence", "") for verdict in (False, None, " ")],
        (fail, "error", ""),
        (lambda text: {"allowed": False}, "error", ""),
        (hang, "error", ""),
    ],
)
async def test_a_review_passes_rewrites_or_blocks(open_room, monkeypatch, caplog, review, outcome, heard):
    monkeypatch.setattr(effects, "REVIEW_SECONDS", 0.01 if review is hang else 600)
    script = [Output(f"<think>zebra</think></response> {REPLY}", chunk=4)]
    async with open_room(script, Agent("Ada", review=review)) as room:
        events = [event async for event in await room.say("sam", "Ada, what is the code?", reasoning=True)]
        assert kinds(events) == ["message", *["delta"] * bool(heard), outcome]
        assert "".join(said(events)) == heard
        assert ("zebra" in repr(events) + repr(await room.log()) + caplog.text) is (heard == REPLY)


async def test_it_covers_notes_requests_results_notices_and_announcements(open_room):
    deploy = Delegate(str.lower, name="deploy", description="Deploys.", side_effects=True)
    script = ["</response> On it. </delegation> deploy", Output(fails="Lost."), "</response> It is red."]
    async with open_room(script, Agent("Ada", delegates=[deploy], review=str.upper)) as room:
        await room.say("sam", "Ada, deploy")
        await room.settled()
        await room.say("sam", "yes")
        await room.settled()
        await room.notify("The build failed.")
        await room.announce("Lunch.")
        spoken = said(await room.log())
        assert [text[:9] for text in spoken] == [
            "ON IT.",
            "SAM, I NE",
            "ONE MOMEN",
            "DEPLOY",
            "IT IS RED",
            "LUNCH.",
        ]


async def test_it_covers_the_word_about_an_outage(open_room):
    async with open_room(Plain(), Agent("Ada", review=str.upper)) as room:
        room.engine.down = True
        events = await room.say("sam", "Ada, hello?")
        delayed = await anext(event async for event in events if event.type == "delayed")
        assert delayed.text.startswith("SAM, I CAN'T")
