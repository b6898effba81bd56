"""What people can rely on under the default policy, before any model is asked."""

import copy
import gc
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chimein.core.cues import Cues, shipped_weights
from chimein.core.cues.features import REASONS_FOR_SILENCE, REASONS_TO_SPEAK, WINDOW
from chimein.core.policy import Situation, blend

GROUP = ["sam: Lee, did you feed the cat?", "lee: Yes, this morning."]
ANSWERED = [*GROUP, "sam: Ada, what is the capital of France?", "Ada: Paris."]
ASKED = [*GROUP, "sam: Ada, set a timer", "Ada: For how long?"]
ONE_TO_ONE = ["sam: hi", "Ada: Hello! How can I help?", "sam: what is 2+2", "Ada: 4."]


def play(lines, *, agent="Ada", gap=None, cues=None, **metadata):
    """The cue of the last line."""
    cues = cues or Cues(agent)
    for number, line in enumerate(lines):
        speaker, text = line.split(": ", 1)
        at = None if gap is None else 1_700_000_000 + number * gap
        if speaker == agent:
            cues.said(text, at)
        else:
            cue = cues.hear(speaker, text, at, **(metadata if number == len(lines) - 1 else {}))
    return cue


def verdicts(lines, agent="Ada"):
    """What `blend` does with the last line, however fast the lines came."""
    found = (play(lines, agent=agent, gap=gap) for gap in (None, 0.002, 4, 20))
    return {blend(Situation(agent, "", "", cue)) for cue in found}


@pytest.mark.parametrize("name", ["Lee", "lee", "Will", "Mark", "Emily", "Mary-Jane", "José", "Олег", "Dad"])
@pytest.mark.parametrize(
    "opening", ["{}, did you feed the cat?", "{}, dinner is ready.", "Hey {}, seen my keys?"]
)
def test_a_new_room_is_silent_when_someone_unheard_is_called(name, opening):
    lines = [f"sam: {opening.format(name)}", f"{name}: Yes, this morning."]
    assert verdicts(lines[:1]) == verdicts(lines) == {False}
    assert play(lines[:1]).reasons[0] == "addressed to someone else"


@pytest.mark.parametrize(
    "text",
    [
        "lee did you feed the cat",
        "Did you feed the cat, Lee?",
        "@lee lunch?",
        "mum i found it",
        "Morning all, how was the trip?",
        "Diego, ¿has visto mis llaves?",
        "由美さん、もう食べた？",
        "李华，你吃饭了吗？",
        "지영아, 숙제 했어?",
        "नेहा, तुमने खाना खाया?",
    ],
)
def test_other_ways_of_calling_someone_unheard(text):
    assert verdicts([f"sam: {text}"]) == {False}


@pytest.mark.parametrize("before", [[], ONE_TO_ONE])
@pytest.mark.parametrize(
    "text",
    [
        "What is the capital of Peru?",
        "Hey, what time is it?",
        "Actually, can you make it five?",
        "Hypothetically, could you fly?",
        "Heyyy, you there?",
        "In Python, how do I sort a list?",
        "What's the weather in Paris, France?",
        "Apples, pears or plums: which is best?",
        "Proofread this: Hi Lee, did you get my note?",
        'Translate "Lee, are you coming?" into Dutch',
        "What is love?",
        "Who was Ada Lovelace?",
        "Hola, ¿qué hora es?",
        "Ciao, what's new?",
        "Слушай, который час?",
        "你好，现在几点？",
        "すみません、今何時？",
    ],
)
def test_alone_with_one_person_it_needs_no_name(before, text):
    assert play([*before, f"sam: {text}"]).direct


@pytest.mark.parametrize(
    "text", ["Lee, where are my keys?", "Hey Lee, can I come?", "Lee, can I borrow the car?"]
)
def test_a_first_question_can_still_be_for_someone_unheard(text):
    assert verdicts([f"sam: {text}"]) == {False}


@pytest.mark.parametrize("text", ["ada does milk go off", "ada can bleach kill mould"])
def test_what_may_be_a_question_is_not_ruled_out(text):
    assert "about the agent, not to it" not in play([*GROUP, f"sam: {text}"]).reasons


@pytest.mark.parametrize(
    "text",
    [
        "Vegetarian, what can I cook?",
        "Hi! Gluten free, what should I order?",
        "Diabetic, can I eat mango?",
        "Sourdough, how do i start",
        "Vegetariano, ¿qué me recomiendan?",
    ],
)
def test_a_topic_may_head_a_question_once_a_chat_is_under_way(text):
    assert play([*ONE_TO_ONE, f"sam: {text}"]).direct


def test_a_one_to_one_chat_tells_topics_from_newcomers():
    assert play([*ONE_TO_ONE, "sam: Oslo, is it big?"]).direct
    assert play(["sam: Is Bergen big?", "sam: Oslo, is it bigger?"]).direct
    assert verdicts([*ONE_TO_ONE, "sam: Lee, did you hear that?"]) == {False}
    assert not play([*ONE_TO_ONE, "sam: Lee, are you in?", "sam: can you hear me?"]).direct
    assert play([*ONE_TO_ONE, "sam: Lee, are you in?", "sam: what is 3+3?"]).direct


def test_it_is_not_alone_beside_another_agent():
    assert not play(["sam: What time is it?"], cues=Cues("Ada", others=["Bo"])).direct
    assert play(["sam: bo what time is it"], cues=Cues("Ada", others=["Bo"])).p < 0.4


@pytest.mark.parametrize(
    ("agent", "text"),
    [
        ("Ada", "Ada, what is 17 times 3?"),
        ("Ada", "ADA WHAT TIME IS IT"),
        ("Ada", "what time is it ada"),
        ("Ada", "ada is it raining"),
        ("Ada", "ada can dogs eat grapes"),
        ("Ada", "ada will the shop be open"),
        ("Ada", "ada should kids drink coffee"),
        ("Ada", "ada are tomatoes a fruit"),
        ("Ada", "ada do fish sleep"),
        ("Ada", "ada was she the first"),
        ("Ada", "Lee, hold on. Ada, what did Lee say?"),
        ("Ada", "Lee and Ada, what do you think?"),
        ("Ada", "Ada, lights off, thanks"),
        ("Ada", "Ada, never mind, set a timer"),
        ("Ada", "so I was wondering @ada about the rain"),
        ("Ada", "Adaさん、教えて"),
        ("Ada", "Ada, " + "here is the log. " * 5000),
        ("Will", "will can you set a timer"),
        ("Mr Robot", "mr robot, open the door"),
        ("helper_bot", "helper_bot: status"),
        ("小智", "小智帮我查一下天气"),
        ("누리", "누리야, 내일 날씨 어때?"),
        ("نور", "يا نور، كم الساعة؟"),
        ("น้องฟ้า", "น้องฟ้า ช่วยตั้งปลุกหน่อย"),
    ],
    ids=lambda value: value[:40],
)
def test_being_called_is_direct(agent, text):
    cue = play([*GROUP, f"sam: {text}"], agent=agent)
    assert (cue.direct, cue.reasons[0]) == (True, "addressed to the agent")


@pytest.mark.parametrize("before", [GROUP, ANSWERED])
@pytest.mark.parametrize(
    ("agent", "text"),
    [
        ("Ada", "Ada is pretty good at this"),
        ("Ada", "ada can speak french"),
        ("Ada", "ada will discuss it with us"),
        ("Ada", "ada can set timers for us"),
        ("Ada", "Did you ask Ada?"),
        ("Ada", "Ada's answer was wrong"),
        ("Ada", "ada helped me yesterday"),
        ("Ada", "Yesterday Ada set a timer for me"),
        ("Ada", "Lee, what did Ada say?"),
        ("Ada", "Ayer le pregunté a Ada"),
        ("Ada", "Adaが教えてくれた"),
        ("Ada", "Thanks Ada, that's all"),
    ],
)
def test_talk_about_the_agent_is_not_answered(before, agent, text):
    assert verdicts([*before, f"sam: {text}"], agent) == {False}


@pytest.mark.parametrize(
    ("agent", "text"),
    [("Will", "will you feed her tonight"), ("Ada", "Canada is big"), ("Ada", 'I said "Ada, stop" twice')],
)
def test_a_word_or_a_quotation_is_not_a_call(agent, text):
    assert verdicts([*GROUP, f"sam: {text}"], agent) == {False}


@pytest.mark.parametrize(
    "text", ["And Spain?", "how many people live there", "Are you sure?", "Tell me more", "¿Y de Perú?"]
)
def test_a_follow_up_is_answered(text):
    assert verdicts([*ANSWERED, f"sam: {text}"]) == {True}


@pytest.mark.parametrize("text", ["ten minutes", "Five, please.", "yes thanks", "Lee", "十分钟"])
def test_an_answer_to_its_question_is_answered(text):
    assert verdicts([*ASKED, f"sam: {text}"]) == {True}
    assert "answers the agent's question" in play([*ASKED, f"sam: {text}"]).reasons


def test_aliases_replies_and_mentions():
    question = [*GROUP, "sam: is it raining"]
    assert not play(question).direct
    assert play(question, reply_to="ada").direct
    assert play(question, mentions=["Lee", "@Ada"]).direct
    assert play([*GROUP, "sam: computer, is it raining"], cues=Cues("Ada", aliases=["Computer"])).direct
    assert play([*ANSWERED, "sam: And Spain?"], reply_to="lee").reasons[0] == "addressed to someone else"


def test_a_copy_goes_its_own_way():
    play(ONE_TO_ONE, cues=(cues := Cues("Ada")))
    copy.copy(cues).hear("lee", "hello", None)
    assert cues.hear("sam", "and 3+3?", None).direct


def test_every_reason_belongs_to_a_fitted_feature():
    assert {*REASONS_TO_SPEAK, *REASONS_FOR_SILENCE} <= shipped_weights().rows.keys()


PIECES = [
    "Ada",
    "lee",
    "will",
    "you",
    "is",
    "and",
    "mr",
    "dad",
    "thanks",
    "さん",
    "李",
    "@",
    ",",
    ":",
    "?",
    '"',
    "\n",
]
TEXTS = st.text() | st.lists(st.sampled_from(PIECES), max_size=8).map(" ".join)
LINES = st.tuples(st.sampled_from(["Ada", "sam", "lee", "Will", "Mary Jones", "李", "?"]), TEXTS).map(
    ": ".join
)


@given(st.lists(LINES, max_size=6), TEXTS, st.sampled_from([None, -5, 0.001, 1e9]))
def test_any_text_gets_a_probability_and_a_reason(before, text, gap):
    cue = play([*before, f"sam: {text}"], gap=gap)
    assert 0 <= cue.p <= 1
    assert cue.reasons
    assert cue.p > 0.5 or not cue.direct


@given(st.lists(LINES, max_size=10), st.lists(LINES, min_size=1, max_size=7), TEXTS)
def test_only_recent_lines_count(old, cycle, text):
    recent = [*(cycle * 2 * WINDOW)[: 2 * WINDOW], f"sam: {text}"]
    assert play([*old, *recent]) == play(recent)


def test_a_long_room_stays_small():
    lines = [f"person{n % 9}: person{n % 7}, have you seen page {n}?" for n in range(150)]
    play(lines)
    tracemalloc.start()
    rooms = [Cues("Ada") for _ in range(10)]
    for cues in rooms:
        play(lines, cues=cues, gap=1.5)
    gc.collect()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size / len(rooms) < 6000


def test_deciding_needs_no_numpy():
    code = "import sys; from chimein.core.cues import Cues; Cues('Ada').hear('sam', 'hi', 0); "
    subprocess.run([sys.executable, "-c", code + "assert 'numpy' not in sys.modules"], check=True)


@pytest.mark.parametrize("namesake", ["Ada Lovelace", "Ada_"])
def test_a_person_with_a_similar_name_does_not_take_the_agents(namesake):
    assert verdicts([*GROUP, f"{namesake}: morning all", "sam: Ada, what time is it?"]) == {True}


def test_the_first_speaker_in_a_group_is_not_alone():
    line = ["sam: anyone up for lunch later"]
    assert play(line).direct
    assert not play(line, cues=Cues("Ada", group=True)).direct
