"""Messages that are edited or deleted. Promise 12."""

import time
from dataclasses import replace

import anyio
import pytest
from stand_ins import Plain, kinds, play, said

from chimein import Agent, Delegate, Output, Runtime, reminders
from chimein.engines import Priority
from chimein.errors import NotFoundError, StoreError
from chimein.parsers import Content

pytestmark = pytest.mark.anyio

CHATTER = ["lee: Sam, we talked about it for a while"] * 14


class Copying(Plain):
    """Its summaries keep every word."""

    async def generate(self, request, emit):
        if request.priority is not Priority.BACKGROUND:
            return await super().generate(request, emit)
        emit(Content(request.messages[-1]["content"].replace(CHATTER[0], "").strip()))
        return True


async def next_of(events, kind):
    return await anext(event async for event in events if event.type == kind)


async def test_the_agent_sees_the_edited_text_and_answers_once_if_it_is_newly_called(open_room):
    async with open_room(Plain(), group=True) as room:
        await play(room, "sam: Lee, what is the capital of Chile?", id="m1")
        answers = []
        for text in [
            "Lee, what is the capital of Peru?",
            "Ada, what is the capital of Peru?",
            "Lee, Peru?",
            "Ada, Peru?",
        ]:
            answers.append(
                [event.answers async for event in await room.edit("m1", text) if event.type == "response"]
            )
        assert answers == [[], [("m1",)], [], []]
        assert room.engine.prompt.endswith("sam: Ada, what is the capital of Peru?")
        assert "Chile" not in room.engine.prompt
        assert not [event async for event in await room.edit("m1", "Ada, Peru?")]
        assert len(await room.log("edited")) == 4


@pytest.mark.parametrize("deletes", [False, True])
async def test_a_reply_that_has_not_begun_is_dropped_when_its_question_changes(open_room, deletes):
    async with open_room([Output("</response> Santiago.", takes=600), "</response> Lima."]) as room:
        await room.say("sam", "Ada, what is the capital of Chile?", id="m1")
        while not room.engine.requests:
            await anyio.lowlevel.checkpoint()
        await (room.delete("m1") if deletes else room.edit("m1", "Ada, what is the capital of Peru?"))
        assert said(await room.log()) == ([] if deletes else ["Lima."])


@pytest.mark.parametrize("deletes", [False, True])
async def test_an_old_line_changes_in_summaries_look_ups_and_lasting_requests(tmp_path, deletes):
    async with Runtime(
        engine := Copying(), store=tmp_path / "rooms.db", history_tokens=100, group=True
    ) as runtime:
        room = await runtime.room("team", agents := [Agent("Ada")])
        await play(room, "kim: Lee, the shed key is under the mat")
        await play(room, "sam: Ada, from now on the door code is zebra", id="m1")
        events = room.events()
        await play(room, *CHATTER)
        await next_of(events, "summary")
        await play(room, "kim: Ada, what is the door code?")
        assert engine.prompt.count("zebra") == 3
        events = room.events()
        await (room.delete("m1") if deletes else room.edit("m1", "Ada, from now on the door code is llama"))
        await next_of(events, "summary")
        for _ in ("live", "reopened"):
            await play(room, "kim: Ada, what is the door code?")
            assert "zebra" not in engine.prompt
            assert engine.prompt.count("llama") == (0 if deletes else 3)
            assert "under the mat" in engine.prompt
            await room.aclose()
            room = await runtime.room("team", agents)
        assert any(b"zebra" in file.read_bytes() for file in tmp_path.iterdir()) is not deletes


async def test_a_deleted_message_leaves_the_files_with_all_that_was_made_of_it(open_room, tmp_path):
    def remind(question, job):
        job.schedules.add(f"Reminder: {question}", after=60, exact=True)
        return f"I will remind you: {question}"

    script = [
        "</response> OK. </delegation> remind me to pay the zebra",
        "</response> Noted: remind me to pay the zebra.",
        "</response> Hi.",
    ]
    ada = Agent("Ada", delegates=[Delegate(remind, description="Reminds.", side_effects=True)])
    async with open_room(script, ada, store=tmp_path / "rooms.db") as room:
        unread = room.events()
        own = await room.say("sam", "Ada, remind me of the zebra", id="m1", metadata={"pet": "zebra"})
        await room.settled()
        await play(room, "sam: yes")
        await room.edit("m1", "Ada, remind me of the old zebra")
        assert room.schedules()
        assert sum("zebra" in repr(fact) for fact in await room.log()) == 8
        await room.delete("m1")
        assert not room.schedules()
        assert not any(b"zebra" in file.read_bytes() for file in tmp_path.iterdir())
        await play(room, "sam: Ada, hello")
        assert "zebra" not in repr(room.engine.requests[-1])
        assert not [event async for event in await room.say("sam", "Ada, remind me of the zebra", id="m1")]
        with pytest.raises(NotFoundError):
            await room.edit("m1", "Back again")
        await room.aclose()
        told = [event async for event in unread]
        assert "deleted" in kinds(told)
        assert "zebra" not in repr(told) + repr([event async for event in own])


async def test_deleting_a_request_withdraws_it_from_approval(open_room):
    ran = []
    ada = Agent(
        "Ada", delegates=[Delegate(lambda text: ran.append(text), description="Deploys.", side_effects=True)]
    )
    async with open_room(["</response> OK. </delegation> deploy", "</response> To what?"], ada) as room:
        await play(room, "sam: Ada, deploy", id="m1")
        await room.delete("m1")
        await play(room, "sam: yes")
        assert ([each.outcome for each in await room.log("result")], ran) == (["cancelled"], [])


async def test_a_deletion_that_was_cut_short_is_finished_on_reopening(monkeypatch):
    async def fail(facts):
        raise StoreError("The store is locked.")

    async with Runtime(Plain()) as runtime:
        room = await runtime.room("team", agents := [Agent("Ada")])
        await play(room, "sam: Ada, the code is zebra", id="m1")
        with monkeypatch.context() as patch:
            patch.setattr(runtime.journal, "rewrite", fail)
            with pytest.raises(StoreError):
                await room.delete("m1")
            await room.aclose()
        await runtime.room("team", agents)
        assert "zebra" not in repr(await runtime.journal.read("team"))


async def test_a_backlog_message_is_read_and_never_answered(open_room):
    async with open_room(Plain()) as room:
        assert not said(
            await play(room, "sam: Lee, is it Tuesday?", id="m1", backlog=True, at=time.time() - 60)
        )
        await room.edit("m1", "Ada, is it Tuesday?")
        assert not said(await room.log())
        await play(room, "sam: Ada, well?")
        assert "sam: Ada, is it Tuesday?" in room.engine.prompt


async def test_replies_lose_what_they_quote_of_a_deleted_message_and_no_more(open_room):
    replies = [
        "OK. The door code is 4417, I see.",
        'Sam said "Ada, note that the door code is 4417".',
        "I hear that the door sticks.",
    ]
    async with open_room(Plain(*replies)) as room:
        await play(room, "sam: Ada, note that the door code is 4417", id="m1")
        await play(room, "lee: Ada, what did Sam say?", "lee: Ada, any news?")
        await room.delete("m1")
        assert said(await room.log()) == ["OK. [deleted], I see.", 'Sam said "[deleted]".', replies[2]]


@pytest.mark.parametrize(
    "requests",
    [
        ["remind me in 20 minutes to pay Zebra", "move it to Friday at 9"],
        ["remind me in 20 minutes to pay Zebra", "move it to Friday at 9", "make it 5pm"],
        ["remind me in 20 minutes to pay Zebra", "what reminders do I have?", "cancel that"],
        ["remind me to pay Zebra", "in 20 minutes"],
    ],
)
async def test_deleting_a_request_reaches_its_reminder_after_later_messages_change_it(open_room, requests):
    requests = [*requests, "remind me in 3 hours to pay rent", "move the rent one to Monday at 9"]
    script = [each for request in requests for each in (f"</response> </delegation> {request}", "</silence>")]
    ada = Agent("Ada", delegates=[replace(reminders, side_effects=False)])  # So that no router is loaded.
    async with open_room(script, ada, decide="model") as room:
        for number, request in enumerate(requests):
            await play(room, f"sam: Ada, {request}", id=f"m{number}")
        assert any("Zebra" in each.text for each in await room.log("scheduled"))
        await room.delete("m0")
        assert "Zebra" not in repr(await room.log())
        assert [each.text for each in room.schedules()] == ["sam, here is your reminder: pay rent"]
