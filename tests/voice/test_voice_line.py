import pytest

from chimein import Agent, Runtime, ScriptedEngine
from chimein.errors import InputError, RoomBusyError
from chimein.voice import Line, VoiceSettings

pytestmark = pytest.mark.anyio


async def test_a_reply_that_was_cut_off_stays_cut_off_after_reopening(tmp_path):
    script = ["</response> Heat the oven. Whisk four eggs.", "</response> Whisk four eggs."]
    engine, store = ScriptedEngine(script), tmp_path / "rooms.db"
    async with Runtime(engine, store=store, voice=VoiceSettings(short_wait=0)) as runtime:
        room = await runtime.room("kitchen", [Agent("Ada")])
        events = room.events()
        with Line(room, reports_playback=True) as line:
            line.transcript("sam", "Ada, how do I make a cake?")
            while (event := await anext(events)).type != "phrase":
                pass
            line.played(event.phrase)
        await room.settled()
    async with Runtime(engine, store=store) as runtime:
        room = await runtime.room("kitchen", [Agent("Ada")])
        assert [e.type async for e in await room.say("sam", "Ada, go on.")] == [
            "message",
            "delta",
            "response",
        ]
    assert engine.requests[-1].messages[-2]["content"] == "</response> Heat the oven."


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda line: line.started(" "), "speaker's name"),
        (lambda line: line.transcript("sam", None), "transcript is text"),
        (lambda line: line.transcript("sam", "a" * 30_000), "up to 20,000"),
        (lambda line: line.played("1"), "number from a phrase"),
        (lambda line: line.played(1, float("nan")), "from 0 to 1"),
        (lambda line: line.played(1, words=-1), "whole number"),
        (lambda line: Line(line.room).started("sam"), "not open"),
        (lambda line: VoiceSettings(wait=-1), "wait must be"),
        (lambda line: VoiceSettings(words_per_second=0), "above 0"),
    ],
)
async def test_bad_input_names_its_cause(voice_room, call, problem):
    async with voice_room([]) as room:
        with Line(room) as line, pytest.raises(InputError, match=problem):
            call(line)


async def test_partial_transcripts_coalesce_and_any_other_flood_is_refused(voice_room):
    def flood(send):
        for _ in range(20_000):
            send()

    async with voice_room([]) as room:
        with Line(room) as line:
            flood(lambda: line.transcript("sam", "Lee, hello", final=False))
            with pytest.raises(RoomBusyError):
                flood(lambda: line.played(1))
        assert (await room.next("message")).text == "Lee, hello"


async def test_announcements_and_notices_are_spoken_once_people_have_finished(voice_room):
    async with voice_room(["</response> The oven is hot."], words_per_second=1000) as room:
        with Line(room) as line:
            line.started("sam")
            await room.announce("**Dinner** is ready. 🍲")
            await room.notify("The oven has reached 200 degrees.")
            line.transcript("sam", "Lee, pass the salt.")
            line.stopped("sam")
            assert (await room.next("phrase")).text == "Dinner is ready."
            assert "message" in room.passed
            assert (await room.next("phrase")).text == "The oven is hot."
