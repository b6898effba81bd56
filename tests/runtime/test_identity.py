"""A user id stands beside the name: two Sams are two people, and a rename is one."""

import pytest
from stand_ins import Plain, kinds, play, said

from chimein import Agent, Delegate
from chimein.core.commands import Think
from chimein.core.core import Core
from chimein.core.events import Message
from chimein.core.settings import Settings
from chimein.errors import InputError

pytestmark = pytest.mark.anyio

DELEGATES = "</response> OK. </delegation> deploy"


def agent(jobs, **traits):
    def deploy(question, job):
        jobs.append((job.asker, job.user, job.metadata))

    return Agent("Ada", delegates=[Delegate(deploy, description="Deploys.", **traits)])


async def test_approval_goes_by_id_and_the_job_knows_who_asked(open_room):
    async with open_room([DELEGATES, *["</response> Hm."] * 3], agent(jobs := [], side_effects=True)) as room:
        await play(room, "Sam: Ada, deploy", user="U1", metadata={"team": "pay"})
        for name, user in [("Sam", "U2"), ("Sam", None), ("U1", None)]:
            refusal = said(await play(room, f"{name}: Ada, yes", user=user))
            who = "the other Sam" if name == "Sam" else "Sam"
            assert refusal == [f"Only {who} can approve that, so I have not done it."]
        with pytest.raises(InputError, match="Only U1"):
            room.approve(room.jobs[0][0].job, by="Sam")
        assert not jobs
        await play(room, "Samuel: Ada, yes", user="U1")
        assert jobs == [("Sam", "U1", {"team": "pay"})]
        assert "pay" not in repr(room.engine.requests)


@pytest.mark.parametrize(("user", "approves"), [("U9", True), ("U2", False)])
async def test_a_listed_approver_is_known_by_id(open_room, user, approves):
    async with open_room(
        [DELEGATES, "</response> Done."], agent(jobs := [], side_effects=True), approvers=["U9"]
    ) as room:
        await play(room, "Sam: Ada, deploy", user="U1")
        await play(room, "U9: Ada, yes", user=user)
        assert bool(jobs) is approves


@pytest.mark.parametrize("side_effects", [False, True])
@pytest.mark.parametrize(("name", "user"), [("Sam", "U2"), ("U1", None)])
async def test_a_limited_delegate_serves_nobody_else(open_room, side_effects, name, user):
    ada = agent(jobs := [], users=["U1"], side_effects=side_effects)
    async with open_room([DELEGATES, "</response> I may not.", DELEGATES, "</response> Done."], ada) as room:
        events = await play(room, f"{name}: Ada, deploy", user=user)
        assert (kinds(events), jobs) == (["delegate", "result", "response"], [])
        assert "not allowed to use deploy" in events[1].text
        await play(room, "Sam: Ada, deploy", *["Sam: Ada, yes"] * side_effects, user="U1")
        assert jobs == [("Sam", "U1", {})]


async def test_two_sams_each_get_an_answer_and_the_model_can_tell_them_apart(open_room):
    async with open_room(Plain("One.", "Two.")) as room:
        await room.say("Sam", "Ada, what is a mutex?", user="U1")
        await room.say("Sam", "Ada, what is a queue?", user="U2")
        assert [each.user for each in await room.log("response")] == ["U1", "U2"]
        assert room.engine.prompt.endswith(
            "[Sam2 is a different person from Sam.]\nSam2: Ada, what is a queue?"
        )


@pytest.mark.parametrize(("name", "user", "is_alone"), [("Samuel", "U1", True), ("Sam", "U2", False)])
async def test_a_rename_is_still_one_person(open_room, name, user, is_alone):
    async with open_room(Plain()) as room:
        await play(room, "Sam: hello", user="U1")
        (decision,) = await play(room, f"{name}: nice weather today", user=user)
        assert ("alone with one person" in decision.reasons) is is_alone


def test_lines_that_may_be_quoted_to_the_model_say_which_sam_wrote_them():
    core = Core("room", [Agent("Ada")], Settings(group=True, talkativeness=0))
    for seq, (user, text) in enumerate(
        [("U1", "Lee, mine is red"), ("U2", "Lee, mine is blue"), ("U1", "Ada, what colour is mine?")], 1
    ):
        core.hear(Message("room", 0.0, seq, id=str(seq), speaker="Sam", user=user, text=text))
    (think,) = [output for output in core.advance(0.0) if isinstance(output, Think)]
    assert think.question.statements == ("Sam: Lee, mine is red", "Sam2: Lee, mine is blue")
