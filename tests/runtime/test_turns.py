"""What a default room does with a line. These use the real embeddings; the exam adds the model."""

import anyio
import pytest
from stand_ins import Plain, kinds, play, said

from chimein import Agent, Delegate, Output, calculator

pytestmark = pytest.mark.anyio

GROUP = ["sam: morning all", "lee: morning"]
DESCRIPTIONS = {
    "weather": "Current weather and forecasts.",
    "calendar": "Reads and changes the calendar, meetings and reminders.",
    "bank": "Account balances, transfers, transactions and bills.",
    "travel": "Books flights, hotels and rental cars; flight status.",
    "maps": "Directions, distances and traffic.",
    "music": "Plays music and manages playlists.",
    "lists": "The shopping list and the to-do list.",
    "status": "Whether the site is up or down.",
    "tickets": "Looks up bug tickets such as PAY-101: status, assignee and priority.",
}


def delegate(name, description=None, **options):
    return Delegate(
        lambda question: f"{name} says so.",
        name=name,
        description=description or DESCRIPTIONS[name],
        **options,
    )


def ada(*names):
    return Agent("Ada", delegates=[*map(delegate, names or DESCRIPTIONS), calculator])


def jobs(events):
    return [(event.to, event.question) for event in events if event.type == "delegate"]


@pytest.mark.parametrize(
    ("line", "to", "question"),
    [
        ("Ada, tell me the weather", "weather", "tell me the weather"),
        ("Ada, can you add eggs to my shopping list", "lists", "can you add eggs to my shopping list"),
        ("how bad is the traffic, ada?", "maps", "how bad is the traffic?"),
        (
            "ada remind me in 20 seconds about the meeting",
            "calendar",
            "remind me in 20 seconds about the meeting",
        ),
        ("anyone know if the site is down?", "status", "anyone know if the site is down?"),
    ],
)
async def test_one_job_gets_the_persons_own_words_and_its_result_is_told_once(open_room, line, to, question):
    async with open_room(Plain(), ada()) as room:
        events = await play(room, *GROUP, f"sam: {line}")
    assert jobs(events) == [(to, question)]
    assert said(events) == ["One moment.", f"{to} says so."]
    assert not [turn for turn in room.engine.turns if question in str(turn.messages)]


async def test_a_sum_in_words_is_worked_out(open_room):
    async with open_room(Plain(which="calculator"), ada("weather")) as room:
        assert said(await play(room, "sam: Ada, what's the sum of eleven and ten"))[-1].endswith("21")


async def test_the_model_knows_what_the_embeddings_cannot(open_room):
    agent = Agent("Ada", delegates=[delegate("stock", "Warehouse stock levels."), delegate("weather")])
    async with open_room(Plain(which="stock", kind="lookup"), agent) as room:
        assert jobs(await play(room, "sam: ada got any kettles?")) == [("stock", "got any kettles?")]


@pytest.mark.parametrize(
    ("line", "kind", "reminder"),
    [
        ("ada did the payments deploy go out?", "lookup", "you do not know"),
        ("ada close PAY-102", "action", "not able to do"),
        ("ada what temperature do i roast a chicken at", "general", ""),
    ],
)
async def test_sharing_a_subject_is_not_enough(open_room, line, kind, reminder):
    heating = delegate("heating", "Sets the heating temperature.", side_effects=True)
    deploy = delegate("deploy", "Deploys a service.", side_effects=True)
    engine = Plain(which=lambda text: "tickets" if "PAY" in text else "none", kind=kind, can="no")
    async with open_room(engine, Agent("Ada", delegates=[heating, deploy, delegate("tickets")])) as room:
        assert kinds(await play(room, f"sam: {line}")) == ["response"]
    assert reminder in engine.turns[-1].messages[-1]["content"]
    assert engine.prompt.endswith(line)


@pytest.mark.parametrize(
    ("rewritten", "question"),
    [
        ("status of ticket PAY-102?", "status of ticket PAY-102?"),
        ("status of ticket PAY-555?", "and 102?"),
    ],
)
async def test_a_follow_up_is_spelled_out_with_no_invented_figure(open_room, rewritten, question):
    engine = Plain(follows="assistant", ask=rewritten, which="tickets", kind="lookup")
    async with open_room(engine, ada("tickets", "weather")) as room:
        lines = ["sam: ada status of ticket PAY-101", "lee: tom, lunch?", "sam: and 102?"]
        assert jobs(await play(room, *GROUP, *lines)) == [("tickets", question)]


async def test_a_result_is_never_taken_for_a_request(open_room):
    data = Delegate(lambda question: '{"sky": "grey"}', name="weather", description=DESCRIPTIONS["weather"])
    engine = Plain("It is grey. </delegation> Is the site down?")
    async with open_room(engine, Agent("Ada", delegates=[data, delegate("status")])) as room:
        events = await play(room, "sam: what is the weather forecast")
    assert (kinds(events), said(events)[-1]) == (["delegate", "result", "response"], "It is grey.")


@pytest.mark.parametrize("engine", [Plain, lambda: ["</response> Lisbon."]])
@pytest.mark.parametrize(
    "line", ["priya: im in, tacos", "lee: brb dentist", "sam: thanks ada", "lee: sam you owe me a coffee"]
)
async def test_chatter_after_an_answer_is_left_alone(open_room, engine, line):
    async with open_room(engine(), group=True) as room:
        lines = ["sam: Ada, what is the capital of Portugal?", "tom: Priya, lunch?", line]
        assert kinds(await play(room, *GROUP, *lines)) == ["silence"]


@pytest.mark.parametrize(("opinion", "outcome"), [("assistant", "response"), ("people", "silence")])
async def test_meaning_decides_what_may_be_a_follow_up(open_room, opinion, outcome):
    async with open_room(Plain("Oslo.", "Rome.", follows=opinion)) as room:
        assert kinds(await play(room, *GROUP, "sam: Ada, name a city", "sam: five is plenty")) == [outcome]


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("Ada", "ada tldr"),
        ("Ada", "ada status of PAY-999"),
        ("Ada", "hey ada 17*23"),
        ("Ada", "ada still there?"),
        ("Dr. Nova", "Dr. Nova, when is the meeting?"),
        ("Dr. Nova", "dr nova agenda pls"),
        ("Dr. Nova", "Nova, when is the meeting?"),
        ("R2-D2", "r2-d2 status"),
        ("🤖", "🤖 status"),
        ("C++", "c++: what is a span?"),
        ("[bot]", "[bot] help"),
        ("Friday", "friday tldr"),
        ("Mary Jane", "mary jane weather"),
    ],
)
async def test_a_line_that_opens_with_the_name_is_a_call(open_room, name, line):
    async with open_room(["</response> Here."], Agent(name), talkativeness=0.2, group=True) as room:
        (event,) = await play(room, *GROUP, f"sam: {line}")
    assert (event.type, event.reasons[0]) == ("response", "addressed to the agent")


async def test_a_room_of_two_stays_a_group_through_a_monologue_and_a_restart(open_room, tmp_path):
    options = {"store": tmp_path / "rooms.db", "history_tokens": 200}
    async with open_room([], **options) as room:
        await play(room, "lee: Sam, how was it?", *[f"sam: then we drove on to stop {n}" for n in range(70)])
    async with open_room([], **options) as room:
        await play(room, "sam: and then we came home")
        assert {event.type for event in await room.log()} == {"message", "silence", "summary"}


@pytest.mark.parametrize("engine", [lambda: Plain(**{"is": "topic"}), lambda: ["</response> Dal."]])
async def test_a_topic_may_head_a_rooms_first_line(open_room, engine):
    async with open_room(engine()) as room:
        assert kinds(await play(room, "sam: Vegetarian, what can I cook?")) == ["response"]


@pytest.mark.parametrize("marker", ["", "</response> "])
@pytest.mark.parametrize("chunk", [1, 4, 999])
@pytest.mark.parametrize(
    ("written", "heard"),
    [
        ("Ada: About forty minutes.", "About forty minutes."),
        ("**Ada:** About forty minutes.", "About forty minutes."),
        ("sam: About forty minutes.", "sam, About forty minutes."),
        ("It is 12 each.\nlee: Thanks, I will pay.", "It is 12 each."),
        ("It is 12 each. Lee: Thanks, I will pay.", "It is 12 each."),
        ("[The time is 10:15]\nSoon.", "Soon."),
        ("You owe:\nsam: 5\nlee: 7", "You owe:\nsam: 5\nlee: 7"),
        ("Try this.\n```yaml\nuser: root\n```", "Try this.\n```yaml\nuser: root\n```"),
        ("Forty minutes. [silence]", "Forty minutes."),
        ("About forty minutes\nlee: Thanks!", "About forty minutes"),
        ("sam: $20\nlee: $30", "sam: $20\nlee: $30"),
        ("**To do**\n\n**Lee:** book it", "**To do**\n\n**Lee:** book it"),
        ("In short.\n\nlee: wants tacos\nsam: wants soup", "In short.\n\nlee: wants tacos\nsam: wants soup"),
        ("host: db\nuser: root", "host: db\nuser: root"),
        ("Note: it is far. Adam says so.", "Note: it is far. Adam says so."),
    ],
)
async def test_people_hear_only_the_agents_own_words(open_room, marker, chunk, written, heard):
    engine = [Output(marker + written, chunk=chunk)] if marker else Plain(written, chunk=chunk)
    async with open_room(engine, group=True) as room:
        await play(room, *GROUP)
        events = [event async for event in await room.say("sam", "Ada, how long does it take?")]
    assert "".join(event.text for event in events if event.type == "delta") == events[-1].text == heard


@pytest.mark.parametrize(
    "written", ["[silence]", "</response>", "</response> (Silence)", "</response> Priya, I'm in, tacos!"]
)
async def test_saying_nothing_or_only_an_echo_is_a_silence(open_room, written):
    async with open_room([Output(written, chunk=2)], decide="model") as room:
        events = [event async for event in await room.say("priya", "im in, tacos")]
    assert kinds(events) == ["message", "silence"]


async def test_the_prompt_has_the_date_and_time_no_examples_and_only_grows(open_room):
    async with open_room(Plain(), timezone="Pacific/Auckland") as room:
        await play(room, "sam: Ada, what is the date today?", "sam: and the time?")
        asked = room._core._context.clock.local((await room.log())[0].at)
    first, second = (turn.messages for turn in room.engine.turns)
    assert f"{asked:%A}, {asked.day} {asked:%B %Y}" in first[0]["content"]
    assert [message["content"] for message in first[1:]] == [
        f"[The time is {asked:%H:%M}]\nsam: Ada, what is the date today?"
    ]
    assert second[:2] == first


async def test_two_people_who_share_a_job_are_both_addressed(open_room):
    gate = anyio.Event()

    async def weather(question):
        """Current weather and forecasts."""
        await gate.wait()
        return "Rain until noon."

    async with open_room(Plain(), Agent("Ada", delegates=[weather])) as room:
        for name in ("sam", "lee"):
            events = await room.say(name, "Ada, what is the weather forecast?", id=name)
            await anext(event async for event in events if event.type in ("delegate", "response"))
        gate.set()
        told = (await room.log("response"))[-1]
    assert (told.text, told.answers) == ("sam and lee, Rain until noon.", ("sam", "lee"))


async def test_a_decision_says_whom_and_what_it_answers(open_room):
    async with open_room(Plain()) as room:
        (response,) = await play(room, "sam: Ada, hello", id="m1")
    assert (response.asker, response.answers) == ("sam", ("m1",))


@pytest.mark.parametrize(
    ("line", "kind", "written", "heard"),
    [
        ("ada close PAY-102", "action", "PAY-102: closed", "Sorry, I can't do that."),
        ("ada close PAY-102", "action", "I cannot close tickets.", "I cannot close tickets."),
        (
            "ada when does the van come?",
            "lookup",
            "The van comes at bay 77.",
            'I\'m not sure. The nearest thing said here was "lee: the van comes at 16:45".',
        ),
        ("ada when does the van come?", "lookup", "The van comes at 4:45.", "The van comes at 4:45."),
    ],
)
async def test_a_made_up_action_or_figure_never_reaches_people(open_room, line, kind, written, heard):
    engine = Plain(
        written, which="none", can="no", kind=kind, claims=lambda text: "no" if "cannot" in text else "yes"
    )
    async with open_room(engine, ada("weather"), group=True, timezone="UTC") as room:
        await play(room, "lee: the van comes at 16:45")
        events = [event async for event in await room.say("sam", line)]
    assert "".join(event.text for event in events if event.type == "delta") == heard


async def test_the_agents_name_stays_where_it_is_a_word_of_the_request(open_room):
    async with open_room(Plain(which="music"), Agent("Max", delegates=[delegate("music")])) as room:
        assert jobs(await play(room, "sam: Max, turn the music up to max")) == [
            ("music", "turn the music up to max")
        ]


async def test_two_quick_questions_each_get_their_own_turn(open_room):
    async with open_room(Plain(), ada("weather", "maps"), group=True) as room:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(room.say, "sam", "ada what is the weather forecast for Oslo?")
            tasks.start_soon(room.say, "sam", "ada how bad is the traffic on the bridge?")
        assert [job.to for job in await room.log("delegate")] == ["weather", "maps"]


async def test_a_check_that_raises_gives_the_delegates_own_words(open_room):
    agent = Agent("Ada", delegates=[calculator], check_telling=lambda *_: 1 / 0)
    async with open_room(["</response> </delegation> 6 times 7", "</response> 42."], agent) as room:
        assert said(await play(room, "sam: Ada, 6 times 7?")) == ["6 × 7 = 42"]


@pytest.mark.parametrize(
    ("answer", "written", "heard"),
    [
        ({"up": True, "online": ["zed", "moth"], "tps": 19.4}, "It is up.", "It is up."),
        (
            {"up": True, "online": ["zed", "moth"], "tps": 19.4},
            "It runs at 25.",
            "up: yes; online: zed, moth; tps: 19.4",
        ),
        (None, "", "Nothing was found."),
    ],
)
async def test_people_never_get_raw_data_or_a_false_done(open_room, answer, written, heard):
    status = Delegate(lambda question: answer, name="status", description=DESCRIPTIONS["status"])
    async with open_room(Plain(written), Agent("Ada", delegates=[status])) as room:
        assert said(await play(room, "sam: is the site up or down?"))[-1] == heard


async def test_a_delegate_that_reads_as_well_as_acts_gets_questions_too(open_room):
    supplies = delegate(
        "supplies", "Checks and orders store room supplies.", side_effects=True, approval=False
    )
    async with open_room(
        Plain(which="supplies", kind="lookup", can="no"), Agent("Ada", delegates=[supplies])
    ) as room:
        assert jobs(await play(room, "sam: how much shampoo have we got"))[0][0] == "supplies"


@pytest.mark.parametrize(
    "line", ["whats todays date", "what time is it?", "What day of the week is it today?"]
)
async def test_the_date_needs_no_delegate_and_no_caution(open_room, line):
    async with open_room(Plain(which="calendar", kind="lookup"), ada("calendar")) as room:
        assert kinds(await play(room, f"sam: {line}")) == ["response"]
    assert "cannot" not in room.engine.turns[-1].messages[-1]["content"]
