"""How long a pause is waited through, and where the verdict on it comes from."""

import math
from concurrent.futures import Future

import pytest
from voice_driver import Driver

from chimein import Agent, Runtime, ScriptedEngine
from chimein.core import commands
from chimein.core.speech import inputs as voice
from chimein.core.speech.commands import JudgeEnding
from chimein.core.speech.dictation import is_dictating
from chimein.core.speech.ending import END_TOKENS, ending_request, wait_after, words_to_judge
from chimein.engines import open_engine
from chimein.engines.token_level import TokenEngine, load_template
from chimein.errors import EngineError, InputError
from chimein.runtime import endings
from chimein.voice import Line, VoiceSettings

USUAL = VoiceSettings()


class Judged(Driver):
    def __init__(self, eager=False):
        super().__init__(line=voice.LineOpened(eager=eager, judged=True))

    def judge(self, p_end, which=-1):
        work = self.of(JudgeEnding)[which]
        self.send(voice.EndingJudged(work.speaker, work.words, p_end))

    @property
    def turns(self):
        return [message.text for message in self.of("message")]


def test_the_wait_slides_with_the_models_doubt():
    text = "can you book me a car rental"
    waits = [wait_after(text, USUAL, p_end=p) for p in (1, 0.5, 0.13, 0.05, 0.01, 0)]
    assert waits[:2] == [USUAL.short_wait] * 2
    assert 0.9 < waits[2] < waits[3] < waits[4] == waits[5] == USUAL.long_wait


@pytest.mark.parametrize("mark", ["", ".", "?"])
def test_a_pause_in_mid_sentence_is_waited_through_whatever_mark_it_is_given(mark):
    room = Judged()
    room.say(f"Ada, kannst du mir sagen, wann{mark}")
    room.judge(0.001)
    room.wait(0.9)
    room.say("der Zug kommt")
    room.judge(0.9)
    room.wait(USUAL.short_wait)
    assert room.turns == [f"Ada, kannst du mir sagen, wann{mark} der Zug kommt"]


@pytest.mark.parametrize("p_end", [None, 0.99])
@pytest.mark.parametrize("mark", ["", "."])
def test_a_dictated_number_is_one_turn_whatever_the_model_says(p_end, mark):
    room = Judged()
    for part in ("Ada, my number is 555", "010", "4477"):
        room.say(part + mark)
        room.judge(p_end)
        room.wait(0.8)
    room.wait(0.6)
    assert room.turns == [f"Ada, my number is 555{mark} 010{mark} 4477{mark}"]


@pytest.mark.parametrize(
    ("text", "asked", "dictating"),
    [
        ("It's five five five", "", True),
        ("Call me back on 212", "", True),
        ("020", "", True),
        ("The name is spelled K", "", True),
        ("Meine Nummer ist 31", "", True),
        ("41", "What is your account number?", True),
        ("Send it to 18 Harbour Road.", "", True),
        ("My email is sam dot jones", "", True),
        ("Mill House", "What is the address?", True),
        ("41", "How old are you?", False),
        ("Call Lee at 7", "", False),
        ("What happened in 1066?", "", False),
        ("Cancel it for January 15, 2019", "", False),
        ("Wake me at 6:05.", "", False),
        ("Pay off my card with a transfer of $300", "", False),
        ("What is the phone number of the dentist", "", False),
        ("what is the address of the town hall", "", False),
        ("How far is 5th Avenue", "", False),
    ],
)
def test_what_counts_as_dictation(text, asked, dictating):
    assert is_dictating(text, asked) is dictating


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Hey Dr. Nova, what is the. Square root of 2.5?", "what is the Square root of 2.5"),
        ("Will it rain,\nAda?", "Will it rain"),
        ("Who was Ada", "Who was Ada"),
    ],
)
def test_what_the_model_is_shown(text, shown):
    assert words_to_judge(text, ["Ada", "Dr. Nova"]) == shown


def test_the_model_reads_a_bounded_part_of_a_long_turn():
    assert len(words_to_judge("and so on " * 1000)) < 400


def test_an_answer_is_judged_beside_the_agents_question():
    room = Judged()
    room.say("Ada, book a table")
    room.judge(0.9)
    room.write("</response> Gladly. For which day?")
    room.wait(5)
    room.say("Tuesday.")
    assert room.of(JudgeEnding)[-1].request.messages[-1]["content"].endswith("For which day?) Tuesday")


def test_a_verdict_is_waited_for_but_not_for_ever_and_one_on_older_words_is_ignored():
    room = Judged()
    room.say("Ada, what time is it?")
    room.wait(0.5)
    room.say("In?")
    room.judge(0.99, which=-2)
    room.wait(USUAL.long_wait - 0.1)
    assert not room.turns
    room.wait(0.2)
    assert room.turns == ["Ada, what time is it? In?"]


@pytest.mark.parametrize("held_first", [True, False])
def test_the_time_for_which_a_recording_is_held_is_no_part_of_a_pause(held_first):
    room = Judged()
    room.send(voice.Held(held_first))
    room.say("Ada, my number is 555")
    room.send(voice.Held(True))
    room.wait(30)
    assert room.core.waits_for == "verdict"
    room.judge(0.9)
    room.send(voice.Held(False))
    room.wait(USUAL.dictation_wait - 0.1)
    room.send(voice.Held(True))
    room.wait(30)
    room.send(voice.Held(False))
    assert (room.turns, room.core.waits_for) == ([], "people")
    room.wait(0.11)
    assert (room.turns, room.core.waits_for) == (["Ada, my number is 555"], None)


def test_an_eager_line_asks_once_for_each_partial_and_drops_the_draft_of_an_unfinished_one():
    room = Judged(eager=True)
    room.send(voice.SpeechStarted("sam"), voice.Transcript("sam", "Ada, who painted", False))
    room.judge(0.001)
    assert [stop.work for stop in room.of(commands.Stop)] == room.of(commands.Think)
    room.send(voice.Transcript("sam", "Ada, who painted Guernica", False))
    room.judge(0.9)
    room.send(voice.Transcript("sam", "Ada, who painted Guernica?", True), voice.SpeechStopped("sam"))
    room.wait(USUAL.short_wait)
    assert [work.words for work in room.of(JudgeEnding)] == ["", "who painted", "who painted Guernica"]
    assert room.of(commands.Adopt)[0].work is room.of(commands.Think)[1]


def test_an_audio_models_verdict_counts_until_the_speaker_goes_on():
    room = Judged()
    room.say("Ada, book a table")
    room.send(voice.SoundJudged("sam", 0.001))
    room.judge(0.6)
    room.wait(1)
    room.say("for two")
    room.judge(0.6)
    room.wait(USUAL.short_wait)
    assert room.turns == ["Ada, book a table for two"]
    assert wait_after("and the", USUAL, p_sound=0.6) == USUAL.short_wait
    assert wait_after("is it?", USUAL, p_sound=0.4) > 0.9


@pytest.mark.anyio
async def test_bad_verdicts_and_settings_are_refused(voice_room):
    async with voice_room([]) as room:
        with Line(room) as line:
            for bad in (1.5, math.nan, "yes"):
                with pytest.raises(InputError, match="probability"):
                    line.sounds_finished("sam", bad)
    with pytest.raises(InputError, match="ending_model"):
        VoiceSettings(ending_model=3)


class Judge(ScriptedEngine):
    """Stands for a real engine, which is asked."""

    scripted = False

    def __init__(self, verdict):
        super().__init__([])
        self.verdict = verdict

    async def p_end(self, request, marks=()):
        if isinstance(self.verdict, Exception):
            raise self.verdict
        return self.verdict


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("own", "small", "expected"),
    [(0.3, 0.7, 0.3), (None, 0.7, 0.7), (None, "loading", None), (EngineError("Down."), 0.7, None)],
)
async def test_the_rooms_engine_is_asked_and_then_a_small_one(monkeypatch, own, small, expected):
    loading, posted = Future(), []
    if small != "loading":
        loading.set_result(Judge(small))
    monkeypatch.setattr(endings, "_load", {"small": loading}.get)
    await endings.judge_ending(
        Judge(own), JudgeEnding("sam", "hi", ending_request("hi"), "small"), posted.append
    )
    assert posted == [voice.EndingJudged("sam", "hi", expected)]


@pytest.mark.anyio
async def test_a_room_ends_a_turn_on_its_engines_verdict():
    never = VoiceSettings(short_wait=0, wait=3600, long_wait=3600)
    async with Runtime(Judge(0.99), voice=never) as runtime:
        room = await runtime.room("kitchen", [Agent("Ada")])
        events = room.events()
        with Line(room) as line:
            line.transcript("sam", "Lee, pass the salt")
            assert (await anext(events)).text == "Lee, pass the salt"


@pytest.mark.anyio
async def test_an_engine_scores_the_marks_and_the_end_of_the_message_where_the_words_stop(small_model):
    class Recorder(TokenEngine):
        continue_ids = None

        async def next_logprobs(self, request, ids, wanted):
            self.prompt, self.wanted = decode(ids), {decode([each]) for each in wanted}
            return [math.log(0.1)] * len(wanted)

    engine = Recorder("small", load_template(small_model), 1000)
    decode = engine.template.tokenizer.decode
    assert await engine.p_end(ending_request("will it rain"), ("?", "\n")) == pytest.approx(0.3)
    assert engine.prompt.endswith("\n- will it rain")
    assert engine.wanted == {"?", "\n", "<|im_end|>"}


@pytest.mark.live
@pytest.mark.anyio
async def test_a_real_model_tells_whole_questions_from_parts(small_model):
    async with await open_engine(small_model) as engine:
        for text, is_whole in [
            ("Ada, kannst du mir sagen, ob.", False),
            ("Ada, how long should I boil?", False),
            ("Ada, how long should I boil an egg", True),
        ]:
            p_end = await engine.p_end(ending_request(words_to_judge(text, ["Ada"])), END_TOKENS)
            assert (wait_after(text, USUAL, p_end=p_end, names=["Ada"]) < 0.9) is is_whole
