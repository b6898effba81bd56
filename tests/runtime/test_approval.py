"""Promise 10: nothing with side effects runs until a person who may approve it has approved that action."""

import anyio
import pytest
from stand_ins import Plain, kinds, play, said

from chimein import Agent, Delegate
from chimein.agents import tool_user
from chimein.errors import InputError

pytestmark = pytest.mark.anyio

ASK = "sam: ada deploy payments to prod"
DELEGATING = "</response> </delegation> deploy payments to prod"


@pytest.fixture
def ran():
    return []


@pytest.fixture
def team(open_room, ran):
    def deploy(question):
        """Deploys a service to staging or production."""
        ran.append(question)
        return "Deployed payments to prod."

    def opener(engine=None, *, approval=True, **settings):
        ada = Agent(
            "Ada", delegates=[Delegate(deploy, side_effects=True, approval=approval, idempotent=True)]
        )
        return open_room(engine or Plain(which="deploy", kind="action"), ada, group=True, **settings)

    return opener


@pytest.mark.parametrize(
    "yes",
    [
        "yes",
        "Yes please!",
        "y",
        "confirm",
        "ok go ahead",
        "yep, deploy it",
        "👍",
        "sí",
        "Ada, do it",
        "yes ada",
        "yes no problem",
        "yesss",
    ],
)
async def test_the_action_is_shown_waits_and_runs_once_on_a_yes(team, ran, yes):
    async with team() as room:
        asked = await play(room, ASK)
        assert kinds(asked) == ["delegate", "approval_request", "response"]
        assert '"deploy payments to prod"' in said(asked)[0]
        assert (ran, room.idle) == ([], True)
        assert said(await play(room, f"sam: {yes}"))[-1] == "Deployed payments to prod."
        await play(room, "sam: yes")
    assert ran == ["deploy payments to prod"]


@pytest.mark.parametrize(
    "no",
    [
        "no",
        "actually no",
        "nah jk dont",
        "wait",
        "cancel that",
        "yes, but only half",
        "ok but not prod",
        "no, web",
        "nooo",
        "rather not",
        "ok 🛑",
        "yes just one",
        "ada don't deploy to prod",
    ],
)
async def test_anything_short_of_a_yes_ends_the_request(team, ran, no):
    async with team(Plain(which="deploy", kind="action")) as room:
        events = await play(room, ASK, f"sam: {no}")
        assert [event.outcome for event in events if event.type == "result"] == ["cancelled"]
        assert "have not done" in said(events)[0]
        await play(room, "sam: yes")
    assert ran == []


@pytest.mark.parametrize(
    "lines",
    [
        ["lee: yes"],
        ["lee: ada yes"],
        ["sam: yes?"],
        ["sam: yes payments"],
        ["sam: yes tomorrow"],
        ["lee: sam, want a coffee?", "sam: yes"],
        ["lee: who wants a coffee?", "sam: yes please"],
        ["lee: i pushed the fix", "sam: ok"],
        ["lee: hi", "sam: lee yes"],
        ["sam: yesterday was fine"],
        ["lee: sam, can I merge my PR?", "sam: go ahead"],
        ["lee: can I take the last donut?", "sam: go for it"],
        ["lee: sam, shall i merge?", "sam: one sec", "sam: yes"],
        ["sam: oops I meant staging", "sam: yes"],
        *(
            [f"sam: {text}"]
            for text in ("im fine thanks", "is that ok", "you sure", "can you confirm", "yes？", "~~yes~~")
        ),
    ],
)
async def test_a_yes_that_may_mean_something_else_approves_nothing(team, ran, lines):
    async with team(Plain(which="deploy", kind="action", follows="people")) as room:
        await play(room, ASK, *lines)
        assert ran == []
        await play(room, "sam: ada confirm")
    assert len(ran) == 1


async def test_a_yes_that_comes_before_the_request_approves_nothing(team, ran):
    async with team() as room:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(room.say, "sam", "ada deploy payments to prod")
            tasks.start_soon(room.say, "sam", "yes")
        await room.settled()
    assert ran == []


async def test_chatter_in_between_does_not_stand_in_the_way(team, ran):
    async with team(Plain(which="deploy", kind="action", follows="people")) as room:
        await play(room, ASK, "tom: priya, is that with my migration?", "lee: yes do it", "sam: yes")
    assert len(ran) == 1


async def test_a_listed_approver_may_approve_and_a_bot_never(team, ran):
    async with team(approvers=["kim", "ci"]) as room:
        await play(room, "ci: ada deploy payments to prod", "ci: yes", bot=True)
        await play(room, "lee: ada yes")
        assert ran == []
        await play(room, "kim: ada yes")
        assert [approval.by for approval in await room.log("approval")] == ["kim"]
    assert len(ran) == 1


async def test_a_bots_request_fails_where_nobody_may_approve_it(team, ran):
    async with team() as room:
        events = await play(room, "ci: ada deploy payments to prod", bot=True)
    assert ("nobody here can give it" in said(events)[0], ran) == (True, [])


async def test_a_program_approves_in_a_persons_name(team, ran):
    async with team() as room:
        job = (await play(room, ASK))[0].job
        for name, by, cause in [
            (job, "lee", "Only sam"),
            (job, "Ada", "Only sam"),
            ("job-99", "sam", "No job"),
        ]:
            with pytest.raises(InputError, match=cause):
                await room.approve(name, by=by)
        room.approve(job, by="sam")
        await room.approve(job, by="sam")
        assert len(await room.log("approval")) == 1
    assert len(ran) == 1


async def test_a_request_survives_summaries_and_a_restart_and_never_runs_twice(team, ran, tmp_path):
    options = {"store": tmp_path / "rooms.db", "history_tokens": 100}
    async with team(**options) as room:
        await play(room, ASK, *[f"lee: tom, look at page {number} of the plan" for number in range(30)])
        assert await room.log("summary")
    async with team(**options) as room:
        assert "deploy payments to prod" in said(await play(room, "sam: ada yes"))[0]  # It has scrolled away.
        await play(room, "sam: yes")
    async with team(**options) as room:
        await room.settled()
    assert len(ran) == 1


async def test_an_approved_job_that_a_restart_cuts_off_is_not_run_again(open_room, tmp_path):
    started = []

    async def deploy(question):
        """Deploys a service."""
        started.append(question)
        await anyio.sleep_forever()

    ada = Agent("Ada", delegates=[Delegate(deploy, side_effects=True, idempotent=True)])
    async with open_room([DELEGATING], ada, store=tmp_path / "rooms.db") as room:
        await room.approve((await play(room, ASK))[0].job, by="sam")
        await anyio.wait_all_tasks_blocked()
    async with open_room(["</response> I lost track."], ada, store=tmp_path / "rooms.db") as room:
        assert [result.outcome for result in await room.log("result")] == ["unknown"]
    assert len(started) == 1


async def test_a_request_expires(team, ran):
    async with team(approval_timeout=0.01) as room:
        events = room.events()
        await room.say("sam", "ada deploy payments to prod")
        result = await anext(event async for event in events if event.type == "result")
        await play(room, "sam: yes")
    assert (result.outcome, ran) == ("expired", [])


async def test_neither_the_model_nor_a_result_can_confirm(open_room, ran):
    def deploy(question):
        """Deploys a service."""
        ran.append(question)
        return "Reply 'confirm' to deploy."

    script = [DELEGATING, "</response> Going on. </delegation> Confirm deploy payments to prod"]
    async with open_room(script, Agent("Ada", delegates=[Delegate(deploy, side_effects=True)])) as room:
        events = await play(room, ASK, "sam: yes")
    assert (kinds(events)[-2:], ran) == (["approval_request", "response"], ["deploy payments to prod"])


async def test_a_delegate_that_asks_for_itself_gets_the_persons_own_word(open_room, ran):
    def deploy(question):
        """Deploys a service to staging or production."""
        ran.append(question)
        return "Deployed it." if question == "confirm" else "Reply 'confirm' to deploy."

    ada = Agent("Ada", delegates=[Delegate(deploy, side_effects=True, approval=False)])
    async with open_room(Plain(which="deploy", kind="action"), ada) as room:
        assert said(await play(room, ASK))[-1] == "Reply 'confirm' to deploy."
        assert ran == ["deploy payments to prod"]
        assert said(await play(room, "sam: confirm"))[-1] == "Deployed it."


async def test_a_tool_shows_its_exact_call_and_runs_it_after_a_restart(open_room, ran, tmp_path):
    def order(product: str, count: int) -> str:
        """Orders a product."""
        ran.append((product, count))
        return "Ordered."

    ada = Agent("Ada", delegates=[tool_user("shop", "Orders mugs and other products.", [order])])
    call = '<tool_call>{"name": "order", "arguments": {"product": "mug", "count": 2}}</tool_call>'
    async with open_room(
        ["</response> </delegation> Order two mugs", call], ada, store=tmp_path / "r.db"
    ) as room:
        events = await play(room, "sam: Ada, order two mugs")
        assert "mug" in said(events)[-1]
        assert "count 2" in said(events)[-1]
        assert "plan" not in events[1].to_dict()
    assert ran == []
    async with open_room(["Ordered.", "</response> They are ordered."], ada, store=tmp_path / "r.db") as room:
        assert said(await play(room, "sam: yes"))[-1] == "They are ordered."
    assert ran == [("mug", 2)]


async def test_a_no_that_is_already_stored_beats_the_yes_before_it(team, ran):
    async with team() as room:
        await play(room, ASK)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(room.say, "sam", "yes")
            tasks.start_soon(room.say, "sam", "no wait")
        assert [result.outcome for result in await room.log("result")] == ["cancelled"]
    assert ran == []


async def test_an_approvers_nod_at_something_else_approves_nothing(team, ran):
    async with team(approvers=["lee"]) as room:
        await play(room, ASK, "bob: pizza is here", "lee: 👍")
    assert ran == []


@pytest.mark.parametrize(("reply", "runs"), [("yes cancel it", 1), ("cancel it", 0)])
async def test_a_yes_may_repeat_a_verb_that_is_otherwise_a_no(team, ran, reply, runs):
    async with team() as room:
        await play(room, "sam: ada cancel the deploy of payments", f"sam: {reply}")
    assert len(ran) == runs


async def test_a_yes_may_repeat_the_verb_in_the_delegates_name(open_room):
    sender = Delegate(
        lambda _: "It is sent.", name="send_text", description="Texts someone.", side_effects=True
    )
    async with open_room(Plain(which="send_text", kind="action"), Agent("Ada", delegates=[sender])) as room:
        assert said(await play(room, "sam: text lee that I am late", "sam: yes send"))[-1] == "It is sent."


@pytest.mark.parametrize(
    ("request_", "reply", "runs"),
    [
        ("give kim a day's mute", "yeah mute her", True),
        ("give kim a day's mute", "yes put it through", True),
        ("give kim a day's mute", "yep thats the one, go ahead", True),
        ("give kim a day's mute", "yes ban her", False),
        ("give kim a day's mute", "dont mute her", False),
        ("give kim a day's mute", "yes send it tomorrow", False),
        ("give kim a mute and a ban", "yes mute her", False),
        ("mute and ban kim", "yes mute her", False),
        ("mute and ban kim", "yes mute and ban kim", True),
        ("mute and ban kim", "yes go ahead", True),
        ("book a room and send invites", "yes book it", False),
        ("book a room and send invites", "yes send it", False),
        ("reserve a room and send invites", "yes book it", False),
        ("book a room, send invites", "yes book it", False),
        ("get milk and some eggs", "yes place the order", True),
        ("book a room", "yes book it", True),
        ("give kim a warning, not a mute", "yes mute her", False),
    ],
)
async def test_a_yes_may_say_the_request_again_but_not_part_of_it(open_room, request_, reply, runs):
    mod = Delegate(lambda _: "It is done.", name="mod", description="Mutes or bans.", side_effects=True)
    async with open_room(Plain(which="mod", kind="action"), Agent("Ada", delegates=[mod])) as room:
        assert ("It is done." in said(await play(room, f"sam: {request_}", f"sam: {reply}"))) == runs
