from itertools import pairwise

import anyio
import pytest

from chimein import Agent
from chimein.engines import Engine, Priority
from chimein.errors import ContextOverflowError, EngineError, InputError
from chimein.parsers import Content

pytestmark = pytest.mark.anyio

FRAME = "data:image/png;base64,AAAA"


class Noting(Engine):
    """Answers at once, and summarises as it is told to."""

    name = "noting"

    def __init__(self, summarise=None, longest=10**9):
        self.turns, self.warmed, self.summaries = [], [], []
        self.summarise, self.longest = summarise, longest

    async def generate(self, request, emit):
        if request.priority is Priority.BACKGROUND:
            self.summaries.append(request)
            emit(Content(await self.summarise() if self.summarise else f"Note {len(self.summaries)}. " * 20))
        elif len(repr(request.messages)) > self.longest:
            raise ContextOverflowError("It holds 9 tokens.")
        else:
            self.turns.append(request)
            emit(Content("</response> Fine."))
        return True

    async def warm(self, request):
        self.warmed.append(request)


async def talk(room, count, **options):
    for number in range(count):
        await room.say("sam", f"Ada, remember the number {number}.", **options)
        await room.settled()


async def test_old_lines_give_way_to_bounded_notes_and_the_journal_keeps_all(open_room):
    async with open_room(Noting(), history_tokens=300) as room:
        await talk(room, 300)
        assert len(await room.log("message")) == 300
        notes = [summary.memory for summary in await room.log("summary")]
    prompt = repr(room.engine.turns[-1].messages)
    assert all(f"number {number}." in prompt for number in range(296, 300))
    assert "number 200." not in prompt
    assert notes[-1][-1] in prompt
    assert max(len("".join(memory)) for memory in notes) < 2400


async def test_the_new_prompt_is_warm_before_it_is_swapped_in(open_room):
    async with open_room(Noting(), history_tokens=300) as room:
        await talk(room, 40)
    engine = room.engine
    first_after = next(turn for turn in engine.turns if turn.key != engine.turns[0].key)
    warmed = next(request for request in engine.warmed if request.key == first_after.key)
    assert first_after.messages[: len(warmed.messages)] == warmed.messages


@pytest.mark.parametrize(("lot", "passes"), [(28, 6), (84, 2)])
async def test_chatter_is_read_ahead_in_the_engines_own_lots(open_room, lot, passes):
    engine = Noting()
    engine.read_ahead_tokens = lot
    async with open_room(engine) as room:
        for number in range(10, 22):  # Each line is reckoned at 14 tokens.
            await room.say("sam", f"Lee, did you see page {number}?")
            await anyio.wait_all_tasks_blocked()
            await room.settled()
        await anyio.wait_all_tasks_blocked()
    assert (len(engine.warmed), engine.turns) == (passes, [])
    assert "page 21" in engine.warmed[-1].messages[-1]["content"]


async def fail():
    raise EngineError("Down.")


@pytest.mark.parametrize("summarise", [fail, anyio.sleep_forever])
async def test_the_room_goes_on_without_summaries(open_room, summarise):
    async with open_room(Noting(summarise), history_tokens=200) as room:
        await talk(room, 200)
        assert len(await room.log("response")) == 200
    assert len(room.engine.turns[-1].messages) < 100


async def test_a_reopened_room_reads_only_its_tail_and_gives_the_same_prompt(open_room, tmp_path):
    options = {"history_tokens": 300, "store": tmp_path / "rooms.db"}
    async with open_room(Noting(), **options) as room:
        await talk(room, 100)
        await anyio.wait_all_tasks_blocked()
        await room.settled()
        before = room._core.prompt_ahead("Ada")
        assert len(await room._journal.read_recent("kitchen")) < 40
    async with open_room(Noting(), **options) as room:
        assert room._core.prompt_ahead("Ada") == before


async def test_a_job_and_a_standing_request_outlive_summaries_and_a_restart(open_room, tmp_path):
    class Delegating(Noting):
        async def generate(self, request, emit):
            if (
                request.messages[-1]["content"].endswith("Ada, umbrella?")
                and request.priority is Priority.LIVE
            ):
                emit(Content("</response> Wait. </delegation> Rain?"))
                return True
            return await super().generate(request, emit)

    async def weather(question):
        """Forecasts."""
        await anyio.sleep_forever()

    options = {"history_tokens": 200, "store": tmp_path / "rooms.db", "markers": True}
    async with open_room(Delegating(), Agent("Ada", delegates=[weather]), **options) as room:
        for text in ["Ada, from now on call me captain.", "Ada, umbrella?", *["Ada, how are you?"] * 60]:
            async for event in await room.say("sam", text):
                if event.type in ("response", "delegate"):
                    break
    async with open_room(Noting(), **options) as room:
        (result,) = await room.log("result")
    prompt = repr(room.engine.turns[-1].messages)
    assert (result.question, result.outcome) == ("Rain?", "unknown")
    assert "umbrella" not in prompt
    assert "call me captain" in prompt


async def test_a_message_longer_than_the_context_is_one_error_and_is_kept(open_room):
    async with open_room(Noting(longest=20_000), history_tokens=10**6) as room:
        await talk(room, 3)
        huge = "Ada, " + "word " * 9000
        (_, error, *_) = [event async for event in await room.say("sam", huge)]
        await talk(room, 1)
        assert (await room.log("message"))[3].text == huge
        assert len(await room.log("response")) == 4
    assert error.text == "The message is too long for the model. It holds 9 tokens."
    assert "number 2." in repr(room.engine.turns[-1].messages)


async def test_a_prompt_that_overflows_is_shortened_and_then_keeps_its_start(open_room):
    async with open_room(Noting(longest=3000)) as room:
        await talk(room, 40)
        assert not await room.log("error")
    turns = [turn.messages for turn in room.engine.turns]
    assert 0 < sum(after[: len(before) - 1] != before[:-1] for before, after in pairwise(turns)) < 10


async def test_only_recent_frames_stay_and_older_ones_are_summarised(open_room):
    async with open_room(Noting(), max_frames=6) as room:
        await talk(room, 30, frames=[FRAME, FRAME], frame_time=1.5)
        with pytest.raises(InputError, match="data URI"):
            await room.say("sam", "look", frames=["http://127.0.0.1/cat.png"])
    assert max(repr(turn.messages).count(FRAME) for turn in room.engine.turns) == 6
    assert FRAME in repr(room.engine.summaries[0].messages)
    assert "<1.5 seconds>" in repr(room.engine.turns[-1].messages[-1])
