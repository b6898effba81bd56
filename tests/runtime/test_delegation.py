import asyncio
import threading

import anyio
import pytest

from chimein import Agent, Answer, Delegate, Output, calculator

pytestmark = pytest.mark.anyio

SUM = "</response> Let me check. </delegation> What is 48213 times 9931?"


async def settle(room, text="Ada, what is 48213 times 9931?", speaker="sam"):
    return [event async for event in await room.say(speaker, text)]


@pytest.mark.parametrize(
    ("telling", "heard"),
    [
        ("</response> Sam, 48213 times 9931 is 478803303.", "Sam, 48213 times 9931 is 478803303."),
        ("</response> It is 478,803,303.", "It is 478,803,303."),
        ("</response> It is 478803330.", None),
        ("</response> It is -478803303.", None),
        ("</response> It is 478803303.5", None),
        ("</response> It is 478803303, or about 480 million.", None),
        ("</response> 48213 times 9931 is a lot.", None),
        ("</silence>", None),
        (SUM, None),
        (Output("</response> It is 4788", fails="Lost."), None),
    ],
)
async def test_people_hear_the_figure_unchanged(open_room, telling, heard):
    telling = telling if isinstance(telling, Output) else Output(telling, chunk=1)
    async with open_room([SUM, telling], Agent("Ada", delegates=[calculator])) as room:
        events = await settle(room)
    heard = heard or "48213 × 9931 = 478803303"
    assert [event.text for event in events if event.type == "response"] == [heard]
    assert "".join(event.text for event in events if event.type == "delta") == f"Let me check.{heard}"


@pytest.mark.parametrize("question", ["5 / 0", "5 / 0 = 12"])
async def test_a_failure_is_not_covered_with_an_invented_figure(open_room, question):
    script = [f"</response> Hm. </delegation> {question}", "</response> It is 12."]
    async with open_room(script, Agent("Ada", delegates=[calculator])) as room:
        assert (await settle(room))[-1].text == "That divides by zero, so it has no answer."


@pytest.mark.parametrize("delegates", [[], [calculator]])
async def test_when_nothing_suits_the_agent_answers_for_itself(open_room, delegates):
    script = ["</response> Hm. </delegation> How many legs has a spider?", "</response> It has 8."]
    async with open_room(script, Agent("Ada", delegates=delegates)) as room:
        events = await settle(room)
    assert [event.outcome for event in events if event.type == "result"] == ["declined"]
    assert events[-1].text == "It has 8."
    assert "Answer it yourself" in room.engine.requests[-1].messages[-1]["content"]


async def test_a_missing_question_is_the_askers_own(open_room):
    def echo(question):
        """Echoes."""
        return question

    async with open_room(
        ["</response> Hm. </delegation>", "</response> Done."], Agent("Ada", delegates=[echo])
    ) as room:
        await settle(room, "Ada, is it raining?")
        assert (await room.log("result"))[0].text == "Ada, is it raining?"


async def test_a_cut_question_is_never_run(open_room):
    async with open_room([Output(SUM[:-3], cut=True)], Agent("Ada", delegates=[calculator])) as room:
        await settle(room)
        assert [event.type for event in await room.log()] == ["message", "response", "error"]


async def test_a_sync_delegate_reports_progress_and_returns_media_while_people_talk(open_room):
    release = threading.Event()

    def draw(question, job):
        """Draws."""
        job.progress(f"{job.asker} said {job.conversation[0][1]}")
        release.wait(10)
        return Answer("A cat.", media=["data:image/png;base64,AAAA"])

    script = ["</response> Drawing. </delegation> A cat", "</response> Here."]
    async with open_room(script, Agent("Ada", delegates=[draw])) as room:
        async for event in await room.say("sam", "Ada, draw"):
            if event.type == "progress":
                assert event.text == "sam said Ada, draw"
                assert (await settle(room, "Sam, seen my keys?", "lee"))[-1].type == "silence"
                release.set()
        assert (await room.log("result"))[0].media == ("data:image/png;base64,AAAA",)
    assert "AAAA" not in repr(room.engine.requests)


async def test_two_results_in_one_instant_are_both_told_and_a_running_question_is_not_asked_twice(open_room):
    gate, asked = anyio.Event(), []

    async def lookup(question):
        """Looks up."""
        asked.append(question)
        await gate.wait()
        return question.upper()

    script = [f"</response> Wait. </delegation> {question}" for question in ("Tides?", "Trains?", "tides")]
    async with open_room(
        [*script, "</response> High.", "</response> Late."], Agent("Ada", delegates=[lookup])
    ) as room:
        for speaker in ("sam", "lee", "kim"):
            async for event in (latest := await room.say(speaker, "Ada, what's the news?")):
                if event.type in ("delegate", "response"):
                    break
        gate.set()
        assert "sam and kim, High." in [event.text async for event in latest if event.type == "response"]
        assert [event.text for event in await room.log("response")][1:] == ["sam and kim, High.", "Late."]
    assert asked == ["Tides?", "Trains?"]
    assert [request.messages[-1]["content"][:15] for request in room.engine.requests[-2:]] == [
        "[Result for sam",
        "[Result for lee",
    ]


async def test_delegations_in_a_row_are_capped(open_room):
    script = [f"</response> Next. </delegation> Step {letter}" for letter in "abcdef"]
    agent = Agent("Ada", delegates=[Delegate(str.upper, description="Shouts.")])
    async with open_room(script, agent, max_depth=2) as room:
        events = await settle(room)
    assert [event.depth for event in events if event.type == "delegate"] == [1, 2]
    assert events[-1].text == "Next. STEP B"


async def test_a_delegate_that_awaits_a_cancelled_task_has_only_crashed(open_room):
    async def lookup(question):
        """Looks things up."""
        task = asyncio.ensure_future(asyncio.sleep(9))
        task.cancel()
        await task

    outcomes = []
    async with open_room([SUM, "</response> Sorry."], Agent("Ada", delegates=[lookup])) as room:
        outcomes += [event.outcome for event in await settle(room) if event.type == "result"]
    assert outcomes == ["crashed"]


async def test_two_people_do_not_share_a_job_that_knows_who_asked(open_room):
    gate = anyio.Event()

    async def bank(question, job):
        """Balances."""
        await gate.wait()
        return f"{job.asker} is in credit."

    script = ["</response> Wait. </delegation> What is my balance?"] * 2 + ["</silence>"] * 2
    async with open_room(script, Agent("Ada", delegates=[bank])) as room:
        for speaker in ("sam", "lee"):
            async for event in await room.say(speaker, "Ada, what is my balance?"):
                if event.type in ("delegate", "response"):
                    break
        gate.set()
        assert [event.text for event in await room.log("response")] == [
            "sam is in credit.",
            "lee is in credit.",
        ]


@pytest.mark.parametrize(
    ("telling", "heard"),
    [("Sam, will it rain?", "Rain until noon."), ("Sam, yes it will.", "Sam, yes it will.")],
)
async def test_the_question_is_not_said_in_place_of_its_result(open_room, telling, heard):
    weather = Delegate(lambda question: "Rain until noon.", description="Forecasts.")
    script = ["</response></delegation> Will it rain?", Output(f"</response> {telling}", chunk=1)]
    async with open_room(script, Agent("Ada", delegates=[weather])) as room:
        events = await settle(room)
    assert "".join(event.text for event in events if event.type == "delta") == events[-1].text == heard
