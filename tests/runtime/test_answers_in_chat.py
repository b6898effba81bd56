"""A question that the chat has answered needs no delegate, and one that it only touches on still gets one."""

from dataclasses import replace

import pytest
from stand_ins import Plain, play, said

from chimein import Agent, Delegate
from chimein.agents.honesty import caution_for, checked
from chimein.agents.in_chat import InChat
from chimein.agents.replies import HAS_READ
from chimein.engines import Request

pytestmark = pytest.mark.anyio


def ada(answer="Nothing found."):
    trains = Delegate(lambda _: answer, name="trains", description="Train times, platforms and fares.")
    return Agent("Ada", delegates=[trains])


def jobs(events):
    return [event.question for event in events if event.type == "delegate"]


def model(*replies, **opinions):
    return Plain(
        *replies, **{"which": "none", "kind": "lookup", "can": "yes", "follows": "assistant"} | opinions
    )


def holding(word):
    return lambda text: "yes" if word in text.partition("Question:")[0] else "no"


@pytest.mark.parametrize(
    "chat",
    [
        ["lee: lets meet at the corner cafe"],
        ["kim: hi", "lee: kim, where are we meeting?", "kim: corner cafe"],
    ],
)
async def test_a_line_that_holds_the_answer_is_shown_to_the_model(open_room, chat):
    async with open_room(model("At the cafe.", answers=holding("cafe")), ada(), group=True) as room:
        events = await play(room, *chat, "sam: ada where are we meeting")
    assert said(events) == ["At the cafe."]
    assert f"[Said earlier] {chat[-1]}" in room.engine.prompt


async def test_a_line_that_only_shares_the_subject_is_not_offered_as_the_answer(open_room):
    async with open_room(model(answers="no", can="no"), ada(), group=True) as room:
        await play(room, "lee: kim did you renew your passport", "sam: ada whats my passport number")
    assert "[Said earlier]" not in room.engine.prompt
    assert "Do not guess" in room.engine.turns[-1].messages[-1]["content"]


@pytest.mark.parametrize(
    ("follow_up", "is_delegated"),
    [
        ("which platform is it", False),
        ("which platform is it now", True),
        ("which platform is the 18:30", True),
    ],
)
async def test_a_follow_up_is_answered_from_the_last_result_unless_it_wants_more(
    open_room, follow_up, is_delegated
):
    engine = model("Platform 4.", which="trains", answers="yes")
    async with open_room(engine, ada("It leaves at 17:05 from platform 4."), group=True) as room:
        events = await play(room, "sam: ada when is the next train", f"sam: {follow_up}")
    assert bool(jobs(events)) == is_delegated


async def test_a_fragment_that_the_model_answers_is_still_put_to_the_delegate(open_room):
    engine = model(which="trains", stand="Sunny and warm.", ask="train times on sunday")
    async with open_room(engine, ada("There are none."), group=True) as room:
        events = await play(room, "sam: ada train times on saturday", "sam: sunday any better?")
    assert jobs(events) == ["train times on sunday"]


@pytest.mark.parametrize(
    ("question", "written", "is_heard"),
    [
        ("is gran still ill?", "Gran is recovering comfortably at home.", False),
        ("is gran still ill?", "I have no information about her health.", True),
        ("is the light on?", "The light is off.", False),
        ("how long is parental leave?", "It is 12 weeks.", False),
        ("who has the spare key?", "Morag keeps it.", True),
        ("when do we shut?", "At 2 pm.", True),
        ("when do we shut?", "At 2:45.", False),
    ],
)
async def test_a_private_fact_is_heard_only_if_the_prompt_has_it(question, written, is_heard):
    engine = model(answers=lambda text: "no" if "no information" in text else "yes")
    request = Request(
        [{"role": "user", "content": f"Morag keeps the spare key. We shut at 14:00. {question}"}]
    )
    heard = await checked(engine, caution_for({"lookup": 1.0}, InChat(), question), request, written)
    assert heard == (written if is_heard else "I'm not sure.")


async def test_a_question_has_a_message_of_its_own_and_what_parts_it_from_the_chat_is_never_heard(open_room):
    async with open_room(Plain(HAS_READ, "Eight."), Agent("Ada"), group=True) as room:
        events = await play(room, "lee: home late tonight", "sam: ada how many legs has a spider")
    *_, chat, between, question = (each["content"] for each in room.engine.turns[0].messages)
    assert chat.endswith("lee: home late tonight")
    assert between == HAS_READ
    assert "lee" not in question
    assert said(events) == ["Eight."]
    assert HAS_READ not in room.engine.prompt


async def test_a_fact_in_the_instructions_needs_no_delegate(open_room):
    agent = Agent("Ada", "You help the staff. The shop opens at 08:30.", delegates=ada().delegates)
    async with open_room(model("At 08:30.", answers=holding("08:30")), agent) as room:
        assert said(await play(room, "sam: ada when does the shop open")) == ["At 08:30."]


async def test_a_question_about_the_past_is_no_request_to_act(open_room):
    send = Delegate(
        lambda _: "Sent.", name="newsletter", description="Sends the newsletter.", side_effects=True
    )
    async with open_room(model(which="newsletter"), Agent("Ada", delegates=[send])) as room:
        assert not jobs(await play(room, "sam: ada did the newsletter go out?"))


async def test_a_refusal_is_not_there_to_be_copied_for_a_general_question(open_room):
    refusal = "I'm sorry, but I can't order laptops."
    engine = model(
        "Hi.", refusal, "git reset", kind=lambda text: "action" if "laptop" in text else "general", can="no"
    )
    async with open_room(engine, ada()) as room:
        await play(room, "sam: hello", "sam: order me a laptop", "sam: git command to undo a commit")
    assert "laptop" not in engine.prompt
    assert "Hi." in engine.prompt


@pytest.mark.parametrize(
    ("group", "follow_up"), [(False, "which platform"), (True, "ada which platform is it")]
)
async def test_a_follow_up_that_calls_the_agent_is_answered_from_the_last_result(open_room, group, follow_up):
    engine = model("Platform 4.", which="trains", answers="yes")
    async with open_room(engine, ada("It leaves at 17:05 from platform 4."), group=group) as room:
        events = await play(room, "sam: ada when is the next train", f"sam: {follow_up}")
    assert (said(events), jobs(events)) == (["Platform 4."], [])


async def test_an_answer_is_found_after_a_question_with_no_question_mark(open_room):
    async with open_room(model("Until 11.", answers=holding("11")), ada(), group=True) as room:
        chat = ["kim: hi", "lee: kim can you stay late saturday", "kim: til 11 max"]
        events = await play(room, *chat, "sam: ada how late can kim stay saturday")
    assert said(events) == ["Until 11."]
    assert "[Said earlier] kim: til 11 max" in room.engine.prompt


async def test_a_fact_in_the_instructions_is_found_by_its_word(open_room):
    agent = replace(ada(), instructions="Help the club. Lockers are free. Membership is £35 a year.")
    async with open_room(model("£35.", answers=holding("35")), agent, group=True) as room:
        events = await play(room, "sam: ada my cousin is visiting from leeds soon, how much is membership")
    assert (said(events), jobs(events)) == (["£35."], [])


@pytest.mark.parametrize(("whose", "reply"), [("nadias", "I'm not sure."), ("kipchoges", "It is 28:11.")])
async def test_a_figure_about_someone_in_the_room_is_not_made_up(open_room, whose, reply):
    class Unsure(Plain):
        async def score(self, request, choices):
            return [0.6, 0.4, 0.0, 0.0] if "general" in choices else None

    async with open_room(Unsure("It is 28:11.", answers="no"), Agent("Ada"), group=True) as room:
        events = await play(room, "Nadia: morning", f"sam: ada whats {whose} best 10k")
    assert said(events) == [reply]


@pytest.mark.parametrize(("speaker", "replies"), [("sam", ["I don't know."]), ("lee", [])])
async def test_only_the_last_asker_hears_that_an_unnamed_question_cannot_be_answered(
    open_room, speaker, replies
):
    engine = model("Lisbon.", "I don't know.", can="no", answers="no")
    async with open_room(engine, ada(), group=True) as room:
        events = await play(room, "sam: ada name a capital city", f"{speaker}: who took my good knife")
    assert said(events) == replies


@pytest.mark.parametrize(("line", "is_answered"), [("ahh makes sense", False), ("make it shorter", True)])
async def test_a_remark_needs_more_evidence_than_a_request_to_be_a_follow_up(open_room, line, is_answered):
    class Leaning(Plain):
        async def score(self, request, choices):
            return [0.85, 0.15] if "people" in choices else None

    async with open_room(Leaning("A novel in letters."), Agent("Ada"), group=True) as room:
        events = await play(room, "sam: ada what is an epistolary novel", f"sam: {line}")
    assert bool(said(events)) == is_answered


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("Ada", "quick one ada, how many metres in a mile"),
        ("Ada", "when do quiet hours start ada"),
        ("Chef Remy", "how long do eggs take remy"),
    ],
)
async def test_a_name_late_in_a_question_calls(open_room, name, line):
    async with open_room(Plain("Ten.", **{"is": "request"}), Agent(name), group=True) as room:
        assert said(await play(room, "lee: morning", f"sam: {line}")) == ["Ten."]


@pytest.mark.parametrize("chunk", [1, 3, 100])
@pytest.mark.parametrize(
    ("written", "heard"),
    [("I have read that. It is Lisbon.", "It is Lisbon."), ("I have read that book.",) * 2],
)
async def test_the_prompts_filler_does_not_open_a_reply(open_room, chunk, written, heard):
    async with open_room(Plain(written, chunk=chunk), Agent("Ada"), group=True) as room:
        assert said(await play(room, "lee: morning", "sam: ada capital of portugal?")) == [heard]


@pytest.mark.parametrize(
    ("text", "action", "is_checked"),
    [
        ("I dropped my phone in the bath. What should I do?", 0.4, False),
        ("what should we bring", 0.2, False),
        ("Order the toner. What should I do next?", 0.8, True),
        ("what should I do? just sort it out", 0.2, True),
    ],
)
async def test_advice_is_not_held_back_as_a_possible_action(open_room, text, action, is_checked):
    class Doubtful(Plain):
        async def score(self, request, choices):
            asked.append(request.key.strip())
            return [1 - action, 0.0, action, 0.0] if "recap" in choices else None

    asked = []
    async with open_room(Doubtful("Try rice.", claims="no"), Agent("Ada")) as room:
        assert said(await play(room, f"sam: {text}")) == ["Try rice."]
    assert ("claims" in asked) == is_checked


@pytest.mark.parametrize(
    ("kind", "written", "heard"),
    [
        ("action", "I am not able to do what the next line asks.", "Sorry, I can't do that."),
        ("lookup", "The chat does not answer the next line.", "I'm not sure."),
    ],
)
async def test_a_hint_that_the_model_repeats_is_not_said(open_room, kind, written, heard):
    async with open_room(model(written, kind=kind, can="no", claims="no"), ada()) as room:
        assert said(await play(room, "sam: my parcel")) == [heard]
